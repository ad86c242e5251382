// RUN: hexir %s -placement='*=vulkan' -emit=mlir-gpu | FileCheck %s

// CHECK:     spirv.GlobalVariable @shared0 {{.*}}Workgroup
// CHECK:     gpu.launch
// CHECK:       gpu.barrier
// CHECK:     {device = "vulkan"}
func.func @main(%x: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %0 = hexir.linear %x, %x : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}
