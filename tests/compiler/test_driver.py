"""Which functions become entry points, and what the options and the target do to them."""

import numpy as np
import pytest

import spvbin
from tests.compiler.kernels import assert_refused, build, kernel, opnames

SIZE = "attributes {known_block_size = array<i32: 2, 1, 1>}"


def filler(name, number, attributes=SIZE):
    return f"""gpu.func @{name}(%out: memref<?xindex>) kernel {attributes} {{
      %i = gpu.global_id x
      %n = arith.constant {number} : index
      memref.store %n, %out[%i] : memref<?xindex>
      gpu.return
    }}"""


def launched(*block_sizes):
    launches = "\n".join(
        f"gpu.launch_func @m::@k blocks in (%c2, %c1, %c1) threads in ({size}, %c1, %c1) args(%out : memref<?xindex>)"
        for size in block_sizes
    )
    return f"""module attributes {{gpu.container_module}} {{
      gpu.module @m {{ {filler("k", 7, "")} }}
      func.func @main(%n: index) {{
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %c3 = index.constant 3
        %sum = arith.addi %c1, %c2 : index
        %out = gpu.alloc (%n) : memref<?xindex>
        {launches}
        gpu.dealloc %out : memref<?xindex>
        return
      }}
    }}"""


def entry_points(module):
    return [entry.name for entry in module.find("OpEntryPoint")]


def local_size(module):
    return tuple(module.find("OpExecutionMode", mode="LocalSize")[0].parameters)


def test_each_kernel_is_an_entry_point_and_twins_take_their_modules_names(device):
    module = build(f"gpu.module @a {{ {filler('k', 1)} {filler('other', 2)} }} gpu.module @b {{ {filler('k', 3)} }}")
    assert entry_points(module) == ["a", "other", "b"]
    for number, name in enumerate(entry_points(module), 1):
        out = np.zeros(2, np.int32)
        device.run(module, out, entry=name, groups=1)
        assert out.tolist() == [number, number]


def test_names_stay_apart_when_whole_modules_are_twins():
    both = f"{{ {filler('j', 1)} {filler('k', 2)} }}"
    assert entry_points(build(f"gpu.module @a {both} gpu.module @b {both}")) == ["a_j", "a_k", "b_j", "b_k"]


def test_only_public_functions_without_results_are_loop_kernels():
    text = """func.func @a() { return }
        func.func private @b() { return }
        func.func @c(%x: f32) -> f32 { return %x : f32 }"""
    assert entry_points(build(text)) == ["a"]


@pytest.mark.parametrize("size", ["%c3", "%sum"])
def test_a_constant_launch_gives_the_workgroup_size_and_the_grid(device, size):
    module, out = build(launched(size)), np.zeros(8, np.int32)
    device.run(module, out)
    assert local_size(module) == (3, 1, 1)
    assert out.tolist() == [7] * 6 + [0] * 2


def test_a_binding_on_a_scalar_is_ignored_with_a_warning():
    with pytest.warns(spvbin.SpvbinWarning, match="%n is a push constant"):
        build(kernel("%n: i32 {spirv.interface_var_abi = #spirv.interface_var_abi<(0, 0), StorageBuffer>}", ""))


@pytest.mark.parametrize(("option", "size"), [((4, 2), (4, 2, 1)), (np.array([4, 2]), (4, 2, 1)), (16, (16, 1, 1))])
def test_the_option_overrides_the_declared_workgroup_size(option, size):
    assert local_size(build(kernel("", "", size=8), workgroup_size=option)) == size


@pytest.mark.parametrize(
    ("text", "message", "at"),
    [
        (launched("%n"), "no workgroup size; pass --workgroup-size", "gpu.func"),
        (launched("%c2", "%c3"), "different block sizes", "gpu.func"),
        (kernel("", "%k = arith.constant 1.0 : f80"), "not supported", "f80"),
        (kernel("", "%k = arith.constant sparse<0, 1> : vector<4xi32>"), "not supported", "sparse"),
        (kernel("", "%k = arith.constant 5000000000 : index"), "32 bits", "5000000000"),
        (kernel("", "%k = affine.min affine_map<(i) -> (i, 3000000000)>(%i)"), "32 bits", "affine.min"),
        ("func.func private @f() { return }", "no kernel", "func.func"),
    ],
)
def test_refuses(text, message, at):
    assert_refused(text, message, at)


def test_an_error_shows_the_file_the_line_and_a_caret():
    with pytest.raises(spvbin.SourceError) as caught:
        spvbin.compile(kernel("", "  %m = memref.alloc(%x) : memref<?xf32>"), filename="k.mlir")
    heading, line, caret = str(caught.value).splitlines()
    assert heading.startswith("k.mlir:4:21: error: ")
    assert line[len(caret) - 1 :].startswith("%x")


def bounded(vce, scalar):
    body = f"%v = memref.load %m[%i] : memref<4x{scalar}>\n%w = arith.addi %v, %v : {scalar}\n"
    body += f"memref.store %w, %m[%i] : memref<4x{scalar}>"
    target = f"#spirv.target_env<#spirv.vce<{vce}>, #spirv.resource_limits<>>"
    return f"module attributes {{spirv.target_env = {target}}} {{ {kernel(f'%m: memref<4x{scalar}>', body)} }}"


def test_a_target_env_attribute_bounds_the_capabilities():
    assert_refused(bounded("v1.3, [Shader], []", "i64"), "Int64", "memref.load")
    assert_refused(bounded("v1.5, [Shader, Int8], []", "i8"), "StorageBuffer8BitAccess", "memref.load")


def test_only_the_capabilities_in_use_are_declared():
    module = build(bounded("v1.5, [Shader, Float64, Int8, StorageBuffer8BitAccess], []", "i8"))
    assert {found.capability.name for found in module.find("OpCapability")} == {"Shader", "StorageBuffer8BitAccess"}


def test_source_names_and_lines_are_kept():
    text = kernel(
        "%out: memref<9xindex>", "%square = arith.muli %i, %i : index\nmemref.store %square, %out[%i] : memref<9xindex>"
    )
    module = build(text, debug=True, filename="k.mlir")
    (product,) = module.find("OpIMul")
    line = module.instructions[opnames(module).index("OpIMul") - 1]
    assert module.name(product.result) == "square"
    assert (module.definition(line.file).string, line.line, line.column) == ("k.mlir", 4, 11)
    assert "OpLine" not in opnames(build(text))
