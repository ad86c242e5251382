// RUN: hexir %s -emit=mlir-linalg -o %t
// RUN: hexir-opt %t -p verify-linalg | FileCheck %s
// CHECK: role = "reduction"

// RUN: sed 's/combine = "sum", //' %t | not hexir-opt -p verify-linalg 2>&1 | FileCheck %s --check-prefix=COMBINE
// COMBINE: linalg.generic: needs a 'combine' to reduce with, in the kernel reduce_0

// RUN: sed 's/role = "reduction"/role = "rows"/' %t | not hexir-opt -p verify-linalg 2>&1 | FileCheck %s --check-prefix=ORDER
// ORDER: no schedule takes the roles 'rows'

// With the role on the op before it, the sum would be part of an epilogue.
// RUN: sed 's/, role = "reduction"//; 0,/attrs =  {device = "cpu"/s//&, role = "window"/' %t | not hexir-opt -p verify-linalg 2>&1 | FileCheck %s --check-prefix=EPILOGUE
// EPILOGUE: does not take each element of the root to one place

// RUN: hexir-opt %t -p cse | not hexir-opt -p simplify 2>&1 | FileCheck %s --check-prefix=GRAPH
// GRAPH: is lowered code, and 'simplify' takes a graph
func.func @main(%x: tensor<4x8xf32>) -> tensor<4xf32> {
  %e = hexir.exp %x : tensor<4x8xf32>
  %s = hexir.reduce %e {axes = [1], combine = "sum"} : (tensor<4x8xf32>) -> tensor<4xf32>
  %y = hexir.relu %s : tensor<4xf32>
  return %y : tensor<4xf32>
}
