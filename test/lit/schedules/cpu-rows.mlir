// RUN: hexir %s -cpu=x86-64-v3 -emit=mlir-cpu | FileCheck %s

// Three sweeps of a row: its maximum, its sum, and its results.
// CHECK: iter_args{{.*}} -> (vector<32xf32>)
// CHECK: arith.maximumf
// CHECK: iter_args{{.*}} -> (vector<32xf32>)
// CHECK: arith.divf {{.*}} : f32
// CHECK: vector.store
func.func @main(%a: tensor<4x256xf32>) -> tensor<4x256xf32> {
  %y = hexir.softmax %a : (tensor<4x256xf32>) -> tensor<4x256xf32>
  return %y : tensor<4x256xf32>
}
