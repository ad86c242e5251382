// RUN: hexir-opt %s -p place,lower-precision -precision=f16 | FileCheck %s

// CHECK-LABEL: func.func @only_the_weights_of_products_on_cuda_are_narrowed
// CHECK: hexir.linear {{.*}} {device = "cuda", half = "f16"{{.*}} : (tensor<8x8xf32>, tensor<8x8xf16>)
// CHECK: hexir.linear {{.*}} {device = "cpu"{{.*}} : tensor<8x8xf32>
func.func @only_the_weights_of_products_on_cuda_are_narrowed(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %w = hexir.constant dense<0.5> : tensor<8x8xf32>
  %y = hexir.linear %x, %w {device = "cuda"} : tensor<8x8xf32>
  %z = hexir.linear %y, %w : tensor<8x8xf32>
  return %z : tensor<8x8xf32>
}
