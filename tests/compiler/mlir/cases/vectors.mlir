#matmul = {
  indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}
func.func @shapes(%a: vector<2x4xf32>, %b: vector<4x3xf32>, %c: vector<2x3xf32>, %v: vector<4xf32>, %x: f32, %i: index) {
  %0 = vector.broadcast %v : vector<4xf32> to vector<2x4xf32>
  %1 = vector.broadcast %x : f32 to vector<f32>
  %2 = vector.extract %a[%i, 3] : f32 from vector<2x4xf32>
  %3 = vector.extract %1[] : f32 from vector<f32>
  %4 = vector.insert %v, %a[1] : vector<4xf32> into vector<2x4xf32>
  %5 = vector.extract_strided_slice %b {offsets = [1], sizes = [2], strides = [1]} : vector<4x3xf32> to vector<2x3xf32>
  %6 = vector.insert_strided_slice %c, %a {offsets = [0, 1], strides = [1, 1]} : vector<2x3xf32> into vector<2x4xf32>
  %7 = vector.shuffle %b, %c [5, 0, -1] : vector<4x3xf32>, vector<2x3xf32>
  %8 = vector.interleave %a, %a : vector<2x4xf32> -> vector<2x8xf32>
  %9:2 = vector.deinterleave %a : vector<2x4xf32> -> vector<2x2xf32>
  %10 = vector.shape_cast %a : vector<2x4xf32> to vector<8xf32>
  %11 = vector.transpose %a, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %12 = vector.bitcast %a : vector<2x4xf32> to vector<2x8xi16>
  %13:4 = vector.to_elements %v : vector<4xf32>
  %14 = vector.from_elements %13#3, %x : vector<2xf32>
  %15 = vector.step : vector<4xindex>
  %16 = vector.fma %v, %v, %v : vector<4xf32>
  %17 = vector.reduction <maxnumf>, %v, %x fastmath<reassoc> : vector<4xf32> into f32
  %18 = vector.multi_reduction <add>, %a, %v [0] : vector<2x4xf32> to vector<4xf32>
  %19:2 = vector.scan <mul>, %a, %v {inclusive = false, reduction_dim = 0} : vector<2x4xf32>, vector<4xf32>
  %20 = vector.outerproduct %14, %v, %a {kind = #vector.kind<minimumf>} : vector<2xf32>, vector<4xf32>
  %21 = vector.outerproduct %v, %x : vector<4xf32>, f32
  %22 = vector.contract #matmul %a, %b, %c : vector<2x4xf32>, vector<4x3xf32> into vector<2x3xf32>
  %23 = vector.constant_mask [1, 2, 3] : vector<2x3x4xi1>
  %24 = vector.mask %23 { vector.contract #matmul %a, %b, %c : vector<2x4xf32>, vector<4x3xf32> into vector<2x3xf32> } : vector<2x3x4xi1> -> vector<2x3xf32>
  vector.print %v : vector<4xf32> punctuation <comma>
  vector.print str "done"
  return
}
func.func @memory(%m: memref<?x8xf32>, %rows: memref<4xvector<4xf32>>, %whole: memref<2x4xf32>, %at: vector<4xi32>, %x: f32, %i: index) {
  %lanes = vector.create_mask %i : vector<4xi1>
  %mask = vector.create_mask %i, %i : vector<4x2xi1>
  %0 = vector.load %m[%i, %i] {alignment = 16} : memref<?x8xf32>, vector<4xf32>
  vector.store %0, %rows[%i] : memref<4xvector<4xf32>>, vector<4xf32>
  %1 = vector.maskedload %m[%i, %i], %lanes, %0 : memref<?x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %m[%i, %i], %lanes, %1 : memref<?x8xf32>, vector<4xi1>, vector<4xf32>
  %2 = vector.gather %m[%i, %i] [%at], %lanes, %0 : memref<?x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%i, %i] [%at], %lanes, %2 : memref<?x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  %3 = vector.expandload %m[%i, %i], %lanes, %0 : memref<?x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.compressstore %m[%i, %i], %lanes, %3 : memref<?x8xf32>, vector<4xi1>, vector<4xf32>
  %4 = vector.transfer_read %m[%i, %i], %x : memref<?x8xf32>, vector<4xf32>
  %5 = vector.transfer_read %m[%i, %i], %x, %mask {in_bounds = [true, false], permutation_map = affine_map<(d0, d1) -> (d1, d0)>} : memref<?x8xf32>, vector<2x4xf32>
  %6 = vector.transfer_read %m[%i, %i], %x {permutation_map = affine_map<(d0, d1) -> (0, d0)>} : memref<?x8xf32>, vector<3x4xf32>
  %7 = vector.transfer_read %rows[%i], %0 : memref<4xvector<4xf32>>, vector<2x4xf32>
  vector.transfer_write %4, %m[%i, %i], %lanes : vector<4xf32>, memref<?x8xf32>
  vector.mask %lanes { vector.transfer_write %4, %m[%i, %i] : vector<4xf32>, memref<?x8xf32> } : vector<4xi1>
  %8 = vector.type_cast %whole : memref<2x4xf32> to memref<vector<2x4xf32>>
  return
}
