// RUN: hexir-opt %s -p pack-blocks | FileCheck %s

// The codes of 11 need four bits, and the slice cuts the second block short.
// CHECK-LABEL: func.func @a_constant_matrix_keeps_its_bits
// CHECK-NOT: hexir.dequantize_linear
// CHECK: hexir.dequantize {{.*}}(tensor<1x2x4x16xi32>, {{.*}} -> tensor<50x3xf32>
// CHECK-NOT: hexir.slice
func.func @a_constant_matrix_keeps_its_bits() -> tensor<50x3xf32> {
  %codes = hexir.constant dense<11> : tensor<2x32x3xui8>
  %zero = hexir.constant dense<8> : tensor<ui8>
  %scales = hexir.constant dense<[[[1.0, 2.0, 3.0]], [[4.0, 5.0, 6.0]]]> : tensor<2x1x3xf32>
  %blocks = hexir.dequantize_linear %codes, %zero, %scales : (tensor<2x32x3xui8>, tensor<ui8>, tensor<2x1x3xf32>) -> tensor<2x32x3xf32>
  %padded = hexir.reshape %blocks : (tensor<2x32x3xf32>) -> tensor<64x3xf32>
  %matrix = hexir.slice %padded {starts = [0, 0], steps = [1, 1]} : (tensor<64x3xf32>) -> tensor<50x3xf32>
  return %matrix : tensor<50x3xf32>
}
