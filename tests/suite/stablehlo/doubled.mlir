// overdub-stablehlo 1
// devices 1
// argument f64[2]
// result f64[2]
module @overdub attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%0: tensor<2xf64>) -> (tensor<2xf64>) {
    %1 = "stablehlo.constant"() {value = dense<2.0e0> : tensor<2xf64>} : () -> (tensor<2xf64>)
    %2 = "stablehlo.multiply"(%0, %1) : (tensor<2xf64>, tensor<2xf64>) -> (tensor<2xf64>)
    "func.return"(%2) : (tensor<2xf64>) -> ()
  }
}
