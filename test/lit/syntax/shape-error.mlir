// RUN: not hexir %s -emit=mlir 2>&1 | FileCheck %s --implicit-check-not=Traceback

func.func @main(%a: tensor<2x3xf32>) {
  // CHECK: shape-error.mlir:[[@LINE+1]]:8: hexir.linear: the inner sizes of f32[2, 3] and f32[2, 3] differ
  %y = hexir.linear %a, %a : tensor<2x3xf32>
  return
}
