// RUN: hexir %s -placement='*=cuda' -emit=mlir-gpu | FileCheck %s

// A thread moves 128 bits. The three elements that are left over go one to a thread.
// CHECK:     gpu.launch
// CHECK-NOT:   scf.for
// CHECK:       llvm.load {{.*}} -> vector<4xf32>
// CHECK:       llvm.store {{.*}} : vector<4xf32>
// CHECK:       llvm.load {{.*}} -> f32
// CHECK:       llvm.store {{.*}} : f32
func.func @main(%x: tensor<4099xf32>) -> tensor<4099xf32> {
  %y = hexir.neg %x : tensor<4099xf32>
  return %y : tensor<4099xf32>
}
