// RUN: hexir-opt %s -p place,partition,split-for-gpu | FileCheck %s

// CHECK-LABEL: func.func @a_deep_product_is_summed_in_parts_on_the_gpu_only
// CHECK:      %[[PARTS:.+]] = hexir.linear {{.*}} -> tensor<{{[0-9]+}}x32x32xf32>
// CHECK:      hexir.reduce %[[PARTS]] {axes = [0], combine = "sum"
// CHECK:      } {device = "cuda"}
// CHECK:      hexir.linear %arg0, %arg1 {{.*}} -> tensor<32x32xf32>
// CHECK-NEXT: scf.yield
func.func @a_deep_product_is_summed_in_parts_on_the_gpu_only(%a: tensor<32x65536xf32>, %b: tensor<65536x32xf32>)
    -> (tensor<32x32xf32>, tensor<32x32xf32>) {
  %gpu = hexir.linear %a, %b {device = "cuda"} : (tensor<32x65536xf32>, tensor<65536x32xf32>) -> tensor<32x32xf32>
  %cpu = hexir.linear %a, %b : (tensor<32x65536xf32>, tensor<65536x32xf32>) -> tensor<32x32xf32>
  return %gpu, %cpu : tensor<32x32xf32>, tensor<32x32xf32>
}
