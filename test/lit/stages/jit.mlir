// RUN: hexir %s -emit=jit | FileCheck %s --match-full-lines

// CHECK:      -0.200000 4.000000
// CHECK-NEXT: result0: i1[2]
// CHECK-NEXT: 1 0
func.func @main() -> tensor<2xi1> {
  %x = hexir.constant dense<[-2.0, 4.0]> : tensor<2xf32>
  %y = hexir.leaky_relu %x : tensor<2xf32> 0.1
  hexir.print %y : tensor<2xf32>
  %grew = hexir.less %x, %y : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  return %grew : tensor<2xi1>
}
