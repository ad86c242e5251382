// RUN: hexir %s -cpu=x86-64-v3 -emit=mlir-cpu | FileCheck %s

// B is packed into scratch, and the microkernel carries MR = 6 rows of sums.
// CHECK: vector.store {{.*}} memref<{{[0-9]+}}xf32>, vector<16xf32>
// CHECK: %{{.+}}:6 = scf.for
// CHECK-COUNT-24: llvm.intr.fmuladd{{.*}}vector<16xf32>
// CHECK-NEXT: scf.yield
func.func @main(%a: tensor<48x64xf32>, %b: tensor<64x32xf32>) -> tensor<48x32xf32> {
  %y = hexir.linear %a, %b : (tensor<48x64xf32>, tensor<64x32xf32>) -> tensor<48x32xf32>
  return %y : tensor<48x32xf32>
}
