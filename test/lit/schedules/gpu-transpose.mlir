// RUN: hexir %s -placement='*=cuda' -emit=mlir-gpu | FileCheck %s

// A square goes through shared memory, whose lines are padded to 33 elements.
// CHECK: gpu.launch
// CHECK:   llvm.load {{.*}} !llvm.ptr -> f32
// CHECK:   arith.muli {{.*}}, %c33
// CHECK:   llvm.store {{.*}} : f32, !llvm.ptr<3>
// CHECK:   gpu.barrier
// CHECK:   llvm.load {{.*}} !llvm.ptr<3> -> f32
// CHECK:   llvm.store {{.*}} : f32, !llvm.ptr{{$}}
func.func @main(%x: tensor<64x96xf32>) -> tensor<96x64xf32> {
  %y = hexir.transpose %x {perm = [1, 0]} : (tensor<64x96xf32>) -> tensor<96x64xf32>
  return %y : tensor<96x64xf32>
}
