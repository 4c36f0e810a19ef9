import pytest

import spvbin
from tests.builder.shaders import buffer, capabilities, compute, extensions, image, refused
from tests.support import assert_valid, tool


def u(b, width):
    return b.int_type(width, signed=False)


def widen(b, width, storage_class):
    b.op.UConvert(b.load(buffer(b, u(b, width), storage_class, 4)), result_type=b.u32)


def atomic(b, opname, type):
    b.emit(opname, buffer(b, type), "Device", "Relaxed", 1)


USES = [
    (lambda b: b.constant(u(b, 8), 1), "Int8"),
    (lambda b: u(b, 16), "Int16"),
    (lambda b: b.variable(b.float_type(16), "Workgroup"), "Float16"),
    (lambda b: [u(b, 64), b.float_type(64)], "Int64 Float64"),
    (lambda b: widen(b, 8, "StorageBuffer"), "StorageBuffer8BitAccess"),
    (lambda b: widen(b, 8, "Uniform"), "UniformAndStorageBuffer8BitAccess"),
    (lambda b: widen(b, 8, "PushConstant"), "StoragePushConstant8"),
    (lambda b: widen(b, 16, "StorageBuffer"), "StorageBuffer16BitAccess"),
    (lambda b: widen(b, 16, "Uniform"), "UniformAndStorageBuffer16BitAccess"),
    (lambda b: widen(b, 16, "PushConstant"), "StoragePushConstant16"),
    (lambda b: -b.load(buffer(b, b.float_type(16))), "StorageBuffer16BitAccess Float16"),
    (lambda b: b.load(buffer(b, b.struct_type([u(b, 8)]))), "StorageBuffer8BitAccess Int8"),
    (lambda b: atomic(b, "OpAtomicIAdd", u(b, 64)), "Int64Atomics"),
    (lambda b: atomic(b, "OpAtomicFAddEXT", b.f32), "AtomicFloat32AddEXT"),
    (lambda b: atomic(b, "OpAtomicFMaxEXT", b.float_type(64)), "AtomicFloat64MinMaxEXT Float64"),
    (lambda b: atomic(b, "OpAtomicFAddEXT", b.float_type(16)), "AtomicFloat16AddEXT Float16 StorageBuffer16BitAccess"),
    (lambda b: image(b, "1D"), "Sampled1D"),
    (lambda b: image(b, "1D", sampled=2, format="R32f"), "Image1D"),
    (lambda b: image(b, "Buffer", sampled=2, format="R32f"), "ImageBuffer"),
    (lambda b: image(b, "Cube", arrayed=True), "SampledCubeArray"),
    (lambda b: image(b, sampled=2, format="Rg16f"), "StorageImageExtendedFormats"),
    (lambda b: image(b, sampled=2, multisampled=True, arrayed=True), "StorageImageMultisample ImageMSArray"),
    (lambda b: b.op.ImageQuerySize(image(b, sampled=2)), "ImageQuery"),
    (lambda b: b.op.ImageRead(image(b, sampled=2), (0, 0)), "StorageImageReadWithoutFormat"),
    (lambda b: b.op.ImageWrite(image(b, sampled=2), (0, 0), (1, 1, 1, 1)), "StorageImageWriteWithoutFormat"),
    (lambda b: b.built_in("SubgroupSize"), "GroupNonUniform"),
    (lambda b: b.built_in("SubgroupLtMask"), "GroupNonUniformBallot"),
    (lambda b: b.op.GroupNonUniformAny("Subgroup", True), "GroupNonUniformVote"),
    (lambda b: b.op.GroupNonUniformShuffleUp("Subgroup", 1.0, 1), "GroupNonUniformShuffleRelative"),
    (lambda b: b.op.GroupNonUniformFAdd("Subgroup", "Reduce", 1.0), "GroupNonUniformArithmetic"),
    (lambda b: b.op.GroupNonUniformFAdd("Subgroup", "ClusteredReduce", 1.0, 4), "GroupNonUniformClustered"),
    (
        lambda b: b.op.SDot(1, 2, "PackedVectorFormat4x8Bit", result_type=b.i32),
        "DotProduct DotProductInput4x8BitPacked",
    ),
    (lambda b: b.op.MemoryBarrier("QueueFamily", "AcquireRelease|UniformMemory"), "VulkanMemoryModel"),
    (lambda b: b.select(b.undef(b.boolean), buffer(b, b.f32), buffer(b, b.f32)), "VariablePointers"),
]


@pytest.mark.parametrize(("use", "needed"), USES)
def test_capabilities_follow_from_use(use, needed):
    assert capabilities(compute(use)) == set(needed.split())


@pytest.mark.parametrize(("use", "needed"), USES)
def test_a_bound_admits_exactly_what_it_lists(use, needed):
    compute(use, capabilities=["Shader", *needed.split()])
    with refused("which the target does not list"):
        compute(use, capabilities=["Shader"])


@pytest.mark.parametrize(
    ("options", "version", "needed"),
    [
        ({"target_env": "vulkan1.0"}, (1, 0), {"SPV_KHR_storage_buffer_storage_class", "SPV_KHR_16bit_storage"}),
        ({"target_env": "vulkan1.3"}, (1, 0), {"SPV_KHR_storage_buffer_storage_class", "SPV_KHR_16bit_storage"}),
        ({"extensions": []}, (1, 3), set()),
        ({"target_env": "vulkan1.2", "min_version": (1, 5)}, (1, 5), set()),
        ({"extensions": ["SPV_KHR_storage_buffer_storage_class"]}, (1, 3), set()),
    ],
)
def test_the_version_is_the_lowest_that_serves(options, version, needed):
    module = compute(lambda b: widen(b, 16, "StorageBuffer"), **options)
    assert (module.version, extensions(module)) == (version, needed)


@pytest.mark.parametrize(
    ("options", "use", "message"),
    [
        (
            {"target_env": "vulkan1.0"},
            lambda b: b.op.GroupNonUniformElect("Subgroup"),
            "1.3, but vulkan1.0 allows at most 1.0",
        ),
        ({"max_version": (1, 2)}, lambda b: b.built_in("SubgroupId"), "the capability GroupNonUniform"),
        ({"max_version": (1, 0), "extensions": []}, lambda b: buffer(b, b.f32), "SPV_KHR_storage_buffer_storage_class"),
        ({}, lambda b: b.vector_type(b.f32, 8), "Vector16, which vulkan1.1 does not have"),
        ({}, lambda b: b.op.Select(True, b.null(b.vector_type(b.f32, 2)), 1), "needs SPIR-V 1.4"),
        (
            {"target_env": "vulkan1.2"},
            lambda b: [b.struct_type([b.f32], BufferBlock=True), b.op.CopyLogical(1, result_type=b.u32)],
            "BufferBlock, which the module uses, allows at most 1.3",
        ),
        ({"target_env": "vulkan9"}, None, "no target environment 'vulkan9'"),
    ],
)
def test_exceeding_the_target_raises(options, use, message):
    with refused(message):
        compute(use, **options)


@pytest.mark.parametrize("computes", [False, True])
def test_a_narrow_value_keeps_its_name_only_where_that_is_valid(computes):
    def body(b):
        b.name(half := b.load(buffer(b, b.float_type(16))), "half")
        b.op.FConvert(-half if computes else half, result_type=b.f32)

    assert bool(compute(body).find("OpName", name="half")) == computes


def test_allows_counts_implied_capabilities_and_their_extensions():
    b = spvbin.Builder(capabilities=["Geometry", "Int64Atomics", "StorageBuffer8BitAccess"], extensions=[])
    assert all(map(b.allows, ["Shader", "Matrix", "Int64"]))
    assert not any(map(b.allows, ["Float64", "StorageBuffer8BitAccess"]))


def test_float_controls_come_with_their_extension():
    b = spvbin.Builder()
    with b.function("main") as main:
        pass
    b.entry_point("GLCompute", main, LocalSize=(1, 1, 1), SignedZeroInfNanPreserve=32)
    b.execution_mode(main, SignedZeroInfNanPreserve=64)
    assert_valid(module := b.build())
    assert extensions(module) == {"SPV_KHR_float_controls"}
    assert len(module.find("OpExecutionMode")) == 3


@pytest.mark.parametrize(("needs_1_4", "listed"), [(False, ["id"]), (True, ["id", "shared"])])
def test_an_interface_holds_what_callees_use_and_every_global_from_1_4(needs_1_4, listed):
    def body(b):
        b.name(b.built_in("LocalInvocationIndex"), "id")
        b.variable(b.u32, "Private", name="unused")
        with b.function("helper") as helper:
            b.store(b.variable(b.u32, "Workgroup", name="shared"), b.load(b.built_in("LocalInvocationIndex")))
        b.call(helper)
        if needs_1_4:
            b.op.Select(True, b.null(b.vector_type(b.f32, 2)), 1)

    module = compute(body, target_env="vulkan1.1spv1.4")
    assert [module.name(id) for id in module.find("OpEntryPoint")[0].interface] == listed


def test_an_opencl_kernel_gets_opencl_capabilities():
    b = spvbin.Builder(target_env="opencl1.2")
    with b.function("scale", [b.pointer_type(b.f32, "CrossWorkgroup")]) as scale:
        b.store(scale.parameters[0], b.extended("OpenCL.std").sqrt(b.load(scale.parameters[0])))
    b.entry_point("Kernel", scale)
    assert_valid(module := b.build(), "opencl1.2")
    assert capabilities(module) == {"Kernel", "Addresses"}


def test_a_library_imports_and_exports_functions():
    b = spvbin.Builder(target_env="spv1.0")
    with b.function("outer", returns=b.f32, LinkageAttributes=("outer", "Export")):
        b.return_(b.call(b.function("inner", [b.f32], returns=b.f32, LinkageAttributes=("inner", "Import")), 2))
    tool("spirv-val", "-", stdin=bytes(b.build()))


def stage(model, body, target_env="vulkan1.2", **modes):
    b = spvbin.Builder(target_env=target_env)
    with b.function("main") as main:
        body(b)
    b.entry_point(model, main, **modes)
    assert_valid(module := b.build(), target_env)
    return module


def payload(b):
    b.store(b.variable(b.f32, "IncomingRayPayloadKHR"), 0)


def hit(b):
    b.load(b.built_in("PrimitiveId", type=b.i32))
    b.load(b.built_in("LaunchIdKHR", type=b.vector_type(b.u32, 3)))
    b.load(b.variable(b.f32, "HitAttributeKHR"))


def ray_query(b):
    b.variable(b.declare_type("OpTypeAccelerationStructureKHR"), "UniformConstant", DescriptorSet=0, Binding=0)
    b.variable(b.declare_type("OpTypeRayQueryKHR"))


def mesh(b):
    b.built_in("DrawIndex")
    b.store(b.access_chain(b.variable(b.array_type(b.f32, 1), "Output", Location=0, PerPrimitiveEXT=True), 0), 0)


MESH = {"LocalSize": (1, 1, 1), "OutputVertices": 3, "OutputPrimitivesEXT": 1, "OutputTrianglesEXT": True}


@pytest.mark.parametrize(
    ("model", "body", "modes", "capability", "extension"),
    [
        ("MissKHR", payload, {}, "RayTracingKHR", "SPV_KHR_ray_tracing"),
        ("MissNV", payload, {}, "RayTracingNV", "SPV_NV_ray_tracing"),
        ("ClosestHitKHR", hit, {}, "RayTracingKHR", "SPV_KHR_ray_tracing"),
        ("GLCompute", ray_query, {"LocalSize": (1, 1, 1)}, "RayQueryKHR", "SPV_KHR_ray_query"),
        ("MeshEXT", mesh, MESH, "MeshShadingEXT", "SPV_EXT_mesh_shader"),
        ("MeshNV", mesh, MESH, "MeshShadingNV", "SPV_NV_mesh_shader"),
        (
            "Fragment",
            lambda b: b.variable(b.f32, "Input", Location=0, PerPrimitiveEXT=True),
            {"OriginUpperLeft": True},
            "MeshShadingEXT",
            "SPV_EXT_mesh_shader",
        ),
        (
            "Fragment",
            lambda b: b.built_in("FragSizeEXT", type=b.vector_type(b.i32, 2)),
            {"OriginUpperLeft": True},
            "FragmentDensityEXT",
            "SPV_EXT_fragment_invocation_density",
        ),
    ],
)
def test_one_capability_serves_all_that_have_a_choice(model, body, modes, capability, extension):
    module = stage(model, body, **modes)
    assert (capabilities(module), extensions(module) - {"SPV_KHR_shader_draw_parameters"}) == (
        {capability},
        {extension},
    )


def test_a_vendors_capability_does_not_stand_in_for_one_that_the_target_lacks():
    with refused("RayTracingKHR, and so SPIR-V 1.4, but vulkan1.1 allows at most 1.3"):
        stage("MissKHR", payload, "vulkan1.1")
    assert capabilities(stage("MissNV", payload, "vulkan1.1")) == {"RayTracingNV"}


@pytest.mark.parametrize(("convert", "width"), [("SConvert", 8), ("UConvert", 16), ("FConvert", 16)])
def test_narrow_numbers_that_are_only_moved_need_only_storage(convert, width):
    def body(b):
        narrow, wide = (b.float_type(width), b.f32) if convert == "FConvert" else (u(b, width), b.u32)
        pointer = buffer(b, b.vector_type(narrow, 2))
        total = b.op[convert](b.load(pointer), result_type=b.vector_type(wide, 2)) + 1
        b.decorate(total, NoContraction=convert == "FConvert")
        b.store(pointer, b.op[convert](total, result_type=b.vector_type(narrow, 2)))

    assert capabilities(compute(body)) == {f"StorageBuffer{width}BitAccess"}
