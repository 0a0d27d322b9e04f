npuward_layer(drill FOLDERS . LINKS npuward_daemon)

add_executable(npuward-sim-smi simulated_smi_main.cpp)
target_link_libraries(npuward-sim-smi npuward_drill)
# It starts for every reading of every sandbox node, so each library that it can do without saves time.
target_link_options(npuward-sim-smi PRIVATE -Wl,--as-needed)
