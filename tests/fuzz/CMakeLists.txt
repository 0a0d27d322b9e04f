# A build of its own, since everything is instrumented. tools/fuzz.py drives it.
cmake_minimum_required(VERSION 3.25)
project(npuward_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined
                    -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined -fuse-ld=mold)

set(NPUWARD_TESTS OFF CACHE BOOL "")
add_subdirectory(../.. product EXCLUDE_FROM_ALL)
include_directories(${npuward_SOURCE_DIR})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM target)
  add_executable(${target} ${source})
  target_link_libraries(${target} npuward_health)
endforeach()

target_sources(wire PRIVATE ../../daemon/wire/cluster_codec.cpp ../../daemon/wire/local_codec.cpp)
# Optimising the instrumented JSON templates would take longer than a run.
target_compile_options(wire PRIVATE -O0)
