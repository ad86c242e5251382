// RUN: hexir-opt %s -p simplify | FileCheck %s

// CHECK-LABEL: func.func @transposes_cancel_and_equal_ops_are_shared
// CHECK-NEXT: %[[Y:.+]] = hexir.tanh %arg0
// CHECK-NEXT: return %[[Y]], %[[Y]]
func.func @transposes_cancel_and_equal_ops_are_shared(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>) {
  %t = hexir.transpose %x {perm = [1, 0]} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %u = hexir.transpose %t {perm = [1, 0]} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  %a = hexir.tanh %u : tensor<2x3xf32>
  %b = hexir.tanh %x : tensor<2x3xf32>
  return %a, %b : tensor<2x3xf32>, tensor<2x3xf32>
}

// CHECK-LABEL: func.func @what_was_written_is_not_folded
// CHECK: hexir.add
func.func @what_was_written_is_not_folded() -> tensor<2xf32> {
  %c = hexir.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %sum = hexir.add %c, %c : tensor<2xf32>
  return %sum : tensor<2xf32>
}

module attributes {hexir.imported} {
  // CHECK-LABEL: func.func @what_was_imported_is_folded
  // CHECK-NEXT: hexir.constant dense<[2.000000e+00, 4.000000e+00]>
  // CHECK-NEXT: return
  func.func @what_was_imported_is_folded() -> tensor<2xf32> {
    %c = hexir.constant dense<[1.0, 2.0]> : tensor<2xf32>
    %sum = hexir.add %c, %c : tensor<2xf32>
    return %sum : tensor<2xf32>
  }

  // CHECK-LABEL: func.func @gelu_is_recognised
  // CHECK-NEXT: hexir.gelu %arg0
  // CHECK-NEXT: return
  func.func @gelu_is_recognised(%x: tensor<4xf32>) -> tensor<4xf32> {
    %root2 = hexir.constant dense<1.41421356> : tensor<f32>
    %one = hexir.constant dense<1.0> : tensor<f32>
    %half = hexir.constant dense<0.5> : tensor<f32>
    %a = hexir.div %x, %root2 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %b = hexir.erf %a : tensor<4xf32>
    %c = hexir.add %b, %one : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %d = hexir.mul %x, %c : tensor<4xf32>
    %e = hexir.mul %d, %half : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    return %e : tensor<4xf32>
  }

  // CHECK-LABEL: func.func @layer_norm_is_recognised
  // CHECK: %[[Y:.+]] = hexir.layer_norm %arg0, %arg1,
  // CHECK-NEXT: return %[[Y]]
  func.func @layer_norm_is_recognised(%x: tensor<2x6xf32>, %scale: tensor<6xf32>) -> tensor<2x6xf32> {
    %six = hexir.constant dense<6.0> : tensor<f32>
    %epsilon = hexir.constant dense<1.0e-5> : tensor<f32>
    %sum = hexir.reduce %x {combine = "sum", axes = [1]} : (tensor<2x6xf32>) -> tensor<2xf32>
    %sums = hexir.reshape %sum : (tensor<2xf32>) -> tensor<2x1xf32>
    %mean = hexir.div %sums, %six : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
    %centred = hexir.sub %x, %mean : (tensor<2x6xf32>, tensor<2x1xf32>) -> tensor<2x6xf32>
    %square = hexir.mul %centred, %centred : tensor<2x6xf32>
    %total = hexir.reduce %square {combine = "sum", axes = [1]} : (tensor<2x6xf32>) -> tensor<2xf32>
    %totals = hexir.reshape %total : (tensor<2xf32>) -> tensor<2x1xf32>
    %variance = hexir.div %totals, %six : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
    %safe = hexir.add %variance, %epsilon : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
    %spread = hexir.sqrt %safe : tensor<2x1xf32>
    %normal = hexir.div %centred, %spread : (tensor<2x6xf32>, tensor<2x1xf32>) -> tensor<2x6xf32>
    %y = hexir.mul %normal, %scale : (tensor<2x6xf32>, tensor<6xf32>) -> tensor<2x6xf32>
    return %y : tensor<2x6xf32>
  }
}

// CHECK-LABEL: func.func @rows_are_blanked_after_the_second_product
// CHECK: %[[SHARES:.+]] = hexir.softmax
// CHECK: %[[MIXED:.+]] = hexir.linear %[[SHARES]], %arg2
// CHECK: hexir.select %arg0, %{{.+}}, %[[MIXED]]
func.func @rows_are_blanked_after_the_second_product(%masked: tensor<4x1xi1>, %x: tensor<4x8xf32>, %v: tensor<8x2xf32>) -> tensor<4x2xf32> {
  %zero = hexir.constant dense<0.0> : tensor<f32>
  %p = hexir.softmax %x : tensor<4x8xf32>
  %q = hexir.select %masked, %zero, %p : (tensor<4x1xi1>, tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = hexir.linear %q, %v : (tensor<4x8xf32>, tensor<8x2xf32>) -> tensor<4x2xf32>
  return %y : tensor<4x2xf32>
}
