// RUN: hexir-opt %s -p pack-weights | FileCheck %s

// CHECK-LABEL: func.func @a_constant_matrix_becomes_padded_panels
// CHECK: hexir.weight {{.*}} : tensor<1x3x8x16xf32>
// CHECK: %[[VIEW:.+]] = hexir.slice {{.*}} -> tensor<8x40xf32>
// CHECK: hexir.linear %arg0, %[[VIEW]]
func.func @a_constant_matrix_becomes_padded_panels(%x: tensor<5x8xf32>) -> tensor<5x40xf32> {
  %w = hexir.constant dense<0.5> : tensor<8x40xf32>
  %y = hexir.linear %x, %w : (tensor<5x8xf32>, tensor<8x40xf32>) -> tensor<5x40xf32>
  return %y : tensor<5x40xf32>
}

// CHECK-LABEL: func.func @an_input_is_left_alone
// CHECK-NEXT: hexir.linear %arg0, %arg0
func.func @an_input_is_left_alone(%x: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %y = hexir.linear %x, %x : tensor<32x32xf32>
  return %y : tensor<32x32xf32>
}
