# The runtime builds alone: cmake -S runtime -B build && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(hexir VERSION 0.1.0 DESCRIPTION "Runs .hxb modules on the CPU, CUDA and Vulkan" LANGUAGES C)
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(HEXIR_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
option(HEXIR_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The time goes to the kernels, so more than -O2 would only add bytes.
string(REPLACE -O3 -O2 CMAKE_C_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")
add_compile_options(-Wall -Wextra $<$<BOOL:${HEXIR_WARNINGS_AS_ERRORS}>:-Werror>)
add_compile_definitions(_GNU_SOURCE HX_VERSION="${PROJECT_VERSION}")
include_directories(. include)
if(HEXIR_SANITIZE)
  add_compile_options(-g -fsanitize=${HEXIR_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${HEXIR_SANITIZE})
endif()
find_package(Threads REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS base/*.c module/*.c hal/*.c device/*.c vm/*.c)
add_library(hexir-core OBJECT ${core_sources})
target_link_libraries(hexir-core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

add_library(hexir SHARED)
add_library(hexir::hexir ALIAS hexir)
target_link_libraries(hexir PRIVATE hexir-core)
target_include_directories(hexir INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# The thread pool's workers outlive any dlclose.
target_link_options(hexir PRIVATE LINKER:-z,nodelete)
set_target_properties(hexir PROPERTIES SOVERSION 1)

file(GLOB tool_sources CONFIGURE_DEPENDS tools/*.c)
add_executable(hexir-run ${tool_sources})
target_link_libraries(hexir-run PRIVATE hexir-core)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hexir)
file(RELATIVE_PATH pkgconfig_to_prefix
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/hexir.pc.in hexir.pc @ONLY)
write_basic_package_version_file(hexir-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS hexir EXPORT hexir)
install(TARGETS hexir-run)
install(FILES include/hexir.h TYPE INCLUDE)
install(EXPORT hexir NAMESPACE hexir:: FILE hexir-config.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hexir-config-version.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hexir.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
