// RUN: hexir-opt %s -quantize=q4_0 -p quantise | FileCheck %s

// The codes' third axis is their bits. The product that gives the result keeps 8.
// CHECK-DAG: %[[FIRST:.+]] = hexir.dequantize {{.*}} : (tensor<4x1x4x16xi32>, {{.*}} -> tensor<32x64xf32>
// CHECK-DAG: %[[LAST:.+]] = hexir.dequantize {{.*}} : (tensor<1x2x8x16xi32>, {{.*}} -> tensor<64x16xf32>
// CHECK: %[[HIDDEN:.+]] = hexir.linear %arg0, %[[FIRST]]
// CHECK: hexir.linear %[[HIDDEN]], %[[LAST]]
func.func @main(%x: tensor<5x32xf32>) -> tensor<5x16xf32> {
  %v = hexir.constant dense<0.5> : tensor<32x64xf32>
  %w = hexir.constant dense<0.25> : tensor<64x16xf32>
  %h = hexir.linear %x, %v : (tensor<5x32xf32>, tensor<32x64xf32>) -> tensor<5x64xf32>
  %y = hexir.linear %h, %w : (tensor<5x64xf32>, tensor<64x16xf32>) -> tensor<5x16xf32>
  return %y : tensor<5x16xf32>
}
