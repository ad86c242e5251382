// RUN: hexir %s -placement='*=cuda' -emit=mlir-gpu | FileCheck %s

// A block sorts each row in place, with a barrier after each pass of merges.
// CHECK-DAG: %[[ROWS:.+]] = arith.constant 3 : index
// CHECK-DAG: %[[THREADS:.+]] = arith.constant 512 : index
// CHECK:     gpu.launch blocks{{.*}} = %[[ROWS]], {{.*}} threads{{.*}} = %[[THREADS]],
// CHECK-NOT:   !llvm.ptr<3>
// CHECK:       gpu.barrier
// CHECK:       scf.for
// CHECK:         llvm.store {{.*}} : i64
// CHECK:         gpu.barrier
func.func @main(%x: tensor<3x100xf32>) -> tensor<3x100xi64> {
  %y = hexir.argsort %x : (tensor<3x100xf32>) -> tensor<3x100xi64>
  return %y : tensor<3x100xi64>
}
