// RUN: hexir-opt %s -p drop-unused-results | FileCheck %s

// CHECK: scf.if %{{.+}} -> (tensor<2xf32>) {
// CHECK-NOT: hexir.exp
func.func @main(%go: tensor<i1>, %x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %flag = tensor.extract %go[] : tensor<i1>
  %both:2 = scf.if %flag -> (tensor<2xf32>, tensor<2xf32>) {
    %unused = hexir.exp %x : tensor<2xf32>
    scf.yield %unused, %x : tensor<2xf32>, tensor<2xf32>
  } else {
    scf.yield %x, %y : tensor<2xf32>, tensor<2xf32>
  }
  return %both#1 : tensor<2xf32>
}
