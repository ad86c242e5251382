// RUN: hexir %s -cpu=x86-64-v3 -emit=mlir-cpu | FileCheck %s

// One kernel holds both products, with the softmax's running maximum between them.
// CHECK: func.func @attention_0.body
// CHECK: %{{.+}}:6 = scf.for
// CHECK: arith.cmpf ogt
// CHECK: %{{.+}}:6 = scf.for
// CHECK-NOT: .body
func.func @main(%q: tensor<12x16xf32>, %k: tensor<16x32xf32>, %v: tensor<32x16xf32>) -> tensor<12x16xf32> {
  %s = hexir.linear %q, %k : (tensor<12x16xf32>, tensor<16x32xf32>) -> tensor<12x32xf32>
  %p = hexir.softmax %s : tensor<12x32xf32>
  %y = hexir.linear %p, %v : (tensor<12x32xf32>, tensor<32x16xf32>) -> tensor<12x16xf32>
  return %y : tensor<12x16xf32>
}
