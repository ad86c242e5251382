// RUN: hexir %s -placement='*=cuda' -emit=mlir-gpu | FileCheck %s

// Each of a row's 32 threads loads four vectors, once. Shuffles give the maximum and then the sum.
// CHECK-COUNT-4:  llvm.load {{.*}} -> vector<4xf32>
// CHECK-NOT:      llvm.load
// CHECK-COUNT-10: gpu.shuffle xor
// CHECK-NOT:      {{llvm.load|gpu.shuffle|gpu.barrier}}
// CHECK-COUNT-4:  llvm.store {{.*}} : vector<4xf32>
func.func @main(%x: tensor<64x512xf32>) -> tensor<64x512xf32> {
  %y = hexir.softmax %x : tensor<64x512xf32>
  return %y : tensor<64x512xf32>
}
