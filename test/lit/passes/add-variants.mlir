// RUN: hexir-opt %s -placement='*=cuda' -p place,add-variants | FileCheck %s
// RUN: hexir-opt %s -p place,add-variants | FileCheck %s --check-prefix=CPU

// The bounds rule out 4 rows or fewer, and the program itself takes those over 256.
// CHECK:     hexir.linear
// CHECK:     If batch * length <= 256, tuned for batch = 2, length = 64
// CHECK:     hexir.linear
// CHECK:     If batch * length <= 32, tuned for batch = 1, length = 16
// CHECK:     hexir.linear
// CHECK-NOT: If
// CPU-NOT:   If
module attributes {hexir.bounds = {batch = [1, 8], length = [5, 64]}} {
  func.func @main(%x: tensor<?x?x8xf32, ["batch", "length", 8]>, %w: tensor<8x8xf32>) -> tensor<?x?x8xf32, ["batch", "length", 8]> {
    %y = hexir.linear %x, %w : (tensor<?x?x8xf32, ["batch", "length", 8]>, tensor<8x8xf32>) -> tensor<?x?x8xf32, ["batch", "length", 8]>
    return %y : tensor<?x?x8xf32, ["batch", "length", 8]>
  }
}
