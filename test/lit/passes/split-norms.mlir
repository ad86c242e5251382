// RUN: hexir-opt %s -p split-norms | FileCheck %s

// CHECK-LABEL: func.func @a_norm_down_the_columns_is_a_sum_in_f32
// CHECK-NOT: hexir.transpose
// CHECK: hexir.reduce {{.*}} {axes = [0], combine = "sum"} : (tensor<8x32xf32>) -> tensor<32xf32>
// CHECK-NOT: hexir.layer_norm
func.func @a_norm_down_the_columns_is_a_sum_in_f32(%x: tensor<8x32xf16>) -> tensor<8x32xf16> {
  %one = hexir.constant dense<1.0> : tensor<f16>
  %zero = hexir.constant dense<0.0> : tensor<f16>
  %t = hexir.transpose %x {perm = [1, 0]} : (tensor<8x32xf16>) -> tensor<32x8xf16>
  %n = hexir.layer_norm %t, %one, %zero {rms = true} : (tensor<32x8xf16>, tensor<f16>, tensor<f16>) -> tensor<32x8xf16>
  %y = hexir.transpose %n {perm = [1, 0]} : (tensor<32x8xf16>) -> tensor<8x32xf16>
  return %y : tensor<8x32xf16>
}
