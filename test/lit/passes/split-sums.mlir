// RUN: hexir-opt %s -p place,partition,split-sums | FileCheck %s

// CHECK-LABEL: func.func @only_a_very_long_sum_is_split
// CHECK:      hexir.linear %arg0, %arg1 {{.*}} -> tensor<32x32xf32>
// CHECK-NEXT: hexir.reshape %arg2 {{.*}} -> tensor<16x62500xf32>
// CHECK-NEXT: hexir.reduce {{.*}} -> tensor<16xf32>
// CHECK-NEXT: hexir.reduce {{.*}} -> tensor<f32>
func.func @only_a_very_long_sum_is_split(%a: tensor<32x4096xf32>, %b: tensor<4096x32xf32>, %x: tensor<1000000xf32>)
    -> (tensor<32x32xf32>, tensor<f32>) {
  %product = hexir.linear %a, %b : (tensor<32x4096xf32>, tensor<4096x32xf32>) -> tensor<32x32xf32>
  %sum = hexir.reduce %x {axes = [0], combine = "sum"} : (tensor<1000000xf32>) -> tensor<f32>
  return %product, %sum : tensor<32x32xf32>, tensor<f32>
}

// CHECK-LABEL: func.func @the_parts_keep_a_promise_about_the_weights
// CHECK: hexir.linear {{.*}}reduced_range = true{{.*}} -> tensor<16x4x16xi32>
func.func @the_parts_keep_a_promise_about_the_weights(%a: tensor<4x16384xui8>, %b: tensor<16384x16xi8>) -> tensor<4x16xi32> {
  %y = hexir.linear %a, %b {reduced_range = true} : (tensor<4x16384xui8>, tensor<16384x16xi8>) -> tensor<4x16xi32>
  return %y : tensor<4x16xi32>
}
