// RUN: hexir %s -cpu=x86-64-v3 -emit=mlir-cpu | FileCheck %s

// One row: B is read in place, into NR = 64 columns of sums.
// CHECK-NOT: vector.store
// CHECK: vector.load {{.*}} strided{{.*}} vector<16xf32>
// CHECK: %{{.+}}:4 = scf.for
func.func @main(%a: tensor<1x96xf32>, %b: tensor<96x128xf32>) -> tensor<1x128xf32> {
  %y = hexir.linear %a, %b : (tensor<1x96xf32>, tensor<96x128xf32>) -> tensor<1x128xf32>
  return %y : tensor<1x128xf32>
}
