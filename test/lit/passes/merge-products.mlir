// RUN: hexir-opt %s -quantize=q8_0 -p quantise,merge-products | FileCheck %s
// RUN: hexir-opt %s -p merge-products | FileCheck %s --check-prefix=F32

// CHECK: %[[BOTH:.+]] = hexir.linear %arg0, {{.*}} -> tensor<5x48xf32>
// CHECK-NEXT: hexir.slice %[[BOTH]] {{.*}} -> tensor<5x32xf32>
// CHECK-NEXT: hexir.slice %[[BOTH]] {{.*}} -> tensor<5x16xf32>
// CHECK-NEXT: return
// F32-COUNT-2: hexir.linear
func.func @main(%x: tensor<5x32xf32>) -> (tensor<5x32xf32>, tensor<5x16xf32>) {
  %v = hexir.constant dense<0.5> : tensor<32x32xf32>
  %w = hexir.constant dense<0.25> : tensor<32x16xf32>
  %q = hexir.linear %x, %v : (tensor<5x32xf32>, tensor<32x32xf32>) -> tensor<5x32xf32>
  %k = hexir.linear %x, %w : (tensor<5x32xf32>, tensor<32x16xf32>) -> tensor<5x16xf32>
  return %q, %k : tensor<5x32xf32>, tensor<5x16xf32>
}
