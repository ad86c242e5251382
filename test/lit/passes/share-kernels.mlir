// RUN: hexir-opt %s -placement='*=cuda' -p place,partition,add-variants,fuse,share-kernels | FileCheck %s

// The softmax has no sizes, so one kernel serves both variants. The products share only the CPU's code.
// CHECK:      func.func private @softmax_0({{.*}}device = "cuda"
// CHECK:      If n <= 4
// CHECK:      func.func private @softmax_0(tensor<8x8xf32>) -> tensor<8x8xf32>{{$}}
// CHECK-NEXT: func.func private @linear_1_to4({{.*}}hexir.twin_of = "linear_1"
// CHECK:      call @softmax_0(
// CHECK:      call @linear_1_to4(
module attributes {hexir.bounds = {n = [1, 32]}} {
  func.func @main(%x: tensor<?x8xf32, ["n", 8]>, %w: tensor<8x8xf32>) -> tensor<?x8xf32, ["n", 8]> {
    %s = hexir.softmax %w : tensor<8x8xf32>
    %y = hexir.linear %x, %s : (tensor<?x8xf32, ["n", 8]>, tensor<8x8xf32>) -> tensor<?x8xf32, ["n", 8]>
    return %y : tensor<?x8xf32, ["n", 8]>
  }
}
