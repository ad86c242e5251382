// RUN: hexir-opt %s -p check-sizes | FileCheck %s

// CHECK-LABEL: func.func @a_symbolic_slice_is_checked_once
// CHECK-NEXT: hexir.require {message = "{{.*}}a slice of 3 from 0 leaves f32[{}]", shown = ["n"], size = "{{.*}}n - 3{{.*}}"}
// CHECK-NEXT: hexir.slice
// CHECK-NEXT: hexir.slice
func.func @a_symbolic_slice_is_checked_once(%x: tensor<?xf32, ["n"]>) {
  %a = hexir.slice %x {starts = [0], steps = [1]} : (tensor<?xf32, ["n"]>) -> tensor<3xf32>
  %b = hexir.slice %x {starts = [0], steps = [1]} : (tensor<?xf32, ["n"]>) -> tensor<3xf32>
  return
}

// CHECK-LABEL: func.func @what_always_holds_is_not_checked
// CHECK-NOT: hexir.require
func.func @what_always_holds_is_not_checked(%x: tensor<?x2xf32, ["n", 2]>) {
  %a = hexir.reshape %x : (tensor<?x2xf32, ["n", 2]>) -> tensor<?xf32, ["2 * n"]>
  return
}
