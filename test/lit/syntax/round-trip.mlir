// RUN: hexir-opt %s | hexir-opt | FileCheck %s

// CHECK-LABEL: func.func @short_forms
// CHECK: %w = hexir.constant {device = "cpu"} dense<{{.*}}> : tensor<2x2xf64>
// CHECK: %y = hexir.linear %x, %w {device = "cuda"} : (tensor<3x2xf64>, tensor<2x2xf64>) -> tensor<3x2xf64>
// CHECK: %s = hexir.add %y, %x : tensor<3x2xf64>
// CHECK: %r = hexir.leaky_relu %s : tensor<3x2xf64> 0.1
// CHECK: %flat = hexir.reshape %r : (tensor<3x2xf64>) -> tensor<6xf64>
// CHECK: hexir.print %flat : tensor<6xf64>
func.func @short_forms() {
  %w = hexir.constant {device = "cpu"} dense<[[0.5, -2.0], [4.0, 1.0]]> : tensor<2x2xf64>
  %x = hexir.constant dense<1.5> : tensor<3x2xf64>
  %y = hexir.linear %x, %w {device = "cuda"} : (tensor<3x2xf64>, tensor<2x2xf64>) -> tensor<3x2xf64>
  %s = hexir.add %y, %x : tensor<3x2xf64>
  %r = hexir.leaky_relu %s : tensor<3x2xf64> 0.1
  %flat = hexir.reshape %r : (tensor<3x2xf64>) -> tensor<6xf64>
  hexir.print %flat : tensor<6xf64>
  return
}

// CHECK-LABEL: func.func @generic_form_prints_short
// CHECK: %e = hexir.elu %arg0 : tensor<?xf32, ["n"]> 2.0
func.func @generic_form_prints_short(%a: tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n"]> {
  %e = "hexir.elu"(%a) {alpha = 2.0} : (tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n"]>
  return %e : tensor<?xf32, ["n"]>
}
