#rows = {
  indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i)>],
  iterator_types = ["parallel", "reduction"], doc = "weighted sums"
}
#a = affine_map<(i, j, k) -> (k, i)>
#b = affine_map<(i, j, k) -> (k, j)>
#c = affine_map<(i, j, k) -> (i, j)>

func.func @on_tensors(%a: tensor<4x6xf32>, %v: tensor<4xf32>, %s: tensor<6x6xf32>, %q: tensor<4x6xi8>, %x: f32) {
  %sums = linalg.generic #rows ins(%a, %x : tensor<4x6xf32>, f32) outs(%v : tensor<4xf32>) attrs = {my.note} {
  ^bb0(%in: f32, %weight: f32, %out: f32):
    %j = linalg.index 1 : index
    %sum = math.fma %in, %weight, %out : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  %full = linalg.fill ins(%x : f32) outs(%a : tensor<4x6xf32>) -> tensor<4x6xf32>
  %less = linalg.map { arith.subf {fastmath = #arith.fastmath<nnan>} }
    ins(%a, %full : tensor<4x6xf32>, tensor<4x6xf32>) outs(%a : tensor<4x6xf32>)
  %wide = linalg.map ins(%q : tensor<4x6xi8>) outs(%a : tensor<4x6xf32>) (%in: i8, %out: f32) {
    %float = arith.uitofp %in : i8 to f32
    linalg.yield %float : f32
  }
  %rest = linalg.reduce { arith.subf } ins(%a : tensor<4x6xf32>) outs(%v : tensor<4xf32>) dimensions = [1]
  %two:2 = linalg.reduce ins(%a, %less : tensor<4x6xf32>, tensor<4x6xf32>) outs(%v, %rest : tensor<4xf32>, tensor<4xf32>)
    dimensions = [1] (%p: f32, %r: f32, %most: f32, %least: f32) {
    %high = arith.maximumf %p, %most : f32
    %low = arith.minimumf %r, %least : f32
    linalg.yield %high, %low : f32, f32
  }
  %spread = linalg.broadcast ins(%v : tensor<4xf32>) outs(%a : tensor<4x6xf32>) dimensions = [1]
  %turned = linalg.transpose ins(%s : tensor<6x6xf32>) outs(%s : tensor<6x6xf32>) permutation = [1, 0]
  %shifted = linalg.elementwise kind=#linalg.elementwise_kind<sub>
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>]
    ins(%a, %v : tensor<4x6xf32>, tensor<4xf32>) outs(%a : tensor<4x6xf32>) -> tensor<4x6xf32>
  %gram = linalg.matmul indexing_maps = [#a, #b, #c] {cast = #linalg.type_fn<cast_unsigned>}
    ins(%q, %q : tensor<4x6xi8>, tensor<4x6xi8>) outs(%s : tensor<6x6xf32>) -> tensor<6x6xf32>
  %again = linalg.contract indexing_maps = [#a, #b, #c]
    ins(%a, %q : tensor<4x6xf32>, tensor<4x6xi8>) outs(%s : tensor<6x6xf32>) -> tensor<6x6xf32>
  %soft = linalg.softmax dimension(1) ins(%a : tensor<4x6xf32>) outs(%a : tensor<4x6xf32>) -> tensor<4x6xf32>
  return
}

func.func @on_memrefs(%image: memref<1x9x2xf32>, %filter: memref<2x2x3xf32>, %out: memref<1x4x3xf32>, %m: memref<?xi32>) {
  linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>, dilations = dense<2> : tensor<1xi64>}
    ins(%image, %filter : memref<1x9x2xf32>, memref<2x2x3xf32>) outs(%out : memref<1x4x3xf32>)
  linalg.exp ins(%out : memref<1x4x3xf32>) outs(%out : memref<1x4x3xf32>)
  linalg.softmax dimension(2) ins(%out : memref<1x4x3xf32>) outs(%out : memref<1x4x3xf32>)
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%m : memref<?xi32>) {
  ^bb0(%old: i32):
    %i = linalg.index 0 : index
    %new = arith.index_cast %i : index to i32
    linalg.yield %new : i32
  }
  return
}

func.func @tiles(%a: tensor<5x6xf32>, %tiles: tensor<2x3x2x3xf32>, %x: f32) {
  %packed = linalg.pack %a padding_value(%x : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 3]
    into %tiles : tensor<5x6xf32> -> tensor<2x3x2x3xf32>
  %plain = linalg.unpack %packed outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 3]
    into %a : tensor<2x3x2x3xf32> -> tensor<5x6xf32>
  return
}

func.func private @winograd(%f: tensor<2x3x3x5xf32>, %g: tensor<6x6x5x2xf32>, %i: tensor<2x6x6x5xf32>,
                            %j: tensor<6x6x1x1x2x5xf32>, %o: tensor<2x4x4x5xf32>) {
  %0 = linalg.winograd_filter_transform fmr(F_4_3) ins(%f : tensor<2x3x3x5xf32>) outs(%g : tensor<6x6x5x2xf32>)
    -> tensor<6x6x5x2xf32>
  %1 = linalg.winograd_input_transform fmr(F_4_3) ins(%i : tensor<2x6x6x5xf32>) outs(%j : tensor<6x6x1x1x2x5xf32>)
    -> tensor<6x6x1x1x2x5xf32>
  %2 = linalg.winograd_output_transform fmr(F_4_3) ins(%j : tensor<6x6x1x1x2x5xf32>) outs(%o : tensor<2x4x4x5xf32>)
    -> tensor<2x4x4x5xf32>
  return
}
