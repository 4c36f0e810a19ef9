// One case for each operation that the other files lack, as mlir-opt prints it.
module {
  gpu.module @kernels { gpu.func @makes_the_rest_host_code() kernel { gpu.return } }
  func.func @arith_andi(%a0: i1, %a1: i1) { %0 = arith.andi %a0, %a1 : i1 return }
  func.func @arith_ceildivsi(%a0: i1, %a1: i1) { %0 = arith.ceildivsi %a0, %a1 : i1 return }
  func.func @arith_ceildivui(%a0: i1, %a1: i1) { %0 = arith.ceildivui %a0, %a1 : i1 return }
  func.func @arith_divf(%a0: f32, %a1: f32) { %0 = arith.divf %a0, %a1 : f32 return }
  func.func @arith_divui(%a0: i1, %a1: i1) { %0 = arith.divui %a0, %a1 : i1 return }
  func.func @arith_extui(%a0: i1) { %0 = arith.extui %a0 : i1 to i32 return }
  func.func @arith_floordivsi(%a0: i1, %a1: i1) { %0 = arith.floordivsi %a0, %a1 : i1 return }
  func.func @arith_fptosi(%a0: f32) { %0 = arith.fptosi %a0 : f32 to i1 return }
  func.func @arith_fptoui(%a0: f32) { %0 = arith.fptoui %a0 : f32 to i1 return }
  func.func @arith_index_castui(%a0: i1) { %0 = arith.index_castui %a0 : i1 to index return }
  func.func @arith_maximumf(%a0: f32, %a1: f32) { %0 = arith.maximumf %a0, %a1 : f32 return }
  func.func @arith_maxnumf(%a0: f32, %a1: f32) { %0 = arith.maxnumf %a0, %a1 : f32 return }
  func.func @arith_maxsi(%a0: i1, %a1: i1) { %0 = arith.maxsi %a0, %a1 : i1 return }
  func.func @arith_maxui(%a0: i1, %a1: i1) { %0 = arith.maxui %a0, %a1 : i1 return }
  func.func @arith_minimumf(%a0: f32, %a1: f32) { %0 = arith.minimumf %a0, %a1 : f32 return }
  func.func @arith_minnumf(%a0: f32, %a1: f32) { %0 = arith.minnumf %a0, %a1 : f32 return }
  func.func @arith_minsi(%a0: i1, %a1: i1) { %0 = arith.minsi %a0, %a1 : i1 return }
  func.func @arith_minui(%a0: i1, %a1: i1) { %0 = arith.minui %a0, %a1 : i1 return }
  func.func @arith_mului_extended(%a0: i1, %a1: i1) { %low, %high = arith.mului_extended %a0, %a1 : i1 return }
  func.func @arith_negf(%a0: f32) { %0 = arith.negf %a0 : f32 return }
  func.func @arith_ori(%a0: i1, %a1: i1) { %0 = arith.ori %a0, %a1 : i1 return }
  func.func @arith_remf(%a0: f32, %a1: f32) { %0 = arith.remf %a0, %a1 : f32 return }
  func.func @arith_remsi(%a0: i1, %a1: i1) { %0 = arith.remsi %a0, %a1 : i1 return }
  func.func @arith_remui(%a0: i1, %a1: i1) { %0 = arith.remui %a0, %a1 : i1 return }
  func.func @arith_scaling_extf(%a0: f16, %a1: f32) { %0 = arith.scaling_extf %a0, %a1 : f16, f32 to f32 return }
  func.func @arith_scaling_truncf(%a0: f32, %a1: f16) { %0 = arith.scaling_truncf %a0, %a1 : f32, f16 to f16 return }
  func.func @arith_shli(%a0: i1, %a1: i1) { %0 = arith.shli %a0, %a1 : i1 return }
  func.func @arith_shrsi(%a0: i1, %a1: i1) { %0 = arith.shrsi %a0, %a1 : i1 return }
  func.func @arith_shrui(%a0: i1, %a1: i1) { %0 = arith.shrui %a0, %a1 : i1 return }
  func.func @arith_subf(%a0: f32, %a1: f32) { %0 = arith.subf %a0, %a1 : f32 return }
  func.func @arith_subi(%a0: i1, %a1: i1) { %0 = arith.subi %a0, %a1 : i1 return }
  func.func @arith_uitofp(%a0: i1) { %0 = arith.uitofp %a0 : i1 to f32 return }
  func.func @arith_xori(%a0: i1, %a1: i1) { %0 = arith.xori %a0, %a1 : i1 return }
  func.func @gpu_block_dim() { %block_dim_x = gpu.block_dim  x return }
  func.func @gpu_block_id() { %block_id_x = gpu.block_id  x return }
  func.func @gpu_cluster_block_id() { %cluster_block_id_x = gpu.cluster_block_id  x return }
  func.func @gpu_cluster_dim() { %cluster_dim_x = gpu.cluster_dim  x return }
  func.func @gpu_cluster_dim_blocks() { %cluster_dim_blocks_x = gpu.cluster_dim_blocks  x return }
  func.func @gpu_cluster_id() { %cluster_id_x = gpu.cluster_id  x return }
  func.func @gpu_create_2to4_spmat(%a0: index, %a1: index, %a2: memref<4xf32>) { %spMat = gpu.create_2to4_spmat { PRUNE_AND_CHECK} %a0, %a1, %a2 : memref<4xf32> return }
  func.func @gpu_create_bsr(%a0: index, %a1: index, %a2: index, %a3: index, %a4: index, %a5: memref<4xf32>, %a6: memref<4x4xf16>, %a7: memref<4xf32>) { %spmat = gpu.create_bsr  %a0, %a1, %a2, %a3, %a4, %a5, %a6, %a7 : memref<4xf32>, memref<4x4xf16>, memref<4xf32> return }
  func.func @gpu_create_coo(%a0: index, %a1: index, %a2: index, %a3: memref<4xf32>, %a4: memref<4xf32>, %a5: memref<4x4xf16>) { %spmat = gpu.create_coo  %a0, %a1, %a2, %a3, %a4, %a5 : memref<4xf32>, memref<4xf32>, memref<4x4xf16> return }
  func.func @gpu_create_coo_aos(%a0: index, %a1: index, %a2: index, %a3: memref<4xf32>, %a4: memref<4xf32>) { %spmat = gpu.create_coo_aos  %a0, %a1, %a2, %a3, %a4 : memref<4xf32>, memref<4xf32> return }
  func.func @gpu_create_csc(%a0: index, %a1: index, %a2: index, %a3: memref<4x4xf16>, %a4: memref<4xf32>, %a5: memref<4xf32>) { %spmat = gpu.create_csc  %a0, %a1, %a2, %a3, %a4, %a5 : memref<4x4xf16>, memref<4xf32>, memref<4xf32> return }
  func.func @gpu_create_csr(%a0: index, %a1: index, %a2: index, %a3: memref<4xf32>, %a4: memref<4xf32>, %a5: memref<4xf32>) { %spmat = gpu.create_csr  %a0, %a1, %a2, %a3, %a4, %a5 : memref<4xf32>, memref<4xf32>, memref<4xf32> return }
  func.func @gpu_create_dn_tensor(%a0: memref<4xf32>, %a1: index) { %dnTensor = gpu.create_dn_tensor  %a0, %a1 : index into memref<4xf32> return }
  func.func @gpu_destroy_dn_tensor(%a0: !gpu.sparse.dntensor_handle) { gpu.destroy_dn_tensor  %a0 return }
  func.func @gpu_destroy_sp_mat(%a0: !gpu.sparse.spmat_handle) { gpu.destroy_sp_mat  %a0 return }
  func.func @gpu_dynamic_shared_memory() { %0 = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>> return }
  func.func @gpu_grid_dim() { %grid_dim_x = gpu.grid_dim  x return }
  func.func @gpu_host_unregister(%a0: memref<*xf32>) { gpu.host_unregister %a0 : memref<*xf32> return }
  func.func @gpu_memset(%a0: memref<4xf32>, %a1: f32) { gpu.memset  %a0, %a1 : memref<4xf32>, f32 return }
  func.func @gpu_num_subgroups() { %0 = gpu.num_subgroups : index return }
  func.func @gpu_sddmm(%a0: !gpu.sparse.dntensor_handle, %a1: !gpu.sparse.dntensor_handle, %a2: !gpu.sparse.spmat_handle, %a3: memref<4xf32>) { gpu.sddmm  %a0, %a1, %a2, %a3 : memref<4xf32> into f32 return }
  func.func @gpu_sddmm_buffer_size(%a0: !gpu.sparse.dntensor_handle, %a1: !gpu.sparse.dntensor_handle, %a2: !gpu.sparse.spmat_handle) { %bufferSz = gpu.sddmm_buffer_size  %a0, %a1, %a2 into f32 return }
  func.func @gpu_set_csr_pointers(%a0: !gpu.sparse.spmat_handle, %a1: memref<4xf32>, %a2: memref<4xf32>, %a3: memref<4xf32>) { gpu.set_csr_pointers  %a0, %a1, %a2, %a3 : memref<4xf32>, memref<4xf32>, memref<4xf32> return }
  func.func @gpu_set_default_device(%a0: i32) { gpu.set_default_device %a0 return }
  func.func @gpu_spgemm_copy(%a0: !gpu.sparse.spgemmop_handle, %a1: !gpu.sparse.spmat_handle, %a2: !gpu.sparse.spmat_handle, %a3: !gpu.sparse.spmat_handle) { gpu.spgemm_copy  %a1, %a2, %a3, %a0 : f32 return }
  func.func @gpu_spgemm_create_descr() { %desc = gpu.spgemm_create_descr  return }
  func.func @gpu_spgemm_destroy_descr(%a0: !gpu.sparse.spgemmop_handle) { gpu.spgemm_destroy_descr  %a0 return }
  func.func @gpu_spgemm_work_estimation_or_compute(%a0: !gpu.sparse.spgemmop_handle, %a1: !gpu.sparse.spmat_handle, %a2: !gpu.sparse.spmat_handle, %a3: !gpu.sparse.spmat_handle, %a4: index, %a5: memref<4xf32>) { %bufferSzNew = gpu.spgemm_work_estimation_or_compute { COMPUTE} %a1, %a2, %a3, %a0, %a4, %a5 : f32 into memref<4xf32> return }
  func.func @gpu_spmat_get_size(%a0: !gpu.sparse.spmat_handle) { %rows, %cols, %nnz = gpu.spmat_get_size  %a0 return }
  func.func @gpu_spmm(%a0: !gpu.sparse.spmat_handle, %a1: !gpu.sparse.dntensor_handle, %a2: !gpu.sparse.dntensor_handle, %a3: memref<4xf32>) { gpu.spmm  %a0, %a1, %a2, %a3 : memref<4xf32> into f32 return }
  func.func @gpu_spmm_buffer_size(%a0: !gpu.sparse.spmat_handle, %a1: !gpu.sparse.dntensor_handle, %a2: !gpu.sparse.dntensor_handle) {
    %0 = gpu.spmm_buffer_size %a0, %a1, %a2 : index into f32
    return
  }
  func.func @gpu_spmv(%a0: !gpu.sparse.spmat_handle, %a1: !gpu.sparse.dntensor_handle, %a2: !gpu.sparse.dntensor_handle, %a3: memref<4xf32>) { gpu.spmv  %a0, %a1, %a2, %a3 : memref<4xf32> into f32 return }
  func.func @gpu_spmv_buffer_size(%a0: !gpu.sparse.spmat_handle, %a1: !gpu.sparse.dntensor_handle, %a2: !gpu.sparse.dntensor_handle) { %bufferSz = gpu.spmv_buffer_size  %a0, %a1, %a2 into f32 return }
  func.func @gpu_subgroup_id() { %0 = gpu.subgroup_id : index return }
  func.func @gpu_subgroup_mma_compute(%a0: !gpu.mma_matrix<16x16xf16, "AOp">, %a1: !gpu.mma_matrix<16x16xf16, "BOp">, %a2: !gpu.mma_matrix<16x16xf16, "COp">) { %0 = gpu.subgroup_mma_compute %a0, %a1, %a2 : !gpu.mma_matrix<16x16xf16, "AOp">, !gpu.mma_matrix<16x16xf16, "BOp"> -> !gpu.mma_matrix<16x16xf16, "COp"> return }
  func.func @gpu_subgroup_mma_constant_matrix(%a0: f16) { %0 = gpu.subgroup_mma_constant_matrix %a0 : !gpu.mma_matrix<16x16xf16, "AOp"> return }
  func.func @gpu_subgroup_mma_elementwise() { %0 = gpu.subgroup_mma_elementwise  addf  : () -> !gpu.mma_matrix<16x16xf16, "BOp"> return }
  func.func @gpu_subgroup_mma_extract_thread_local(%a0: !gpu.mma_matrix<16x16xf16, "AOp">) { %0 = gpu.subgroup_mma_extract_thread_local %a0[] : !gpu.mma_matrix<16x16xf16, "AOp"> -> f16 return }
  func.func @gpu_subgroup_mma_insert_thread_local(%a0: f16, %a1: !gpu.mma_matrix<16x16xf16, "AOp">) { %0 = gpu.subgroup_mma_insert_thread_local %a0, %a1[] : f16, !gpu.mma_matrix<16x16xf16, "AOp"> -> !gpu.mma_matrix<16x16xf16, "BOp"> return }
  func.func @gpu_subgroup_mma_load_matrix(%a0: memref<4xf32>) { %0 = gpu.subgroup_mma_load_matrix %a0[] {leadDimension = 16 : index} : memref<4xf32> -> !gpu.mma_matrix<16x16xf16, "AOp"> return }
  func.func @gpu_subgroup_mma_store_matrix(%a0: !gpu.mma_matrix<16x16xf16, "COp">, %a1: memref<4xf32>) { gpu.subgroup_mma_store_matrix %a0, %a1[] {leadDimension = 16 : index} : !gpu.mma_matrix<16x16xf16, "COp">, memref<4xf32> return }
  func.func @index_add(%a0: index, %a1: index) { %0 = index.add %a0, %a1 return }
  func.func @index_and(%a0: index, %a1: index) { %0 = index.and %a0, %a1 return }
  func.func @index_castu(%a0: i1) { %0 = index.castu %a0 : i1 to index return }
  func.func @index_ceildivs(%a0: index, %a1: index) { %0 = index.ceildivs %a0, %a1 return }
  func.func @index_divs(%a0: index, %a1: index) { %0 = index.divs %a0, %a1 return }
  func.func @index_divu(%a0: index, %a1: index) { %0 = index.divu %a0, %a1 return }
  func.func @index_floordivs(%a0: index, %a1: index) { %0 = index.floordivs %a0, %a1 return }
  func.func @index_maxs(%a0: index, %a1: index) { %0 = index.maxs %a0, %a1 return }
  func.func @index_maxu(%a0: index, %a1: index) { %0 = index.maxu %a0, %a1 return }
  func.func @index_mins(%a0: index, %a1: index) { %0 = index.mins %a0, %a1 return }
  func.func @index_minu(%a0: index, %a1: index) { %0 = index.minu %a0, %a1 return }
  func.func @index_mul(%a0: index, %a1: index) { %0 = index.mul %a0, %a1 return }
  func.func @index_or(%a0: index, %a1: index) { %0 = index.or %a0, %a1 return }
  func.func @index_rems(%a0: index, %a1: index) { %0 = index.rems %a0, %a1 return }
  func.func @index_remu(%a0: index, %a1: index) { %0 = index.remu %a0, %a1 return }
  func.func @index_shl(%a0: index, %a1: index) { %0 = index.shl %a0, %a1 return }
  func.func @index_shrs(%a0: index, %a1: index) { %0 = index.shrs %a0, %a1 return }
  func.func @index_shru(%a0: index, %a1: index) { %0 = index.shru %a0, %a1 return }
  func.func @index_sub(%a0: index, %a1: index) { %0 = index.sub %a0, %a1 return }
  func.func @index_xor(%a0: index, %a1: index) { %0 = index.xor %a0, %a1 return }
  func.func @math_absf(%a0: f32) { %0 = math.absf %a0 : f32 return }
  func.func @math_absi(%a0: i1) { %0 = math.absi %a0 : i1 return }
  func.func @math_acos(%a0: f32) { %0 = math.acos %a0 : f32 return }
  func.func @math_acosh(%a0: f32) { %0 = math.acosh %a0 : f32 return }
  func.func @math_asin(%a0: f32) { %0 = math.asin %a0 : f32 return }
  func.func @math_asinh(%a0: f32) { %0 = math.asinh %a0 : f32 return }
  func.func @math_atan(%a0: f32) { %0 = math.atan %a0 : f32 return }
  func.func @math_atan2(%a0: f32, %a1: f32) { %0 = math.atan2 %a0, %a1 : f32 return }
  func.func @math_atanh(%a0: f32) { %0 = math.atanh %a0 : f32 return }
  func.func @math_cbrt(%a0: f32) { %0 = math.cbrt %a0 : f32 return }
  func.func @math_ceil(%a0: f32) { %0 = math.ceil %a0 : f32 return }
  func.func @math_copysign(%a0: f32, %a1: f32) { %0 = math.copysign %a0, %a1 : f32 return }
  func.func @math_cos(%a0: f32) { %0 = math.cos %a0 : f32 return }
  func.func @math_cosh(%a0: f32) { %0 = math.cosh %a0 : f32 return }
  func.func @math_ctlz(%a0: i1) { %0 = math.ctlz %a0 : i1 return }
  func.func @math_ctpop(%a0: i1) { %0 = math.ctpop %a0 : i1 return }
  func.func @math_cttz(%a0: i1) { %0 = math.cttz %a0 : i1 return }
  func.func @math_erf(%a0: f32) { %0 = math.erf %a0 : f32 return }
  func.func @math_erfc(%a0: f32) { %0 = math.erfc %a0 : f32 return }
  func.func @math_exp(%a0: f32) { %0 = math.exp %a0 : f32 return }
  func.func @math_exp2(%a0: f32) { %0 = math.exp2 %a0 : f32 return }
  func.func @math_expm1(%a0: f32) { %0 = math.expm1 %a0 : f32 return }
  func.func @math_floor(%a0: f32) { %0 = math.floor %a0 : f32 return }
  func.func @math_ipowi(%a0: i1, %a1: i1) { %0 = math.ipowi %a0, %a1 : i1 return }
  func.func @math_isfinite(%a0: f32) { %0 = math.isfinite %a0 : f32 return }
  func.func @math_isinf(%a0: f32) { %0 = math.isinf %a0 : f32 return }
  func.func @math_isnormal(%a0: f32) { %0 = math.isnormal %a0 : f32 return }
  func.func @math_log(%a0: f32) { %0 = math.log %a0 : f32 return }
  func.func @math_log10(%a0: f32) { %0 = math.log10 %a0 : f32 return }
  func.func @math_log1p(%a0: f32) { %0 = math.log1p %a0 : f32 return }
  func.func @math_log2(%a0: f32) { %0 = math.log2 %a0 : f32 return }
  func.func @math_powf(%a0: f32, %a1: f32) { %0 = math.powf %a0, %a1 : f32 return }
  func.func @math_round(%a0: f32) { %0 = math.round %a0 : f32 return }
  func.func @math_roundeven(%a0: f32) { %0 = math.roundeven %a0 : f32 return }
  func.func @math_rsqrt(%a0: f32) { %0 = math.rsqrt %a0 : f32 return }
  func.func @math_sin(%a0: f32) { %0 = math.sin %a0 : f32 return }
  func.func @math_sinh(%a0: f32) { %0 = math.sinh %a0 : f32 return }
  func.func @math_sqrt(%a0: f32) { %0 = math.sqrt %a0 : f32 return }
  func.func @math_tan(%a0: f32) { %0 = math.tan %a0 : f32 return }
  func.func @math_tanh(%a0: f32) { %0 = math.tanh %a0 : f32 return }
  func.func @math_trunc(%a0: f32) { %0 = math.trunc %a0 : f32 return }
  func.func @memref_extract_aligned_pointer_as_index(%a0: memref<*xf32>) { %intptr = memref.extract_aligned_pointer_as_index %a0 : memref<*xf32> -> index return }
  func.func @ub_unreachable() { ub.unreachable }
  func.func @vector_vscale() {
    %vscale = vector.vscale
    return
  }
}
