# cmake -S . -B build -DCMAKE_PREFIX_PATH=DIR && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(pmcprof_examples C CXX)
find_package(pmcprof 0.1 REQUIRED)

add_executable(count count.c)
target_link_libraries(count pmcprof::pmcprof)

add_executable(profile profile.cpp)
target_link_libraries(profile pmcprof::static)
