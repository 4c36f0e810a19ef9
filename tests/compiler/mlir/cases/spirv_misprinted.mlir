// mlir-opt drops the storage class of the first, and the decoration of the second.
spirv.module Logical GLSL450 {
  spirv.func @f(%p: !spirv.ptr<i32, StorageBuffer>, %n: i32, %uv: vector<2xf32>) "None" {
    spirv.INTEL.SubgroupBlockWrite "StorageBuffer" %p, %n : i32
    %loose = "spirv.CompositeExtract"(%uv) {indices = [1 : i32], relaxed_precision} : (vector<2xf32>) -> f32
    spirv.Return
  }
}
