func.func @main() {
  %a = hexir.constant dense<[[3.0, 1.0], [2.0, 2.0]]> : tensor<2x2xf64>
  %b = hexir.constant dense<[[1.0, 5.0], [5.0, 2.0]]> : tensor<2x2xf64>
  %product = hexir.linear %a, %b : tensor<2x2xf64>
  %activation = hexir.relu %product : tensor<2x2xf64>
  hexir.print %activation : tensor<2x2xf64>
  return
}
