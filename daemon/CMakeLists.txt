npuward_layer(daemon FOLDERS io wire agent controller kube run
              LINKS npuward_recovery npuward_systemd spdlog::spdlog OpenSSL::SSL PkgConfig::sodium PkgConfig::zmq
                    ${SQLITECPP_LIBRARY} SQLite::SQLite3 Threads::Threads)

# Static, and linked to no shared library of the layers above, so that it runs inside any image.
file(GLOB launcher_sources CONFIGURE_DEPENDS launcher/*.cpp)
add_executable(npuward-launcher ${launcher_sources})
target_link_libraries(npuward-launcher $<TARGET_FILE:npuward_daemon> $<TARGET_FILE:npuward_recovery>
                      $<TARGET_FILE:npuward_config>)
add_dependencies(npuward-launcher npuward_daemon)
if(NOT NPUWARD_SANITIZE)
  target_link_options(npuward-launcher PRIVATE -static -s)
endif()

add_executable(npuward-sensor agent/sensor/main.cpp)
target_link_libraries(npuward-sensor ${CMAKE_DL_LIBS})
target_link_options(npuward-sensor PRIVATE -Wl,--as-needed)

# The launcher finds the Python package here, beside its own folder.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/npuward/python)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/npuward ${PROJECT_BINARY_DIR}/share/npuward/python/npuward SYMBOLIC)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/npuward/shims)
file(CREATE_LINK ../../../bin/npuward ${PROJECT_BINARY_DIR}/share/npuward/shims/torchrun SYMBOLIC)
