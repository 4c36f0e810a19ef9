// RUN: mlir-opt %s | FileCheck %s
#target = #spirv.target_env<#spirv.vce<v1.3, [Shader], [SPV_KHR_8bit_storage]>, api=Vulkan, NVIDIA:DiscreteGPU:12,
  #spirv.resource_limits<subgroup_size = 64, max_compute_workgroup_size = [1, 2, 3]>>
module @outer attributes {gpu.container_module, spirv.target_env = #target} {
  gpu.module @kernels [#target] {
    gpu.func @main(%m: memref<4xf32> {spirv.interface_var_abi = #spirv.interface_var_abi<(1, 2)>} loc("a.py":1:2), %x: f32)
        workgroup(%w: memref<4xf32, 3> {llvm.align = 16}) private(%p: memref<4xf32, #gpu.address_space<private>>)
        kernel attributes {known_block_size = array<i32: 8, 2, 1>, spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [8, 2, 1]>} {
      %n = arith.constant 4 : i32 loc(#here)
      %0 = gpu.thread_id y upper_bound 2
      %1 = gpu.lane_id
      %2 = gpu.subgroup_size : index
      gpu.barrier
      %3 = gpu.all_reduce add %x uniform {} : (f32) -> f32
      %4 = gpu.all_reduce %n {
      ^bb0(%a: i32, %b: i32):
        %sum = arith.addi %a, %b : i32
        gpu.yield %sum : i32
      } : (i32) -> i32
      %5 = gpu.subgroup_reduce maxsi %n cluster(size = 4, stride = 2) : (i32) -> i32
      %6, %valid = gpu.shuffle xor %x, %n, %n : f32
      %7:2 = gpu.rotate %x, 1, 16 : f32
      %8 = gpu.subgroup_broadcast %x, specific_lane %n : f32
      gpu.printf "%d and %f\n", %n, %x : i32, f32
      gpu.return
    }
  }
  gpu.binary @compiled <#gpu.select_object<0>> [#gpu.object<#nvvm.target, "\03\02">]
  func.func @host(%x: f32, %n: index, %k: i32) {
    %0 = gpu.wait async
    %m, %1 = gpu.alloc async [%0] () : memref<4xf32>
    %2 = gpu.launch_func async [%1] @kernels::@main blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%m : memref<4xf32>, %x : f32)
    gpu.launch_func @kernels::@main clusters in (%k, %k, %k) blocks in (%k, %k, %k) threads in (%k, %k, %k) : i32 dynamic_shared_memory_size %k args(%m : memref<4xf32>, %x : f32)
    %3 = gpu.memcpy async [%1, %2] %m, %m : memref<4xf32>, memref<4xf32>
    gpu.wait [%3]
    %any = memref.cast %m : memref<4xf32> to memref<*xf32>
    gpu.host_register %any : memref<*xf32>
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) workgroup(%w: memref<4xf32, 3>) {
      %sum = arith.addi %ty, %gz : index
      %4 = gpu.warp_execute_on_lane_0(%tx)[32] args(%x : f32) -> (f32) {
      ^bb0(%y: f32):
        gpu.yield %y : f32
      }
      gpu.terminator
    }
    gpu.dealloc %m : memref<4xf32>
    return
  }
}
#here = loc(fused["a.py":3:4, callsite("f" at unknown)])
