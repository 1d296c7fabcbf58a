cmake_minimum_required(VERSION 3.25)
project(shardsim_demo LANGUAGES CXX)

find_package(shardsim REQUIRED)

add_library(demo MODULE demo.cpp)
target_link_libraries(demo PRIVATE shardsim::shardsim)
