// RUN: hexir-opt %s -placement='*=cuda' -p place,pair-extrema | FileCheck %s
// RUN: hexir-opt %s -p place,pair-extrema | FileCheck %s --check-prefix=CPU

// CHECK:     hexir.reduce {{.*}}combine = "max"{{.*}} -> tensor<2xf32>
// CHECK-NOT: hexir.reduce
// CPU-COUNT-2: hexir.reduce
func.func @main(%x: tensor<100xf32>) -> (tensor<f32>, tensor<f32>) {
  %low = hexir.reduce %x {combine = "min", axes = [0]} : (tensor<100xf32>) -> tensor<f32>
  %high = hexir.reduce %x {combine = "max", axes = [0]} : (tensor<100xf32>) -> tensor<f32>
  return %low, %high : tensor<f32>, tensor<f32>
}
