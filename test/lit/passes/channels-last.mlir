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
