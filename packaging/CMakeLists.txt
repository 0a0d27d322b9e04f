add_executable(npuward-trampoline trampoline.cpp)
set_target_properties(npuward-trampoline PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_options(npuward-trampoline PRIVATE -static -s)

# The programs find each other and share/npuward by these relative paths.
install(TARGETS npuward npuward-launcher npuward-sensor npuward-sim-smi npuward-sim-dcmi DESTINATION bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/npuward DESTINATION share/npuward/python PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/npuward/shims DESTINATION share/npuward)
install(DIRECTORY config DESTINATION share/npuward)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/npuward/docs)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md ${PROJECT_SOURCE_DIR}/LICENSE
        DESTINATION share/doc/npuward)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/systemd/units/ DESTINATION lib/systemd/system PATTERN *.in EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME npuward.conf)

install(CODE "set(source \"${PROJECT_SOURCE_DIR}\")
              set(npuward \"${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:npuward>\")")
install(SCRIPT generated_files.cmake)
