# A project of its own, which uses an installed joules:
#
#     cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(joules_examples LANGUAGES C CXX)

find_package(joules 0.1 REQUIRED)

add_executable(steps_c steps.c)
target_link_libraries(steps_c PRIVATE joules::joules)

add_executable(requests requests.c)
target_link_libraries(requests PRIVATE joules::joules)

add_executable(steps_cpp steps.cpp)
target_compile_features(steps_cpp PRIVATE cxx_std_14)
target_link_libraries(steps_cpp PRIVATE joules::joules)

add_executable(steps_static steps.c)
target_link_libraries(steps_static PRIVATE joules::static)
