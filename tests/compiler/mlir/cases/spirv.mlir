// The spirv operations whose syntax is not declarative, and each kind of type.
!list = !spirv.struct<node, (i32 [0], !spirv.ptr<!spirv.struct<node>, PhysicalStorageBuffer> [8])>
!block = !spirv.struct<(!spirv.matrix<4 x vector<3xf32>> [0, ColMajor, MatrixStride=16], !spirv.rtarray<f32, stride=4> [64, NonWritable]), Block>
!image = !spirv.image<f32, Dim2D, NoDepth, NonArrayed, SingleSampled, NeedSampler, Unknown>
!tile = !spirv.coopmatrix<8x16xf16, Subgroup, MatrixA>
!pair = !spirv.struct<(i32, i32)>
spirv.module @shader Logical GLSL450 requires #spirv.vce<v1.3, [Shader, Linkage], [SPV_KHR_8bit_storage]> attributes {note} {
  spirv.SpecConstant @size spec_id(3) = 4 : i32
  spirv.SpecConstant @flag = true
  spirv.SpecConstantComposite @sizes (@size, @size) : vector<2xi32>
  spirv.EXT.SpecConstantCompositeReplicate @many (@size) : vector<4xi32>
  spirv.GlobalVariable @data bind(0, 1) {aliased} : !spirv.ptr<!block, StorageBuffer>
  spirv.GlobalVariable @id built_in("GlobalInvocationId") : !spirv.ptr<vector<3xi32>, Input>
  spirv.GlobalVariable @"odd name" initializer(@size) {location = 2 : i32} : !spirv.ptr<i32, Private>
  spirv.GlobalVariable @head {binding = 3 : i32} : !spirv.ptr<!list, Private>
  spirv.func @outside(i32) -> i32 "Pure|Const" attributes {
    linkage_attributes = #spirv.linkage_attributes<linkage_name = "outside", linkage_type = <Import>>}
  spirv.func @memory(%p: !spirv.ptr<i32, StorageBuffer>, %n: i32, %x: f32) "DontInline" {
    %zero = spirv.Constant 0 : i32
    %v = spirv.Variable init(%zero) : !spirv.ptr<i32, Function>
    %w = spirv.Variable {cache_control_load_intel = [#spirv.cache_control_load_intel<cache_level = 0, load_cache_control = Uncached>]} : !spirv.ptr<i32, Function>
    %y = spirv.FMul %x, %x {fp_fast_math_mode = #spirv.fastmath_mode<NotNaN|NSZ>} : f32
    %a = spirv.Load "StorageBuffer" %p ["Volatile|Aligned", 4] {relaxed_precision} : i32
    spirv.Store "Function" %v, %a ["Nontemporal"] : i32
    spirv.CopyMemory "Function" %v, "StorageBuffer" %p ["Aligned", 4], ["Volatile"] : i32
    spirv.CopyMemory "Function" %v, "StorageBuffer" %p : i32
    %old = spirv.AtomicIAdd <Device> <AcquireRelease|UniformMemory> %p, %n : !spirv.ptr<i32, StorageBuffer>
    spirv.ControlBarrier <Workgroup>, <Device>, <None>
    %data = spirv.mlir.addressof @data : !spirv.ptr<!block, StorageBuffer>
    %one = spirv.Constant 1 : i32
    %at = spirv.AccessChain %data[%one, %n] : !spirv.ptr<!block, StorageBuffer>, i32, i32 -> !spirv.ptr<f32, StorageBuffer>
    %next = spirv.PtrAccessChain %p[%n] : !spirv.ptr<i32, StorageBuffer>, i32 -> !spirv.ptr<i32, StorageBuffer>
    spirv.Return
  }
  spirv.func @values(%n: i32, %x: f32, %s: !spirv.sampled_image<!image>, %uv: vector<2xf32>) -> f32 "None" {
    %t = spirv.Constant true
    %big = spirv.Constant 4000000000 : ui32
    %brain = spirv.Constant 1.5 : bf16
    %lanes = spirv.Constant dense<[1, 2]> : vector<2xi32>
    %grid = spirv.Constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> : !spirv.array<2 x !spirv.array<2 x f32>>
    %list = spirv.Constant [dense<1> : vector<2xi32>, dense<2> : vector<2xi32>] : !spirv.array<2 x vector<2xi32>, stride=8>
    %flags = spirv.Constant [true, false] : !spirv.array<2 x i1>
    %tile = spirv.Constant dense<1.0> : !tile
    %same = spirv.EXT.ConstantCompositeReplicate [1 : i32] : vector<4xi32>
    %cell = spirv.CompositeExtract %grid[1 : i32, 0 : i32] : !spirv.array<2 x !spirv.array<2 x f32>>
    %put = spirv.CompositeInsert %n, %lanes[0 : i32] : i32 into vector<2xi32>
    %sum = spirv.IAddCarry %n, %n : !pair
    %clamped = spirv.GL.FClamp %x, %x, %cell : f32
    %size = spirv.mlir.referenceof @size : i32
    %twice = spirv.SpecConstantOperation wraps "spirv.IAdd"(%size, %size) : (i32, i32) -> i32
    %texel = spirv.ImageSampleExplicitLod %s, %uv ["Lod"], %x : !spirv.sampled_image<!image>, vector<2xf32>, f32 -> vector<4xf32>
    %called = spirv.FunctionCall @outside(%n) : (i32) -> i32
    %lane = spirv.Constant 0 : i32
    %shared = spirv.GroupNonUniformBroadcast <Subgroup> %x, %lane : f32, i32
    spirv.ReturnValue %x : f32
  ^never:
    spirv.Unreachable
  }
  spirv.func @control(%n: i32, %c: i1) "None" {
    %picked = spirv.mlir.selection control(Flatten) -> i32 {
      spirv.BranchConditional %c [1, 2], ^then, ^merge(%n : i32)
    ^then:
      spirv.Branch ^merge(%n : i32)
    ^merge(%m: i32):
      spirv.mlir.merge %m : i32
    }
    spirv.mlir.selection {
      spirv.Switch %n : i32, [default: ^merge, 1: ^one(%n : i32), -2: ^merge]
    ^one(%k: i32):
      spirv.Branch ^merge
    ^merge:
      spirv.mlir.merge
    }
    spirv.mlir.loop control(Unroll) {
      spirv.Branch ^header(%n : i32)
    ^header(%i: i32):
      spirv.BranchConditional %c, ^continue, ^merge
    ^continue:
      spirv.Branch ^header(%i : i32)
    ^merge:
      spirv.mlir.merge
    }
    spirv.Return
  }
  spirv.func @main() "None" {
    spirv.Return
  }
  spirv.EntryPoint "GLCompute" @main, @id
  spirv.ExecutionMode @main "LocalSize", 8, 4, 1
  spirv.ExecutionMode @main "ContractionOff"
}
