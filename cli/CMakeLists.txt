npuward_layer(cli FOLDERS . LINKS npuward_drill CLI11::CLI11)
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_compile_definitions(npuward_cli PRIVATE NPUWARD_VERSION="${PROJECT_VERSION}")

add_executable(npuward main.cpp)
target_link_libraries(npuward npuward_cli)
