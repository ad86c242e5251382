cmake_minimum_required(VERSION 3.20)
project(hexir-project LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

add_subdirectory(runtime)

if(SKBUILD)
  install(PROGRAMS $<TARGET_FILE:hexir> DESTINATION hexir/host RENAME libhexir.so COMPONENT wheel)
  install(TARGETS hexir-run DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  return()
endif()

# The compiler is Python, run from the checkout through small launchers.
find_package(Python 3.10...<3.15 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/environment.py
  OUTPUT_VARIABLE HEXIR_PYTHON OUTPUT_STRIP_TRAILING_WHITESPACE
  RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "Could not install the compiler's Python dependencies")
endif()
message(STATUS "Hexir runs on ${HEXIR_PYTHON}")

function(add_launcher name function)
  configure_file(scripts/launcher.sh.in ${name} @ONLY)
endfunction()
add_launcher(hexir main)
add_launcher(hexir-opt opt_main)
add_launcher(hexir-chat chat_main)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  add_subdirectory(test/cuda_sim)
else()
  message(STATUS "No C++ compiler: the CUDA simulator is left out, and its tests are skipped")
endif()

set(HEXIR_GPU_CHECK_OPTIONS "" CACHE STRING "For the target gpu-check, such as --chips=sm_90")
add_custom_target(gpu-check
  COMMAND ${HEXIR_PYTHON} -m conformance.gpu_check.build ${CMAKE_BINARY_DIR}/gpu-check
          ${HEXIR_GPU_CHECK_OPTIONS}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} USES_TERMINAL VERBATIM)

add_custom_target(check-hexir
  COMMAND ${HEXIR_PYTHON} -c "import lit.main; lit.main.main()" --succinct --verbose
          --param build=${CMAKE_BINARY_DIR} ${PROJECT_SOURCE_DIR}/test/lit
  USES_TERMINAL VERBATIM)
add_dependencies(check-hexir hexir hexir-run)
