find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

# One test program for each folder of unit/.
file(GLOB suites CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(suite ${suites})
  file(GLOB sources CONFIGURE_DEPENDS unit/${suite}/*.cpp)
  add_executable(${suite}_tests ${sources})
  set_target_properties(${suite}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  # Optimising test bodies costs more to compile than it saves.
  target_compile_options(${suite}_tests PRIVATE -O0)
  target_compile_definitions(${suite}_tests PRIVATE NPUWARD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${suite}_tests npuward_${suite} GTest::gmock_main ${RAPIDCHECK_LIBRARY})
  gtest_discover_tests(${suite}_tests)
endforeach()

npuward_layer(simulation FOLDERS simulation LINKS npuward_recovery)
target_link_libraries(recovery_tests npuward_simulation)
add_executable(simulate simulation/main.cpp)
set_target_properties(simulate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(simulate npuward_simulation Threads::Threads)
add_test(NAME Simulation.EveryRuleHoldsUnderChaos COMMAND simulate 0 2000)
