// RUN: hexir-opt %s -p place,lower-precision -precision=f16 | FileCheck %s

// CHECK-LABEL: func.func @only_products_on_cuda_are_narrowed
// CHECK: %[[HALF:.+]] = hexir.cast %arg0 {{.*}} -> tensor<8x8xf16>
// CHECK: hexir.linear %[[HALF]], %[[HALF]] {device = "cuda"
// CHECK: hexir.linear {{.*}} {device = "cpu"{{.*}} : tensor<8x8xf32>
func.func @only_products_on_cuda_are_narrowed(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = hexir.linear %x, %x {device = "cuda"} : tensor<8x8xf32>
  %z = hexir.linear %y, %y : tensor<8x8xf32>
  return %z : tensor<8x8xf32>
}
