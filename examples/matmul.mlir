func.func @main(%x: tensor<48x64xf32>, %w: tensor<64x32xf32>) -> tensor<48x32xf32> {
  %p = hexir.linear %x, %w : (tensor<48x64xf32>, tensor<64x32xf32>) -> tensor<48x32xf32>
  %y = hexir.relu %p : tensor<48x32xf32>
  return %y : tensor<48x32xf32>
}
