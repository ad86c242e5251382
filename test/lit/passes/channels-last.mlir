// RUN: hexir-opt %s -p channels-last | FileCheck %s

// CHECK-LABEL: func.func @an_image_is_transposed_only_at_the_ends
// CHECK:      hexir.transpose %arg0 {perm = [0, 2, 3, 1]}
// CHECK:      hexir.conv {{.*}}channels_last = true{{.*}} -> tensor<1x6x6x4xf32>
// CHECK-NEXT: hexir.relu {{.*}} : tensor<1x6x6x4xf32>
// CHECK-NEXT: hexir.pool {{.*}}channels_last = true{{.*}} -> tensor<1x3x3x4xf32>
// CHECK-NEXT: hexir.transpose {{.*}} {perm = [0, 3, 1, 2]}
func.func @an_image_is_transposed_only_at_the_ends(%x: tensor<1x2x8x8xf32>, %f: tensor<4x2x3x3xf32>) -> tensor<1x4x3x3xf32> {
  %c = hexir.conv %x, %f {strides = [1, 1], dilations = [1, 1], low = [0, 0], high = [0, 0]}
      : (tensor<1x2x8x8xf32>, tensor<4x2x3x3xf32>) -> tensor<1x4x6x6xf32>
  %r = hexir.relu %c : tensor<1x4x6x6xf32>
  %p = hexir.pool %r {combine = "max", window = [2, 2], strides = [2, 2], dilations = [1, 1], low = [0, 0], high = [0, 0]}
      : (tensor<1x4x6x6xf32>) -> tensor<1x4x3x3xf32>
  return %p : tensor<1x4x3x3xf32>
}

// CHECK-LABEL: func.func @pixels_are_gathered_with_their_channels
// CHECK:      hexir.pool
// CHECK-NEXT: hexir.gather {{.*}} {axis = 2 : i64} {{.*}} -> tensor<1x4x7x16xf32>
// CHECK-NEXT: hexir.transpose {{.*}} {perm = [0, 3, 1, 2]}
func.func @pixels_are_gathered_with_their_channels(%x: tensor<1x16x8x8xf32>, %i: tensor<7xi64>) -> tensor<1x16x4x7xf32> {
  %p = hexir.pool %x {combine = "max", window = [2, 2], strides = [2, 2], dilations = [1, 1], low = [0, 0], high = [0, 0]}
      : (tensor<1x16x8x8xf32>) -> tensor<1x16x4x4xf32>
  %g = hexir.gather %p, %i {axis = 3} : (tensor<1x16x4x4xf32>, tensor<7xi64>) -> tensor<1x16x4x7xf32>
  return %g : tensor<1x16x4x7xf32>
}

// CHECK-LABEL: func.func @tokens_are_an_image_as_they_lie
// CHECK-NOT:  hexir.transpose
// CHECK:      return
func.func @tokens_are_an_image_as_they_lie(%x: tensor<1x64x8xf32>) -> tensor<1x16x8xf32> {
  %t = hexir.transpose %x {perm = [0, 2, 1]} : (tensor<1x64x8xf32>) -> tensor<1x8x64xf32>
  %i = hexir.reshape %t {shape = [1, 8, 8, 8]} : (tensor<1x8x64xf32>) -> tensor<1x8x8x8xf32>
  %p = hexir.pool %i {combine = "max", window = [2, 2], strides = [2, 2], dilations = [1, 1], low = [0, 0], high = [0, 0]}
      : (tensor<1x8x8x8xf32>) -> tensor<1x8x4x4xf32>
  %f = hexir.reshape %p {shape = [1, 8, 16]} : (tensor<1x8x4x4xf32>) -> tensor<1x8x16xf32>
  %y = hexir.transpose %f {perm = [0, 2, 1]} : (tensor<1x8x16xf32>) -> tensor<1x16x8xf32>
  return %y : tensor<1x16x8xf32>
}

// CHECK-LABEL: func.func @channels_become_pixels_as_they_lie
// CHECK:      hexir.pool
// CHECK-NOT:  hexir.transpose
// CHECK:      hexir.pool
func.func @channels_become_pixels_as_they_lie(%x: tensor<1x16x6xf32>) -> tensor<1x8x9xf32> {
  %p = hexir.pool %x {combine = "max", window = [2], strides = [1], dilations = [1], low = [0], high = [0]}
      : (tensor<1x16x6xf32>) -> tensor<1x16x5xf32>
  %s = hexir.reshape %p {shape = [1, 2, 8, 5]} : (tensor<1x16x5xf32>) -> tensor<1x2x8x5xf32>
  %t = hexir.transpose %s {perm = [0, 2, 3, 1]} : (tensor<1x2x8x5xf32>) -> tensor<1x8x5x2xf32>
  %i = hexir.reshape %t {shape = [1, 8, 10]} : (tensor<1x8x5x2xf32>) -> tensor<1x8x10xf32>
  %y = hexir.pool %i {combine = "max", window = [2], strides = [1], dilations = [1], low = [0], high = [0]}
      : (tensor<1x8x10xf32>) -> tensor<1x8x9xf32>
  return %y : tensor<1x8x9xf32>
}
