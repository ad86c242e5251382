cmake_minimum_required(VERSION 3.18)
project(run_on_ones LANGUAGES C)

find_package(hexir REQUIRED)
add_executable(run_on_ones run_on_ones.c)
target_link_libraries(run_on_ones PRIVATE hexir::hexir)
