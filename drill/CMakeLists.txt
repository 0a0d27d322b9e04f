npuward_layer(drill FOLDERS . LINKS npuward_daemon)

add_executable(npuward-sim-smi simulated_smi_main.cpp)
target_link_libraries(npuward-sim-smi npuward_drill)
# It starts for every reading of every sandbox node, so each library that it can do without saves time.
target_link_options(npuward-sim-smi PRIVATE -Wl,--as-needed)

add_library(npuward-sim-dcmi MODULE simulated_dcmi/library.cpp)
set_target_properties(npuward-sim-dcmi PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_libraries(npuward-sim-dcmi Threads::Threads ${CMAKE_DL_LIBS})
