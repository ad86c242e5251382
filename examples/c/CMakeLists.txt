cmake_minimum_required(VERSION 3.18)
project(hexir_examples LANGUAGES C)

find_package(hexir REQUIRED)
foreach(example run_on_ones generate_tokens)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE hexir::hexir)
endforeach()
