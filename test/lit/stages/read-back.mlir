// Every stage that is MLIR goes through upstream passes, and what they give reads back too.

// RUN: hexir %s -placement=hexir.linear=cuda -emit=mlir -o %t
// RUN: hexir-opt %t -p 'canonicalize{top-down=false},cse' | hexir-opt | FileCheck %s --check-prefix=GRAPH
// GRAPH: hexir.linear

// RUN: hexir %s -placement=hexir.linear=cuda -emit=mlir-hetero -o %t
// RUN: hexir-opt %t -p 'canonicalize{top-down=false},cse' | hexir-opt | FileCheck %s --check-prefix=HETERO
// HETERO: hexir.transfer

// RUN: hexir %s -placement=hexir.linear=cuda -emit=mlir-linalg -o %t
// RUN: hexir-opt %t -p 'canonicalize{top-down=false},cse' | hexir-opt | FileCheck %s --check-prefix=LINALG
// LINALG: linalg.generic

// RUN: hexir %s -placement=hexir.linear=cuda -emit=mlir-cpu -o %t
// RUN: hexir-opt %t -p 'canonicalize{top-down=false},cse' | hexir-opt | FileCheck %s --check-prefix=CPU
// CPU: vector.load

// RUN: hexir %s -placement=hexir.linear=cuda,hexir.softmax=vulkan -emit=mlir-gpu -o %t
// RUN: hexir-opt %t -p 'canonicalize{top-down=false},cse' | hexir-opt | FileCheck %s --check-prefix=GPU
// GPU: gpu.launch

// RUN: hexir %s -placement=hexir.linear=cuda -emit=mlir-llvm -o %t
// RUN: hexir-opt %t -p 'canonicalize{top-down=false},cse' | hexir-opt | FileCheck %s --check-prefix=LLVM
// LLVM: gpu.binary

func.func @main(%x: tensor<?x32xf32, ["n", 32]>, %w: tensor<32x32xf32>) -> tensor<?x32xf32, ["n", 32]> {
  %p = hexir.linear %x, %w : (tensor<?x32xf32, ["n", 32]>, tensor<32x32xf32>) -> tensor<?x32xf32, ["n", 32]>
  %s = hexir.softmax %p : tensor<?x32xf32, ["n", 32]>
  %y = hexir.scan %s : tensor<?x32xf32, ["n", 32]>
  return %y : tensor<?x32xf32, ["n", 32]>
}
