// REQUIRES: cuda
// RUN: hexir %s -emit=ptx -placement='*=cuda' -o %t.ptx
// RUN: nvcc -cubin -arch=sm_75 --resource-usage %t.ptx -o %t.cubin 2>&1 | FileCheck %s
// RUN: nvcc -cubin -arch=sm_90 --resource-usage %t.ptx -o %t.cubin 2>&1 | FileCheck %s

// CHECK-DAG: Compiling entry function 'linear_
// CHECK-DAG: Compiling entry function 'softmax_
func.func @main(%x: tensor<?x70xf32, ["n", 70]>, %w: tensor<70x70xf32>) -> tensor<?x70xf32, ["n", 70]> {
  %y = hexir.linear %x, %w : (tensor<?x70xf32, ["n", 70]>, tensor<70x70xf32>) -> tensor<?x70xf32, ["n", 70]>
  %g = hexir.gelu %y : tensor<?x70xf32, ["n", 70]>
  %p = hexir.softmax %g : tensor<?x70xf32, ["n", 70]>
  return %p : tensor<?x70xf32, ["n", 70]>
}
