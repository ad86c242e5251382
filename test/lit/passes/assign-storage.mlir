// RUN: hexir-opt %s -placement='*=vulkan' -storage=hexir.linear=texture2d \
// RUN:   -p place,partition,fuse,assign-storage | FileCheck %s

// CHECK-DAG:   func.func private @[[FIRST:linear_[0-9_]+]]({{.*}}texture_widths = array<i64: 0, 0, 8>
// CHECK-DAG:   func.func private @[[SECOND:linear_[0-9_]+]]({{.*}}texture_widths = array<i64: 8, 0, 8>
// CHECK-DAG:   func.func private @[[COPY:broadcast_[0-9]+]]({{.*}}texture_widths = array<i64: 8, 0>
// CHECK-LABEL: func.func @only_what_leaves_the_device_is_converted
// CHECK:         %[[A:.+]] = call @[[FIRST]](
// CHECK-NEXT:    %[[B:.+]] = call @[[SECOND]](%[[A]],
// CHECK-NEXT:    %[[C:.+]] = call @[[COPY]](%[[B]])
// CHECK-NEXT:    hexir.transfer %[[C]]
func.func @only_what_leaves_the_device_is_converted(%x: tensor<4x8xf32>, %w: tensor<8x8xf32>) -> tensor<4x8xf32> {
  %0 = hexir.linear %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %1 = hexir.linear %0, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}
