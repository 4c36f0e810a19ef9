func.func @shapes(%a: tensor<4x?xf32>, %x: f32, %n: index, %sizes: tensor<3xi32>) -> tensor<4x?xf32> {
  %empty = tensor.empty(%n) : tensor<?x2xi8>
  %size = tensor.dim %a, %n : tensor<4x?xf32>
  %rank = tensor.rank %a : tensor<4x?xf32>
  %fixed = tensor.cast %a : tensor<4x?xf32> to tensor<4x6xf32>
  %bits = tensor.bitcast %fixed : tensor<4x6xf32> to tensor<4x6xui32>
  %one = tensor.extract %a[%n, %n] : tensor<4x?xf32>
  %changed = tensor.insert %one into %a[%n, %size] : tensor<4x?xf32>
  %row = tensor.extract_slice %a[1, %n] [1, %size] [1, 2] : tensor<4x?xf32> to tensor<?xf32>
  %put = tensor.insert_slice %row into %changed[3, 0] [1, %size] [1, 1] : tensor<?xf32> into tensor<4x?xf32>
  %wide = tensor.expand_shape %a [[0, 1], [2]] output_shape [2, 2, %size] : tensor<4x?xf32> into tensor<2x2x?xf32>
  %flat = tensor.collapse_shape %fixed [[0, 1]] : tensor<4x6xf32> into tensor<24xf32>
  %other = tensor.reshape %flat(%sizes) : (tensor<24xf32>, tensor<3xi32>) -> tensor<2x3x4xf32>
  %padded = tensor.pad %a nofold low[1, %n] high[2, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %x : f32
  } : tensor<4x?xf32> to tensor<7x?xf32>
  %joined = tensor.concat dim(0) %a, %padded : (tensor<4x?xf32>, tensor<7x?xf32>) -> tensor<11x?xf32>
  %counted = tensor.generate %n {
  ^bb0(%i: index):
    tensor.yield %i : index
  } : tensor<?xindex>
  %pair = tensor.from_elements %x, %one : tensor<2x1xf32>
  %same = tensor.splat %x[%n] : tensor<?x3xf32>
  return %put : tensor<4x?xf32>
}

func.func @coordinates(%a: tensor<4x4xf32>, %at: tensor<3x2xindex>) {
  %some = tensor.gather %a[%at] gather_dims([0, 1]) : (tensor<4x4xf32>, tensor<3x2xindex>) -> tensor<3xf32>
  %back = tensor.scatter %some into %a[%at] scatter_dims([0, 1]) unique
    : (tensor<3xf32>, tensor<4x4xf32>, tensor<3x2xindex>) -> tensor<4x4xf32>
  return
}

func.func @values(%a: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %table = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %less = arith.cmpf olt, %a, %table : tensor<4xf32>
  %least = arith.select %less, %a, %table : tensor<4xi1>, tensor<4xf32>
  %whole = arith.fptosi %least : tensor<4xf32> to tensor<4xi32>
  %last = scf.for %i = %n to %n step %n iter_args(%t = %a) -> (tensor<4xf32>) {
    %root = math.sqrt %t : tensor<4xf32>
    scf.yield %root : tensor<4xf32>
  }
  %all = scf.forall (%i) in (2) shared_outs(%out = %last) -> (tensor<4xf32>) {
    %half = tensor.extract_slice %a[%i] [2] [2] : tensor<4xf32> to tensor<2xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %half into %out[%i] [2] [2] : tensor<2xf32> into tensor<4xf32>
    }
  }
  return %all : tensor<4xf32>
}

func.func @buffers(%m: memref<?xf32>, %n: index, %owned: i1) {
  %t = bufferization.to_tensor %m restrict writable : memref<?xf32> to tensor<?xf32>
  %b = bufferization.to_buffer %t read_only : tensor<?xf32> to memref<?xf32, strided<[?], offset: ?>>
  %new = bufferization.alloc_tensor(%n) : tensor<?xf32>
  %copy = bufferization.alloc_tensor() copy(%t) : tensor<?xf32>
  %moved = bufferization.materialize_in_destination %t in %new : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  bufferization.materialize_in_destination %moved in writable %m : (tensor<?xf32>, memref<?xf32>) -> ()
  %clone = bufferization.clone %m : memref<?xf32> to memref<?xf32>
  %kept = bufferization.dealloc (%clone : memref<?xf32>) if (%owned) retain (%m : memref<?xf32>)
  bufferization.dealloc_tensor %copy : tensor<?xf32>
  return
}
