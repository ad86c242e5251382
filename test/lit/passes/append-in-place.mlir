// RUN: hexir-opt %s -p append-in-place | FileCheck %s

// CHECK: scf.while
// CHECK: hexir.append
// CHECK: scf.yield
// CHECK: hexir.concat
func.func @only_what_a_loop_grows(%go: tensor<i1>, %x: tensor<2xf32>) -> (tensor<?xf32, ["_size1"]>, tensor<4xf32>) {
  %start = builtin.unrealized_conversion_cast %x : tensor<2xf32> to tensor<?xf32, ["_size1"]>
  %last:2 = scf.while (%flag = %go, %all = %start) : (tensor<i1>, tensor<?xf32, ["_size1"]>) -> (tensor<i1>, tensor<?xf32, ["_size1"]>) {
    %again = tensor.extract %flag[] : tensor<i1>
    scf.condition(%again) %flag, %all : tensor<i1>, tensor<?xf32, ["_size1"]>
  } do {
  ^bb0(%flag: tensor<i1>, %all: tensor<?xf32, ["_size1"]>):
    %longer = hexir.concat %all, %x {axis = 0} : (tensor<?xf32, ["_size1"]>, tensor<2xf32>) -> tensor<?xf32, ["_size1 + 2"]>
    %next = builtin.unrealized_conversion_cast %longer : tensor<?xf32, ["_size1 + 2"]> to tensor<?xf32, ["_size1"]>
    %stop = hexir.not %flag : tensor<i1>
    scf.yield %stop, %next : tensor<i1>, tensor<?xf32, ["_size1"]>
  } attributes {defines = ["_size1"]}
  %twice = hexir.concat %x, %x {axis = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  return %last#1, %twice : tensor<?xf32, ["_size1"]>, tensor<4xf32>
}
