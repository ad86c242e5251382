// RUN: hexir %s -placement='*=cuda' -emit=mlir-gpu | FileCheck %s

// Each step loads the next tiles, multiplies the current ones, and only then stores the next in
// shared memory. That takes one barrier, and the epilogue none.
// CHECK:     gpu.launch
// CHECK:       scf.for
// CHECK:         llvm.load {{.*}} !llvm.ptr -> vector<4xf32>
// CHECK:         gpu.barrier
// CHECK-NOT:     gpu.barrier
// CHECK:         llvm.load {{.*}} !llvm.ptr<3> -> vector<4xf32>
// CHECK:         llvm.intr.fmuladd
// CHECK:         llvm.store {{.*}} !llvm.ptr<3>
// CHECK-NOT:   gpu.barrier
// CHECK:       llvm.store {{.*}} : vector<4xf32>, !llvm.ptr{{$}}
func.func @main(%a: tensor<2048x64xf32>, %b: tensor<64x2048xf32>) -> tensor<2048x2048xf32> {
  %y = hexir.linear %a, %b : (tensor<2048x64xf32>, tensor<64x2048xf32>) -> tensor<2048x2048xf32>
  return %y : tensor<2048x2048xf32>
}
