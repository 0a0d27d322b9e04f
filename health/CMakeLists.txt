npuward_layer(health FOLDERS . LINKS npuward_config)

# The catalog is compiled in as a string literal, so that no installation can lack it.
file(READ catalog.tsv catalog)
file(CONFIGURE OUTPUT catalog.inc CONTENT "R\"catalog(@catalog@)catalog\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS catalog.tsv)
target_include_directories(npuward_health PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
