// RUN: hexir %s -placement='*=cuda' -emit=mlir-gpu | FileCheck %s

// One row needs no tiles, and only the row goes through shared memory. A thread reads four columns
// at once, straight from global memory, and the threads that share those columns then join their sums.
// CHECK: gpu.launch
// CHECK:   llvm.store {{.*}} : vector<4xf32>, !llvm.ptr<3>
// CHECK:   gpu.barrier
// CHECK:   llvm.load {{.*}} !llvm.ptr<3> -> f32
// CHECK:   llvm.load {{.*}} !llvm.ptr -> vector<4xf32>
// CHECK:   gpu.shuffle xor
// CHECK:   gpu.barrier
// CHECK:   llvm.store {{.*}} : f32, !llvm.ptr{{$}}
func.func @main(%a: tensor<1x512xf32>, %b: tensor<512x256xf32>) -> tensor<1x256xf32> {
  %y = hexir.linear %a, %b : (tensor<1x512xf32>, tensor<512x256xf32>) -> tensor<1x256xf32>
  return %y : tensor<1x256xf32>
}
