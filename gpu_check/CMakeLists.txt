set(HEXIR_GPU_CHECK_OPTIONS "" CACHE STRING "For gpu_check/build.py, such as --chips=sm_90")

set(root ${PROJECT_SOURCE_DIR})
add_custom_target(gpu-check
  COMMAND ${CMAKE_COMMAND} -E env
          PYTHONPATH=${root}:${root}/gpu_check/bundle:${root}/test/ops:${root}/test/cuda
          ${HEXIR_PYTHON} ${root}/gpu_check/build.py ${CMAKE_BINARY_DIR}/gpu-check
          ${HEXIR_GPU_CHECK_OPTIONS}
  USES_TERMINAL VERBATIM)
