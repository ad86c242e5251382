// RUN: hexir %s -quantize=q8_0 -cpu=x86-64-v4+avx512vnni -emit=mlir-cpu | FileCheck %s

// A block is 8 quads. They go into a tile of 6 rows by 2 vectors in integers, and then into f32.
// CHECK: %{{.+}}:12 = scf.for
// CHECK-COUNT-96: llvm.x86.avx512.vpdpbusd.512
// CHECK-COUNT-12: arith.sitofp
// CHECK-NOT: vpdpbusd
func.func @main(%a: tensor<30x96xf32>) -> tensor<30x64xf32> {
  %b = hexir.constant dense<0.5> : tensor<96x64xf32>
  %y = hexir.linear %a, %b : (tensor<30x96xf32>, tensor<96x64xf32>) -> tensor<30x64xf32>
  return %y : tensor<30x64xf32>
}
