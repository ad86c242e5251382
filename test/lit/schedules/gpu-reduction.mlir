// RUN: hexir %s -placement='*=cuda' -emit=mlir-gpu | FileCheck %s

// A warp shares each row's terms, so five shuffles join them, with no barrier.
// CHECK:         scf.for {{.*}} -> (vector<4xf32>)
// CHECK:           llvm.load {{.*}} -> vector<4xf32>
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-NOT:     {{gpu.shuffle|gpu.barrier}}
// CHECK:         llvm.store {{.*}} : f32, !llvm.ptr{{$}}
func.func @main(%x: tensor<64x512xf32>) -> tensor<64xf32> {
  %y = hexir.reduce %x {combine = "sum", axes = [1]} : (tensor<64x512xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}
