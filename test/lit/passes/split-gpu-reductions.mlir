// RUN: hexir-opt %s -placement='*=cuda' -p place,add-variants,split-gpu-reductions | FileCheck %s

// CHECK:      hexir.reduce {{.*}} -> tensor<128xf32>
// CHECK-NEXT: hexir.reduce {{.*}} -> tensor<f32>
// CHECK:      If n <= 4
// CHECK:      hexir.linear
// CHECK-NEXT: hexir.reduce {{.*}} -> tensor<f32>
module attributes {hexir.bounds = {n = [1, 32]}} {
  func.func @main(%x: tensor<?x8xf32, ["n", 8]>, %w: tensor<8x8192xf32>) -> tensor<f32> {
    %p = hexir.linear %x, %w : (tensor<?x8xf32, ["n", 8]>, tensor<8x8192xf32>) -> tensor<?x8192xf32, ["n", 8192]>
    %y = hexir.reduce %p {axes = [0, 1], combine = "sum"} : (tensor<?x8192xf32, ["n", 8192]>) -> tensor<f32>
    return %y : tensor<f32>
  }
}
