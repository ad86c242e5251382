// RUN: hexir-opt %s -p expand-sorts | FileCheck %s

// CHECK: hexir.merge_sort %arg0 {keep = 5 : i64} : {{.*}} -> tensor<3x400xi64>
func.func @only_the_first_five_are_kept(%x: tensor<3x100xf32>) -> tensor<3x5xi64> {
  %order = hexir.argsort %x : (tensor<3x100xf32>) -> tensor<3x100xi64>
  %y = hexir.slice %order {starts = [0, 0], steps = [1, 1]} : (tensor<3x100xi64>) -> tensor<3x5xi64>
  return %y : tensor<3x5xi64>
}
