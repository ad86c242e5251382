// RUN: hexir %s -cpu=x86-64-v3 -emit=mlir-cpu | FileCheck %s

// A square of 8 by 8 is loaded by columns, turned in registers, and stored by rows.
// CHECK-COUNT-8: vector.load {{.*}} vector<8xf32>
// CHECK-COUNT-24: vector.shuffle
// CHECK-COUNT-8: vector.store {{.*}} vector<8xf32>
func.func @main(%a: tensor<100x48xf32>) -> tensor<48x100xf32> {
  %y = hexir.transpose %a {perm = [1, 0]} : (tensor<100x48xf32>) -> tensor<48x100xf32>
  return %y : tensor<48x100xf32>
}
