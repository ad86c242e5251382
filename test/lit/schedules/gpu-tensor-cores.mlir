// RUN: hexir %s -placement='*=cuda' -emit=mlir-gpu | FileCheck %s

// Two stages are on their way before the loop, which waits for the older and starts a third.
// CHECK:         nvvm.cp.async.shared.global
// CHECK-COUNT-2: nvvm.cp.async.commit.group
// CHECK:         scf.for
// CHECK:           nvvm.cp.async.wait.group 1
// CHECK-NEXT:      gpu.barrier
// CHECK:           nvvm.cp.async.commit.group
// CHECK:           nvvm.ldmatrix
// CHECK:           nvvm.mma.sync {{.*}}m = 16, n = 8, k = 16
// CHECK:         nvvm.cp.async.wait.group 0
func.func @main(%a: tensor<64x256xf16>, %b: tensor<256x64xf16>) -> tensor<64x64xf16> {
  %y = hexir.linear %a, %b : (tensor<64x256xf16>, tensor<256x64xf16>) -> tensor<64x64xf16>
  return %y : tensor<64x64xf16>
}
