// RUN: hexir-opt %s -placement='*=cuda' -quantize=q8_0 -p quantise,place,partition,add-variants,narrow-values \
// RUN:   | FileCheck %s

// With no -precision, many rows meet quantised weights in bf16, and a cache in its own type.
// CHECK:     hexir.linear {{.*}}half = "bf16"{{.*}} : (tensor<?x32xbf16, {{.*}}>, tensor<32x32xf32>)
// CHECK:     hexir.linear {{.*}}half = "f16"{{.*}} : (tensor<?x32xf16, {{.*}}>, tensor<32x8xf16>)
// CHECK:     If n <= 4
// CHECK-NOT: half
module attributes {hexir.bounds = {n = [1, 32]}} {
  func.func @main(%x: tensor<?x32xf32, ["n", 32]>) -> tensor<?x8xf32, ["n", 8]> {
    %w = hexir.constant dense<0.5> : tensor<32x32xf32>
    %q = hexir.linear %x, %w : (tensor<?x32xf32, ["n", 32]>, tensor<32x32xf32>) -> tensor<?x32xf32, ["n", 32]>
    %cache = hexir.state {key = "keys", shape = [32, 8], dtype = f16} : tensor<32x8xf16>
    %k = hexir.cast %cache {dtype = f32} : (tensor<32x8xf16>) -> tensor<32x8xf32>
    %y = hexir.linear %q, %k : (tensor<?x32xf32, ["n", 32]>, tensor<32x8xf32>) -> tensor<?x8xf32, ["n", 8]>
    return %y : tensor<?x8xf32, ["n", 8]>
  }
}
