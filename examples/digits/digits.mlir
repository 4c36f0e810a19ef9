// Reads seven-segment displays. From the brightness of each segment, it gives the probability of each digit:
// softmax((x - mean(x)) @ weights)
#each = affine_map<(i, j) -> (i, j)>
func.func @digits(%x: tensor<?x7xf32>) -> tensor<?x10xf32> {
  %weights = arith.constant dense<[
    [ 9.0, -9.0,  9.0,  9.0, -9.0,  9.0,  9.0,  9.0,  9.0,  9.0],
    [ 9.0,  9.0,  9.0,  9.0,  9.0, -9.0, -9.0,  9.0,  9.0,  9.0],
    [ 9.0,  9.0, -9.0,  9.0,  9.0,  9.0,  9.0,  9.0,  9.0,  9.0],
    [ 9.0, -9.0,  9.0,  9.0, -9.0,  9.0,  9.0, -9.0,  9.0,  9.0],
    [ 9.0, -9.0,  9.0, -9.0, -9.0, -9.0,  9.0, -9.0,  9.0, -9.0],
    [ 9.0, -9.0, -9.0, -9.0,  9.0,  9.0,  9.0, -9.0,  9.0,  9.0],
    [-9.0, -9.0,  9.0,  9.0,  9.0,  9.0,  9.0, -9.0,  9.0,  9.0]]> : tensor<7x10xf32>
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %seven = arith.constant 7.0 : f32
  %batch = tensor.dim %x, %c0 : tensor<?x7xf32>

  %nothing = arith.constant dense<0.0> : tensor<f32>
  %total = linalg.reduce { arith.addf } ins(%x : tensor<?x7xf32>) outs(%nothing : tensor<f32>) dimensions = [0, 1]
  %sum = tensor.extract %total[] : tensor<f32>
  %batch_i32 = arith.index_cast %batch : index to i32
  %displays = arith.sitofp %batch_i32 : i32 to f32
  %segments = arith.mulf %displays, %seven : f32
  %mean = arith.divf %sum, %segments : f32
  %centred = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
      outs(%x : tensor<?x7xf32>) {
  ^bb0(%brightness: f32):
    %above = arith.subf %brightness, %mean : f32
    linalg.yield %above : f32
  } -> tensor<?x7xf32>

  %empty = tensor.empty(%batch) : tensor<?x10xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x10xf32>) -> tensor<?x10xf32>
  %scores = linalg.matmul ins(%centred, %weights : tensor<?x7xf32>, tensor<7x10xf32>)
      outs(%zeros : tensor<?x10xf32>) -> tensor<?x10xf32>
  %odds = linalg.softmax dimension(1) ins(%scores : tensor<?x10xf32>) outs(%empty : tensor<?x10xf32>) -> tensor<?x10xf32>
  return %odds : tensor<?x10xf32>
}
