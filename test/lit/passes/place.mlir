// RUN: hexir-opt %s -p place -placement='*=gpu,hexir.tanh=vulkan:1,name:last*=cpu' | FileCheck %s

// CHECK-LABEL: func.func @a_later_rule_wins_and_an_attribute_beats_all
// CHECK: hexir.relu {{.*}} {device = "cuda", reason = "rule *=cuda"}
// CHECK: hexir.tanh {{.*}} {device = "vulkan:1", reason = "rule hexir.tanh=vulkan:1"}
// CHECK: hexir.tanh {{.*}} {device = "cpu", reason = "rule name:last*=cpu"}
// CHECK: hexir.tanh {{.*}} {device = "cuda:2", reason = "device attribute"}
// CHECK: hexir.print {{.*}} {device = "cpu", reason = "runs on the host"}
func.func @a_later_rule_wins_and_an_attribute_beats_all(%x: tensor<4xf32>) {
  %a = hexir.relu %x : tensor<4xf32>
  %b = hexir.tanh %a : tensor<4xf32>
  %last1 = hexir.tanh %b : tensor<4xf32>
  %last2 = hexir.tanh %last1 {device = "gpu:2"} : tensor<4xf32>
  hexir.print %last2 : tensor<4xf32>
  return
}

// CHECK-LABEL: func.func @a_reshape_follows_its_operand
// CHECK: hexir.reshape %arg0 {device = "cpu", reason = "follows its operand"}
// CHECK: hexir.reshape %b {device = "vulkan:1", reason = "follows its operand"}
// CHECK: hexir.reshape %c :
func.func @a_reshape_follows_its_operand(%x: tensor<4xf32>) {
  %a = hexir.reshape %x : (tensor<4xf32>) -> tensor<2x2xf32>
  %b = hexir.tanh %a : tensor<2x2xf32>
  %last = hexir.reshape %b : (tensor<2x2xf32>) -> tensor<4xf32>
  %c = hexir.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %d = hexir.reshape %c : (tensor<2xf32>) -> tensor<2x1xf32>
  return
}

// CHECK-LABEL: func.func @shape_arithmetic_stays_on_the_host
// CHECK: hexir.mul %n, %n {device = "cpu", reason = "shape arithmetic stays on the host"}
// CHECK: hexir.reduce {{.*}} device = "cuda"
// CHECK: hexir.abs {{.*}} {device = "cpu", reason = "shape arithmetic stays on the host"}
func.func @shape_arithmetic_stays_on_the_host(%x: tensor<?xi64, ["n"]>) {
  %n = hexir.sizes {values = ["n"]} : tensor<i64>
  %square = hexir.mul %n, %n : tensor<i64>
  %total = hexir.reduce %x {combine = "sum", axes = [0]} : (tensor<?xi64, ["n"]>) -> tensor<i64>
  %count = hexir.abs %total : tensor<i64>
  hexir.bind %count {symbol = "m"} : tensor<i64>
  return
}
