// RUN: hexir %s -cpu=x86-64-v3 -emit=mlir-cpu | FileCheck %s

// Four registers of sums run along the row, and are then added by halves.
// CHECK: scf.for {{.*}} iter_args{{.*}} -> (vector<32xf32>)
// CHECK: vector.shuffle {{.*}} vector<32xf32>
// CHECK: memref.store
func.func @main(%a: tensor<4x256xf32>) -> tensor<4xf32> {
  %y = hexir.reduce %a {axes = [1], combine = "sum"} : (tensor<4x256xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
