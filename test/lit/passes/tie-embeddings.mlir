// RUN: hexir-opt %s -p tie-embeddings | FileCheck %s

// CHECK: %[[HEAD:.+]] = hexir.constant {{.*}} : tensor<2x3xf32>
// CHECK-NOT: hexir.constant
// CHECK: hexir.gather %[[HEAD]], %arg0 {axis = 1 : i64}
// CHECK: hexir.linear %{{.+}}, %[[HEAD]]
func.func @main(%ids: tensor<4xi64>) -> tensor<4x3xf32> {
  %table = hexir.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %x = hexir.gather %table, %ids : (tensor<3x2xf32>, tensor<4xi64>) -> tensor<4x2xf32>
  %head = hexir.constant dense<[[1.0, 3.0, 5.0], [2.0, 4.0, 6.0]]> : tensor<2x3xf32>
  %y = hexir.linear %x, %head : (tensor<4x2xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return %y : tensor<4x3xf32>
}
