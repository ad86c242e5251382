// RUN: hexir-opt %s -weights='*=streamed,name:second=resident' -p choose-weights | FileCheck %s

// The last rule that matches decides, unless the op has an attribute.
// CHECK: %first = hexir.linear {{.*}}weights = "streamed"
// CHECK: %second = hexir.linear {{.*}}weights = "resident"
// CHECK: %third = hexir.linear {{.*}}weights = "resident"
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = hexir.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %first = hexir.linear %x, %w : tensor<2x2xf32>
  %second = hexir.linear %first, %w : tensor<2x2xf32>
  %third = hexir.linear %second, %w {weights = "resident"} : tensor<2x2xf32>
  return %third : tensor<2x2xf32>
}
