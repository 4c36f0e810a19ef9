import re

import numpy as np
import pytest

import spvbin
from spvbin.compiler.dialect import to_mlir
from tests.compiler.dialect.reference import module_text, three_meanings
from tests.support import FIXTURES, assert_valid, need_current_spirv_tools, tool

TEXTS = sorted((FIXTURES / "dialect").glob("*.mlir"))


@pytest.mark.parametrize("path", TEXTS, ids=lambda path: path.stem)
def test_a_module_means_what_it_does_to_mlir_translate(path):
    theirs, built, printed = three_meanings(path.read_text())
    assert built == theirs
    assert printed == theirs


@pytest.mark.parametrize("path", TEXTS, ids=lambda path: path.stem)
def test_a_module_is_valid_with_its_requirements_written_or_derived(path):
    need_current_spirv_tools()
    for text in (path.read_text(), re.sub(r"requires #spirv.vce<.*>", "", path.read_text())):
        tool("spirv-val", "-", stdin=bytes(spvbin.compile(text)))


def compile_body(body, header="Logical GLSL450", **options):
    return spvbin.compile(module_text(body, header), **options)


def requirements(module):
    capabilities = [one.capability.name for one in module.find("OpCapability")]
    return module.version, capabilities, [one.name for one in module.find("OpExtension")]


BUFFER = "spirv.GlobalVariable @buffer bind(0, 0) : !spirv.ptr<!spirv.struct<(f64 [0])>, StorageBuffer>"


def test_a_requires_clause_is_kept_as_written():
    header = "Logical GLSL450 requires #spirv.vce<v1.4, [Matrix, Int8, Shader], [SPV_KHR_8bit_storage]>"
    assert requirements(compile_body(BUFFER, header)) == (
        (1, 4),
        ["Matrix", "Int8", "Shader"],
        ["SPV_KHR_8bit_storage"],
    )
    with pytest.raises(spvbin.SourceError, match=r"requires SPIR-V 1\.4, which vulkan1\.1 does not have"):
        compile_body(BUFFER, header, target_env="vulkan1.1")


def test_requirements_are_derived_without_one_and_a_target_env_bounds_them():
    derived = (1, 0), ["Shader", "Float64", "Linkage"], ["SPV_KHR_storage_buffer_storage_class"]
    assert requirements(compile_body(BUFFER)) == derived
    bound = "#spirv.target_env<#spirv.vce<v1.3, [Shader, Bfloat16ConversionINTEL], []>, #spirv.resource_limits<>>"
    with pytest.raises(spvbin.SourceError, match=r":2:1: error: .* Float64"):
        compile_body(BUFFER, f"Logical GLSL450 attributes {{spirv.target_env = {bound}}}")
    with pytest.raises(spvbin.SourceError, match="Float64"):
        spvbin.compile(
            f"module attributes {{spirv.target_env = {bound}}} {{ {module_text(BUFFER, 'Logical GLSL450')} }}"
        )
    assert requirements(compile_body("", f"Logical GLSL450 attributes {{spirv.target_env = {bound}}}"))[1] == [
        "Shader",
        "Linkage",
    ]


def test_a_nested_module_builds_as_a_bare_one_does():
    text = TEXTS[0].read_text()
    assert bytes(spvbin.compile(tool("mlir-opt", stdin=text).stdout.decode())) == bytes(spvbin.compile(text))


GPU_KERNEL = """
module attributes {gpu.container_module, spirv.target_env = #spirv.target_env<#spirv.vce<v1.3, [Shader], [SPV_KHR_storage_buffer_storage_class]>, #spirv.resource_limits<>>} {
  gpu.module @kernels {
    gpu.func @sums(%a: memref<8xf32>, %n: index) kernel attributes {spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [1, 1, 1]>} {
      %c1 = arith.constant 1 : index
      scf.for %i = %c1 to %n step %c1 {
        %before = arith.subi %i, %c1 : index
        %x = memref.load %a[%before] : memref<8xf32>
        %y = memref.load %a[%i] : memref<8xf32>
        %sum = arith.addf %x, %y : f32
        memref.store %sum, %a[%i] : memref<8xf32>
      }
      gpu.return
    }
  }
}
"""  # noqa: E501


def converted(text, *passes):
    pipeline = ["gpu.module(map-memref-spirv-storage-class)", "convert-gpu-to-spirv"]
    pipeline += [f"spirv.module(spirv-{name})" for name in passes]
    return tool("mlir-opt", f"--pass-pipeline=builtin.module({','.join(pipeline)})", stdin=text).stdout.decode()


PASSES = [(), ("lower-abi-attrs",), ("update-vce",), ("lower-abi-attrs", "update-vce")]


@pytest.mark.parametrize("passes", PASSES, ids="+".join)
def test_what_mlir_opt_leaves_of_a_kernel_builds_and_runs(device, passes):
    assert_valid(module := spvbin.compile(converted(GPU_KERNEL, *passes)))
    numbers = np.arange(8, dtype=np.float32)
    device.run(module, bindings={(0, 0): numbers, (0, 1): np.uint32([6])}, groups=1)
    np.testing.assert_array_equal(numbers, [*np.cumsum(np.arange(6)), 6, 7])


@pytest.mark.parametrize("passes", PASSES, ids="+".join)
def test_the_modules_of_several_gpu_modules_are_joined(device, passes):
    start, end = GPU_KERNEL.index("  gpu.module"), GPU_KERNEL.rindex("}")
    products = GPU_KERNEL[start:end].replace("@kernels", "@products").replace("addf", "mulf")
    assert_valid(module := spvbin.compile(converted(GPU_KERNEL[:end] + products + "}", *passes)))
    assert [entry.name for entry in module.find("OpEntryPoint")] == ["kernels", "products"]
    numbers = np.arange(1, 9, dtype=np.float32)
    device.run(module, entry="products", bindings={(0, 0): numbers, (0, 1): np.uint32([8])}, groups=1)
    np.testing.assert_array_equal(numbers, np.cumprod(np.arange(1, 9)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("spirv.module Logical GLSL450 {}\nspirv.module Logical GLSL450 {}", ":2:1: .* second spirv.module"),
        ("spirv.module @a Logical GLSL450 {}\nspirv.module @b Logical Vulkan {}", ":2:1: .* to join @a"),
        ("func.func @f(%x: f32) {\n%0 = spirv.FNegate %x : f32\nreturn }", ":2:6: .* only inside a spirv.module"),
    ],
)
def test_a_file_that_is_not_one_binary_is_refused(text, message):
    with pytest.raises(spvbin.SourceError, match=message):
        spvbin.compile(text)


def test_a_branch_can_hand_one_block_two_different_values():
    body = """spirv.func @pick(%c: i1, %a: i32, %b: i32) -> i32 "None" {
        %0 = spirv.mlir.selection -> i32 {
            spirv.BranchConditional %c, ^merge(%a : i32), ^merge(%b : i32)
        ^merge(%picked: i32):
            spirv.mlir.merge %picked : i32
        }
        spirv.ReturnValue %0 : i32
    }"""
    assert_valid(module := compile_body(body), "spv1.0")
    (phi,), (branch,) = module.find("OpPhi"), module.find("OpBranchConditional")
    _, a, b = (parameter.result for parameter in module.find("OpFunctionParameter"))
    assert dict(phi.incoming).keys() == {a, b} and dict(phi.incoming)[b] == branch.false_label


def test_a_mask_of_none_survives_both_ways():
    line = '%0 = spirv.Load "Function" %p ["None"] : f32'
    theirs, built, printed = three_meanings(module_text(in_function("%p: !spirv.ptr<f32, Function>", line)))
    assert theirs == built == printed and '["None"]' in theirs


def test_array_strides_survive_both_ways():
    type = "!spirv.array<4 x !spirv.array<4 x f32, stride=4>, stride=128>"
    module = compile_body(f"spirv.GlobalVariable @grid : !spirv.ptr<{type}, Private>")
    assert [module.decoration(one.result, "ArrayStride").array_stride for one in module.find("OpTypeArray")] == [4, 128]
    assert type in to_mlir(module)


def test_older_type_spellings_build_and_print_as_todays():
    module = compile_body("spirv.GlobalVariable @v : !spv.ptr<!spv.struct<!spv.array<4xf32 [4]> [0]>, Private>")
    assert "!spirv.ptr<!spirv.struct<(!spirv.array<4 x f32, stride=4> [0])>, Private>" in to_mlir(module)


def test_structs_that_point_to_each_other_survive_both_ways():
    link = "!spirv.ptr<!spirv.struct<{}>, PhysicalStorageBuffer>"
    second = link.format(f"B, ({link.format('A')} [0], {link.format('B')} [8]), Block")
    first = f"!spirv.struct<A, ({second} [0]), Block>"
    module = compile_body(
        f"spirv.GlobalVariable @v : !spirv.ptr<{first}, PushConstant>", "PhysicalStorageBuffer64 GLSL450"
    )
    tool("spirv-val", "-", stdin=bytes(module))
    assert first in to_mlir(module)


def test_cache_controls_mean_what_they_do_to_mlir_translate():
    def controls(access, name):
        attributes = (
            f"#spirv.cache_control_{access}_intel<cache_level = {n}, {access}_cache_control = {name}>" for n in (0, 1)
        )
        return f"{{cache_control_{access}_intel = [{', '.join(attributes)}]}}"

    body = f"""spirv.func @f() "None" {{
        %0 = spirv.Variable {controls("load", "Uncached")} : !spirv.ptr<f32, Function>
        %1 = spirv.Variable {controls("store", "WriteBack")} : !spirv.ptr<f32, Function>
        spirv.Return
    }}"""
    theirs, built, printed = three_meanings(module_text(body))
    assert theirs == built == printed


def in_function(parameters, line):
    return f'spirv.func @f({parameters}) "None" {{\n{line}\nspirv.Return\n}}'


def size_query(traits, result):
    image = f"!spirv.image<f32, {traits}, Unknown>"
    return in_function(f"%i: {image}", f"%0 = spirv.ImageQuerySize %i : {image} -> {result}")


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        (
            size_query("Dim2D, NoDepth, Arrayed, SingleSampled, NoSampler", "vector<2xi32>"),
            3,
            "3 components, but has 2",
        ),
        (size_query("Dim2D, NoDepth, NonArrayed, SingleSampled, NeedSampler", "vector<2xi32>"), 3, "Sampled 0 or 2"),
        (size_query("SubpassData, NoDepth, NonArrayed, SingleSampled, NoSampler", "i32"), 3, "Dim must be"),
        ("spirv.GlobalVariable @v : !spirv.ptr<!spirv.array<4 x f32, stride=0>, Private>", 2, "greater than zero"),
        ("spirv.GlobalVariable @v : !spirv.ptr<!spirv.struct<(f32 [-4])>, Private>", 2, "negative"),
        ("spirv.GlobalVariable @v {flatt} : !spirv.ptr<f32, Input>", 2, "did you mean flat"),
        ("spirv.GlobalVariable @v {index} : !spirv.ptr<f32, Input>", 2, "needs its operand"),
        ("spirv.GlobalVariable @v initializer(@v) : !spirv.ptr<f32, Private>", 2, "in terms of itself"),
        ("spirv.GlobalVariable @v : !spirv.ptr<!spirv.struct<S, (!spirv.struct<S>)>, Private>", 2, "itself"),
        ('spirv.func @f() "None"', 2, "needs linkage_attributes"),
        (in_function("%t: !spirv.arm.tensor<4xi32>", ""), 2, "arm.tensor"),
    ],
)
def test_what_cannot_be_built_is_an_error_at_its_line(body, line, message):
    with pytest.raises(spvbin.SourceError, match=message) as raised:
        compile_body(body)
    assert raised.value.location.line == line
