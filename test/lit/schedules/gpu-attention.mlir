// RUN: hexir %s -placement='*=cuda' -emit=mlir-gpu | FileCheck %s

// One launch. Each step over the keys has two products and two barriers, and stores nothing in
// global memory.
// CHECK:     gpu.launch
// CHECK:       scf.for
// CHECK:         gpu.barrier
// CHECK:         llvm.intr.fmuladd
// CHECK:         gpu.shuffle xor
// CHECK-NOT:     llvm.store {{.*}}, !llvm.ptr{{$}}
// CHECK:         gpu.barrier
// CHECK:         llvm.intr.fmuladd
// CHECK:       arith.divf
// CHECK:       llvm.store {{.*}}, !llvm.ptr{{$}}
// CHECK-NOT: {{gpu.barrier|gpu.launch}}
func.func @main(%q: tensor<64x16xf32>, %k: tensor<16x128xf32>, %v: tensor<128x16xf32>) -> tensor<64x16xf32> {
  %scores = hexir.linear %q, %k : (tensor<64x16xf32>, tensor<16x128xf32>) -> tensor<64x128xf32>
  %p = hexir.softmax %scores : tensor<64x128xf32>
  %y = hexir.linear %p, %v : (tensor<64x128xf32>, tensor<128x16xf32>) -> tensor<64x16xf32>
  return %y : tensor<64x16xf32>
}
