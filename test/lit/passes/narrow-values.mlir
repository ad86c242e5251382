// RUN: hexir-opt %s -placement='*=cuda' -precision=f16 -p place,partition,narrow-values,fuse | FileCheck %s

// CHECK-LABEL: func.func @a_residual_is_narrow_but_the_result_is_not
// CHECK:       call @linear{{.*}} -> tensor<8x8xf16>
// CHECK-NEXT:  call @linear{{.*}} -> tensor<8x8xf16>
// CHECK-NEXT:  call @layer_norm{{.*}} : (tensor<8x8xf16>{{.*}} -> tensor<8x8xf32>
func.func @a_residual_is_narrow_but_the_result_is_not(%x: tensor<8x8xf32>, %gain: tensor<8xf32>) -> tensor<8x8xf32> {
  %a = hexir.linear %x, %x : tensor<8x8xf32>
  %b = hexir.linear %a, %a : tensor<8x8xf32>
  %c = hexir.add %a, %b : tensor<8x8xf32>
  %y = hexir.layer_norm %c, %gain, %gain {epsilon = 1.0e-5} : (tensor<8x8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// A mask's numbers would overflow.
// CHECK-LABEL: func.func @logits_stay_wide
// CHECK:       call @linear{{.*}} -> tensor<8x8xf32>
// CHECK-NEXT:  call @softmax
func.func @logits_stay_wide(%x: tensor<8x8xf32>, %mask: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %a = hexir.linear %x, %x : tensor<8x8xf32>
  %b = hexir.add %a, %mask : tensor<8x8xf32>
  %y = hexir.softmax %b : tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: func.func @partial_sums_stay_wide
// CHECK:       call @reduce{{.*}} : (tensor<8x8xf16>) -> tensor<8xf32>
func.func @partial_sums_stay_wide(%x: tensor<8x8xf32>) -> tensor<f32> {
  %a = hexir.linear %x, %x : tensor<8x8xf32>
  %b = hexir.reduce %a {axes = [0], combine = "sum"} : (tensor<8x8xf32>) -> tensor<8xf32>
  %y = hexir.reduce %b {axes = [0], combine = "sum"} : (tensor<8xf32>) -> tensor<f32>
  return %y : tensor<f32>
}

// CHECK-NOT:   xf16>
// CHECK-LABEL: func.func @a_few_rows_stay_wide
func.func @a_few_rows_stay_wide(%x: tensor<4x8xf32>, %w: tensor<8x8xf32>) -> tensor<4x8xf32> {
  %y = hexir.linear %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}
