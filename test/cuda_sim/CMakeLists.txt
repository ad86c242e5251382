# The test-only libcuda.so.1. Works alone, or through add_subdirectory.
cmake_minimum_required(VERSION 3.20)
project(cuda_sim LANGUAGES CXX)

include(CheckCXXCompilerFlag)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS common/*.cc ptx/*.cc isa/*.cc machine/*.cc driver/*.cc)
add_library(cuda-sim SHARED EXCLUDE_FROM_ALL ${sources})
set_target_properties(cuda-sim PROPERTIES
  OUTPUT_NAME cuda
  SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/cuda-sim
  CXX_STANDARD 17
  CXX_STANDARD_REQUIRED ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(cuda-sim PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_precompile_headers(cuda-sim PRIVATE
  <algorithm> <array> <cmath> <deque> <functional> <map> <memory> <mutex> <optional> <set>
  <sstream> <string> <thread> <unordered_map> <variant> <vector>)
target_link_libraries(cuda-sim PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# The C++ runtime is private: in a C program built with ASan, a shared one aborts at the first throw.
target_link_options(cuda-sim PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:-z,nodelete)

# Optimised in every build type, since whole models run on it. Registers are raw bytes, integers
# wrap, and floats are rounded exactly where the PTX says.
target_compile_options(cuda-sim PRIVATE
  -O2 -g0 -ftree-vectorize -Wall -Wextra -Werror
  -fno-strict-aliasing -fwrapv -ffp-contract=off -fno-math-errno -fno-trapping-math)

# The library runs where it is built, and needs the host's FMA instruction to be fast.
check_cxx_compiler_flag(-march=native CUDA_SIM_HAS_MARCH_NATIVE)
if(CUDA_SIM_HAS_MARCH_NATIVE)
  target_compile_options(cuda-sim PRIVATE -march=native)
endif()
