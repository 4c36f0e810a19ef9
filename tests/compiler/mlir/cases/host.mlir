// Host code may hold operations, types and attributes of any dialect.
module attributes {gpu.container_module, dlti.dl_spec = #dlti.dl_spec<index = 64>} {
  llvm.mlir.global internal constant @text("a } b\0A")
  llvm.func @puts(!llvm.ptr) -> i32
  gpu.module @kernels {
    gpu.func @main(%m: memref<4xf32>) kernel attributes {known_block_size = array<i32: 4, 1, 1>} {
      %i = gpu.global_id x
      %two = arith.constant 2.0 : f32
      memref.store %two, %m[%i] : memref<4xf32>
      gpu.return
    }
  }
  func.func private @printMemrefF32(memref<*xf32>) attributes {llvm.emit_c_interface}
  func.func @host(%t: tensor<4xf32>, %s: vector<[4]xf32>) -> tensor<4xf32> {
    %one = arith.constant 1 : index
    %wide = arith.constant 8589934592 : index
    %zero = arith.constant 0.0 : f32
    %tiny = arith.constant 1.0 : f8E4M3FN
    %pairs = arith.constant dense<(1.0, 2.0)> : tensor<2xcomplex<f32>>
    %blob = arith.constant dense_resource<__elided__> : tensor<2xf32>
    %m = memref.alloc() : memref<4xf32>
    linalg.fill ins(%zero : f32)
                outs(%m : memref<4xf32>)
    %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        outs(%t : tensor<4xf32>) {
    ^bb0(%x: f32):  // a comment with a }
      linalg.yield %x : f32
    } -> tensor<4xf32>
    %p = llvm.mlir.addressof @text : !llvm.ptr
    %n = llvm.call @puts(%p) : (!llvm.ptr) -> i32
    %twice = arith.addi %n, %n : i32
    %sum = arith.addf %s, %s : vector<[4]xf32>
    %part = vector.scalable.extract %s[0] : vector<4xf32> from vector<[4]xf32>
    %whole = vector.scalable.insert %part, %s[0] : vector<4xf32> into vector<[4]xf32>
    %e = "tensor.extract"(%r, %one) : (tensor<4xf32>, index) -> f32
    gpu.launch_func @kernels::@main blocks in (%one, %one, %one) threads in (%one, %one, %one) args(%m : memref<4xf32>)
    %any = memref.cast %m : memref<4xf32> to memref<*xf32>
    call @printMemrefF32(%any) : (memref<*xf32>) -> ()
    return %r : tensor<4xf32>
  }
}
