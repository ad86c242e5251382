// RUN: hexir-opt %s -p integer-products | FileCheck %s

// CHECK-LABEL: func.func @the_zero_point_is_taken_out_afterwards
// CHECK-NOT: hexir.dequantize_linear
// CHECK: hexir.linear {{.*}}(tensor<2x8xui8>, tensor<8x4xi8>) -> tensor<2x4xi32>
// CHECK: hexir.reduce
// CHECK: hexir.sub
func.func @the_zero_point_is_taken_out_afterwards(
    %a: tensor<2x8xui8>, %p: tensor<ui8>, %s: tensor<f32>,
    %b: tensor<8x4xi8>, %q: tensor<4xi8>, %t: tensor<4xf32>) -> tensor<2x4xf32> {
  %x = hexir.dequantize_linear %a, %p, %s : (tensor<2x8xui8>, tensor<ui8>, tensor<f32>) -> tensor<2x8xf32>
  %w = hexir.dequantize_linear %b, %q, %t : (tensor<8x4xi8>, tensor<4xi8>, tensor<4xf32>) -> tensor<8x4xf32>
  %y = hexir.linear %x, %w : (tensor<2x8xf32>, tensor<8x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: func.func @a_scale_along_the_sum_stays_inside
// CHECK: hexir.linear %x, %x : tensor<4x4xf32>
func.func @a_scale_along_the_sum_stays_inside(
    %a: tensor<4x4xi8>, %p: tensor<i8>, %s: tensor<4xf32>) -> tensor<4x4xf32> {
  %x = hexir.dequantize_linear %a, %p, %s : (tensor<4x4xi8>, tensor<i8>, tensor<4xf32>) -> tensor<4x4xf32>
  %y = hexir.linear %x, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
