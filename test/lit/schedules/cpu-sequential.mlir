// RUN: hexir %s -cpu=x86-64-v3 -emit=mlir-cpu | FileCheck %s

// Each row is one loop that carries its total, with no vectors.
// CHECK: scf.for {{.*}} iter_args{{.*}} -> (f32)
// CHECK-NOT: vector<
// CHECK: memref.store
func.func @main(%a: tensor<4x256xf32>) -> tensor<4x256xf32> {
  %y = hexir.scan %a : (tensor<4x256xf32>) -> tensor<4x256xf32>
  return %y : tensor<4x256xf32>
}
