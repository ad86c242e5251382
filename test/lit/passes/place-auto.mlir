// RUN: hexir-opt %s -p place -placement=auto,hexir.softmax=cpu | FileCheck %s

// CHECK-LABEL: func.func @a_large_product_is_worth_its_transfers
// CHECK: hexir.linear {{.*}} {device = "cuda", reason = "auto: {{.*}} on cpu"}
// CHECK: hexir.softmax {{.*}} {device = "cpu", reason = "rule hexir.softmax=cpu"}
func.func @a_large_product_is_worth_its_transfers(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %y = hexir.linear %x, %x : tensor<1024x1024xf32>
  %z = hexir.softmax %y : tensor<1024x1024xf32>
  return %z : tensor<1024x1024xf32>
}

// CHECK-LABEL: func.func @a_small_one_is_not
// CHECK: hexir.linear {{.*}} {device = "cpu", reason = "auto: {{.*}}"}
func.func @a_small_one_is_not(%x: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %y = hexir.linear %x, %x : tensor<32x32xf32>
  return %y : tensor<32x32xf32>
}
