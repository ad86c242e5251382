// RUN: hexir-opt %s -p place,partition -placement=hexir.tanh=cuda | FileCheck %s

// CHECK-LABEL: func.func @a_run_shares_a_region_and_a_value_is_copied_once
// CHECK:      %[[IN:.+]] = hexir.transfer %arg0 {device = "cuda"}
// CHECK-NEXT: %[[GPU:.+]] = scf.execute_region
// CHECK-NEXT:   hexir.tanh %[[IN]]
// CHECK-NEXT:   hexir.add %a, %one
// CHECK-NEXT:   scf.yield %b
// CHECK-NEXT: } {device = "cuda"}
// CHECK-NEXT: %[[BACK:.+]] = hexir.transfer %[[GPU]] {device = "cpu"}
// CHECK-NEXT: %[[CPU:.+]] = scf.execute_region
// CHECK-NEXT:   hexir.add %[[BACK]], %one
// CHECK:      } {device = "cpu"}
// CHECK-NEXT: return %[[BACK]], %[[CPU]]
func.func @a_run_shares_a_region_and_a_value_is_copied_once(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = hexir.tanh %x : tensor<4xf32>
  %one = hexir.constant dense<1.0> : tensor<4xf32>
  %b = hexir.add %a, %one {device = "cuda"} : tensor<4xf32>
  %c = hexir.add %b, %one : tensor<4xf32>
  return %b, %c : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: func.func @a_loop_copies_only_what_changes
// CHECK:      %[[FIXED:.+]] = hexir.transfer %arg1 {device = "cuda"}
// CHECK-NEXT: scf.while
// CHECK:      ^bb0(%{{.+}}: tensor<i1>, %[[CARRIED:.+]]: tensor<4xf32>):
// CHECK:        %[[UP:.+]] = hexir.transfer %[[CARRIED]] {device = "cuda"}
// CHECK-NEXT:   %[[GPU:.+]] = scf.execute_region
// CHECK-NEXT:     hexir.add %[[UP]], %[[FIXED]]
// CHECK:        %[[DOWN:.+]] = hexir.transfer %[[GPU]] {device = "cpu"}
// CHECK-NEXT:   scf.yield %{{.+}}, %[[DOWN]]
func.func @a_loop_copies_only_what_changes(%go: tensor<i1>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %end:2 = scf.while (%flag = %go, %sum = %x) : (tensor<i1>, tensor<4xf32>) -> (tensor<i1>, tensor<4xf32>) {
    %again = tensor.extract %flag[] : tensor<i1>
    scf.condition(%again) %flag, %sum : tensor<i1>, tensor<4xf32>
  } do {
  ^bb0(%flag: tensor<i1>, %sum: tensor<4xf32>):
    %stop = hexir.constant dense<false> : tensor<i1>
    %next = hexir.add %sum, %x {device = "cuda"} : tensor<4xf32>
    scf.yield %stop, %next : tensor<i1>, tensor<4xf32>
  }
  return %end#1 : tensor<4xf32>
}

// CHECK-LABEL: func.func @a_condition_comes_to_the_host
// CHECK:      %[[GPU:.+]] = scf.execute_region -> tensor<i1>
// CHECK:      %[[FLAG:.+]] = hexir.transfer %[[GPU]] {device = "cpu"}
// CHECK-NEXT: tensor.extract %[[FLAG]][]
func.func @a_condition_comes_to_the_host(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  %less = hexir.less %x, %y {device = "cuda"} : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %flag = tensor.extract %less[] : tensor<i1>
  %least = scf.if %flag -> tensor<f32> {
    scf.yield %x : tensor<f32>
  } else {
    scf.yield %y : tensor<f32>
  }
  return %least : tensor<f32>
}
