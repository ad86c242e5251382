// RUN: hexir %s -emit=header | FileCheck %s

// CHECK: __host__ __device__
// CHECK: float header(float arg0, float arg1)
func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  %sum = hexir.add %x, %y : tensor<f32>
  return %sum : tensor<f32>
}
