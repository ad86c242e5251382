// RUN: hexir-opt %s -p place,partition,winograd | FileCheck %s

// CHECK-LABEL: func.func @a_large_image_takes_the_large_tile
// CHECK: hexir.winograd_input %arg0 {{.*}}tile = 4
// CHECK: hexir.linear {{.*}}tensor<36x64x64xf32>
// CHECK: hexir.winograd_output {{.*}} -> tensor<1x30x30x64xf32>
func.func @a_large_image_takes_the_large_tile(%x: tensor<1x30x30x64xf32>) -> tensor<1x30x30x64xf32> {
  %w = hexir.constant dense<0.5> : tensor<3x3x64x64xf32>
  %y = hexir.conv %x, %w {channels_last = true, strides = [1, 1], dilations = [1, 1], low = [1, 1], high = [1, 1]}
      : (tensor<1x30x30x64xf32>, tensor<3x3x64x64xf32>) -> tensor<1x30x30x64xf32>
  return %y : tensor<1x30x30x64xf32>
}

// CHECK-LABEL: func.func @one_pixel_is_not_worth_more_weights
// CHECK: hexir.conv
func.func @one_pixel_is_not_worth_more_weights(%x: tensor<1x3x3x64xf32>) -> tensor<1x1x1x64xf32> {
  %w = hexir.constant dense<0.5> : tensor<3x3x64x64xf32>
  %y = hexir.conv %x, %w {channels_last = true, strides = [1, 1], dilations = [1, 1], low = [0, 0], high = [0, 0]}
      : (tensor<1x3x3x64xf32>, tensor<3x3x64x64xf32>) -> tensor<1x1x1x64xf32>
  return %y : tensor<1x1x1x64xf32>
}
