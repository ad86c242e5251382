// RUN: hexir-opt %s -p trim | FileCheck %s

// CHECK-LABEL: func.func @only_the_row_that_is_read_is_computed
// CHECK:      %[[KEYS:.+]] = hexir.relu %arg0 : tensor<8x4xf32>
// CHECK-NEXT: %[[ROW:.+]] = hexir.slice %[[KEYS]] {{.*}}starts = [7, 0]{{.*}} -> tensor<1x4xf32>
// CHECK-NEXT: %[[Y:.+]] = hexir.linear %[[ROW]], %arg1 {{.*}} -> tensor<1x6xf32>
// CHECK-NEXT: %[[P:.+]] = hexir.softmax %[[Y]] : tensor<1x6xf32>
// CHECK-NEXT: return %[[P]], %[[KEYS]]
func.func @only_the_row_that_is_read_is_computed(%x: tensor<8x4xf32>, %w: tensor<4x6xf32>)
    -> (tensor<1x6xf32>, tensor<8x4xf32>) {
  %keys = hexir.relu %x : tensor<8x4xf32>
  %y = hexir.linear %keys, %w : (tensor<8x4xf32>, tensor<4x6xf32>) -> tensor<8x6xf32>
  %p = hexir.softmax %y : tensor<8x6xf32>
  %last = hexir.slice %p {starts = [7, 0], steps = [1, 1], shape = [1, 6]} : (tensor<8x6xf32>) -> tensor<1x6xf32>
  return %last, %keys : tensor<1x6xf32>, tensor<8x4xf32>
}
