// REQUIRES: cuda
// RUN: hexir %s -emit=header -o %t.h
// RUN: echo '__global__ void apply(float *x) { *x = header(*x); }' > %t.cu
// RUN: nvcc -Werror all-warnings -include %t.h -ptx %t.cu -o - | FileCheck %s

// CHECK: .entry {{.*}}apply
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = hexir.mish %x : tensor<f32>
  return %y : tensor<f32>
}
