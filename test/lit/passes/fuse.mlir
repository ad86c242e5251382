// RUN: hexir-opt %s -p place,partition,fuse | FileCheck %s

// CHECK:       func.func private @[[LAYER:linear_[0-9]+]]
// CHECK-NEXT:    hexir.linear
// CHECK-NEXT:    hexir.add
// CHECK-NEXT:    hexir.relu
// CHECK-LABEL: func.func @an_epilogue_is_fused_and_equal_layers_share_a_kernel
// CHECK-NEXT:    %[[FIRST:.+]] = call @[[LAYER]](%arg0, %arg1, %arg2)
// CHECK-NEXT:    call @[[LAYER]](%[[FIRST]], %arg1, %arg2)
func.func @an_epilogue_is_fused_and_equal_layers_share_a_kernel(%x: tensor<4x8xf32>, %w: tensor<8x8xf32>, %b: tensor<8xf32>)
    -> tensor<4x8xf32> {
  %0 = hexir.linear %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %1 = hexir.add %0, %b : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %2 = hexir.relu %1 : tensor<4x8xf32>
  %3 = hexir.linear %2, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %4 = hexir.add %3, %b : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %5 = hexir.relu %4 : tensor<4x8xf32>
  return %5 : tensor<4x8xf32>
}

// CHECK-LABEL: func.func @fusion_never_crosses_devices
// CHECK-NEXT:    call @{{.*}} {device = "cpu"
// CHECK-NEXT:    hexir.transfer
// CHECK-NEXT:    call @{{.*}} {device = "cuda"
func.func @fusion_never_crosses_devices(%x: tensor<8xf32>) -> tensor<8xf32> {
  %a = hexir.relu %x : tensor<8xf32>
  %b = hexir.neg %a {device = "cuda"} : tensor<8xf32>
  return %b : tensor<8xf32>
}

// CHECK-LABEL: func.func @attention_is_one_kernel_only_where_its_tiles_fit
// CHECK:     call @attention_{{.*}}device = "cuda"
// CHECK-NOT: call @attention_
// CHECK:     call @softmax_{{.*}}device = "vulkan"
// CHECK-NOT: call @attention_
// CHECK:     return
func.func @attention_is_one_kernel_only_where_its_tiles_fit(%q: tensor<8x256xf16>, %k: tensor<256x8xf16>)
    -> (tensor<8x256xf16>, tensor<8x256xf16>) {
  %cuda_scores = hexir.linear %q, %k {device = "cuda"} : (tensor<8x256xf16>, tensor<256x8xf16>) -> tensor<8x8xf16>
  %cuda_shares = hexir.softmax %cuda_scores {device = "cuda"} : tensor<8x8xf16>
  %cuda = hexir.linear %cuda_shares, %q {device = "cuda"} : (tensor<8x8xf16>, tensor<8x256xf16>) -> tensor<8x256xf16>
  %vulkan_scores = hexir.linear %q, %k {device = "vulkan"} : (tensor<8x256xf16>, tensor<256x8xf16>) -> tensor<8x8xf16>
  %vulkan_shares = hexir.softmax %vulkan_scores {device = "vulkan"} : tensor<8x8xf16>
  %vulkan = hexir.linear %vulkan_shares, %q {device = "vulkan"} : (tensor<8x8xf16>, tensor<8x256xf16>) -> tensor<8x256xf16>
  return %cuda, %vulkan : tensor<8x256xf16>, tensor<8x256xf16>
}
