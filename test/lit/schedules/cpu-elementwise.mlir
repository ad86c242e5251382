// RUN: hexir %s -cpu=x86-64-v3 -emit=mlir-cpu | FileCheck %s

// Both axes are walked as one row of 80, in whole vectors.
// CHECK: scf.for {{.*}} to %c5
// CHECK-NEXT: arith.muli
// CHECK-NEXT: vector.load {{.*}} vector<16xf32>
// CHECK-NOT: maskedload
func.func @main(%a: tensor<8x10xf32>) -> tensor<8x10xf32> {
  %y = hexir.neg %a : (tensor<8x10xf32>) -> tensor<8x10xf32>
  return %y : tensor<8x10xf32>
}
