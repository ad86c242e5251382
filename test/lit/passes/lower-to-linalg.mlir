// RUN: hexir-opt %s -p place,partition,fuse,lower-to-linalg | FileCheck %s

// CHECK: %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[SUMS:.+]] = linalg.fill {{.*}}ins(%[[ZERO]] : f32)
// CHECK: linalg.matmul {{.*}}device = "cuda"{{.*}} outs(%[[SUMS]] : tensor<2x5xf32>)
// CHECK: func.func @the_sums_start_at_zero_and_the_device_is_kept
func.func @the_sums_start_at_zero_and_the_device_is_kept(%a: tensor<2x3xf32>, %b: tensor<3x5xf32>) -> tensor<2x5xf32> {
  %c = hexir.linear %a, %b {device = "cuda"} : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  return %c : tensor<2x5xf32>
}

// CHECK: func.func private @{{.*}}, %[[N:.+]]: index {hexir.size = "n"})
// CHECK: tensor.empty(%[[N]])
// CHECK: func.func @a_named_size_is_an_argument
func.func @a_named_size_is_an_argument(%x: tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n"]> {
  %y = hexir.relu %x : tensor<?xf32, ["n"]>
  return %y : tensor<?xf32, ["n"]>
}
