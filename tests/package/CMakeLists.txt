# A project of someone else's, which uses an installed Weft.
cmake_minimum_required(VERSION 3.25)
project(outside CXX)

find_package(weft 0.1 REQUIRED)
add_executable(layer ../../examples/layer.cc)
target_link_libraries(layer PRIVATE weft::weft)
