!shared = memref<4x6xf32, #gpu.address_space<workgroup>>
memref.global "private" constant @table : memref<2x2xf32> = dense<[[1.0, 2.0], [3.0, 4.0]]> {alignment = 16}
memref.global @scratch : memref<8xi32, 3> = uninitialized
memref.global "private" @outside : memref<i32>
func.func @memory(%m: memref<?x8xf32>, %k: memref<4xi32>, %i: index, %x: f32, %n: i32) {
  %0 = memref.alloc() : !shared
  %1 = memref.alloca(%i)[%i] {alignment = 8} : memref<?xf32, strided<[?]>>
  %2 = memref.load %m[%i, %i] {nontemporal = true} : memref<?x8xf32>
  memref.store %2, %0[%i, %i] : !shared
  %3 = memref.dim %m, %i : memref<?x8xf32>
  %4 = memref.get_global @table : memref<2x2xf32>
  %5 = memref.atomic_rmw maxs %n, %k[%i] : (i32, memref<4xi32>) -> i32
  %6 = memref.generic_atomic_rmw %m[%i, %i] : memref<?x8xf32> {
  ^bb0(%old: f32):
    %new = arith.addf %old, %x : f32
    memref.atomic_yield %new : f32
  }
  %7 = memref.alloca_scope -> f32 {
    memref.alloca_scope.return %x : f32
  }
  memref.copy %4, %4 : memref<2x2xf32> to memref<2x2xf32>
  memref.prefetch %k[%i], read, locality<3>, data : memref<4xi32>
  %8 = memref.assume_alignment %k, 16 : memref<4xi32>
  %9:2 = memref.distinct_objects %m, %k : memref<?x8xf32>, memref<4xi32>
  %10 = memref.rank %m : memref<?x8xf32>
  %11 = memref.realloc %k(%i) : memref<4xi32> to memref<?xi32>
  memref.dma_start %m[%i, %i], %0[%i, %i], %i, %k[%i] : memref<?x8xf32>, !shared, memref<4xi32>
  memref.dma_wait %k[%i], %i : memref<4xi32>
  memref.dealloc %0 : !shared
  return
}
func.func @views(%m: memref<4x6x8xf32>, %d: memref<?x8xf32>, %bytes: memref<64xi8>, %shape: memref<2xindex>, %i: index) {
  %0 = memref.subview %m[1, 2, 3] [2, 2, 2] [1, 2, 3] : memref<4x6x8xf32> to memref<2x2x2xf32, strided<[48, 16, 3], offset: 67>>
  %1 = memref.subview %m[%i, 0, 0] [1, %i, 1] [1, 1, %i] : memref<4x6x8xf32> to memref<?x1xf32, strided<[8, ?], offset: ?>>
  %2 = memref.subview %m[0, 0, 0] [1, 1, 8] [1, 1, 1] : memref<4x6x8xf32> to memref<8xf32>
  %3 = memref.cast %m : memref<4x6x8xf32> to memref<?x6x8xf32, strided<[?, 8, 1], offset: ?>>
  %4 = memref.reinterpret_cast %m to offset: [%i], sizes: [6, 4], strides: [1, 6] : memref<4x6x8xf32> to memref<6x4xf32, strided<[1, 6], offset: ?>>
  %5 = memref.collapse_shape %m [[0, 1], [2]] : memref<4x6x8xf32> into memref<24x8xf32>
  %6 = memref.collapse_shape %3 [[0], [1, 2]] : memref<?x6x8xf32, strided<[?, 8, 1], offset: ?>> into memref<?x48xf32, strided<[?, 1], offset: ?>>
  %7 = memref.expand_shape %d [[0, 1], [2]] output_shape [%i, 2, 8] : memref<?x8xf32> into memref<?x2x8xf32>
  %8 = memref.expand_shape %4 [[0, 1], [2]] output_shape [2, 3, 4] : memref<6x4xf32, strided<[1, 6], offset: ?>> into memref<2x3x4xf32, strided<[3, 1, 6], offset: ?>>
  %9 = memref.transpose %m (a, b, c) -> (c, a, b) : memref<4x6x8xf32> to memref<8x4x6xf32, strided<[1, 48, 8]>>
  %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %d : memref<?x8xf32> -> memref<f32>, index, index, index, index, index
  %10 = memref.view %bytes[%i][%i] : memref<64xi8> to memref<?x2xf32>
  %11 = memref.reshape %m(%shape) : (memref<4x6x8xf32>, memref<2xindex>) -> memref<?x?xf32>
  %12 = memref.memory_space_cast %d : memref<?x8xf32> to memref<?x8xf32, 1>
  return
}
