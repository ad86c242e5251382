// RUN: not hexir-opt %s -p check-limits 2>&1 | FileCheck %s

func.func @a_small_file_cannot_ask_for_terabytes() {
  // CHECK: check-limits.mlir:[[@LINE+1]]:8: hexir.constant: f32[1000000, 1000000] takes 3.6 TiB; the limit is
  %c = hexir.constant dense<1.0> : tensor<1000000x1000000xf32>
  return
}
