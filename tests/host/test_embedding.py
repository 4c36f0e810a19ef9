"""Embedded modules are compiled, with every warning an error, and run."""

import struct

import numpy as np
import pytest

import spvbin
from tests.compiler.python.harness import define
from tests.host.pipelines import EMPTY, GRAPHICS, RAY_TRACING, compiled
from tests.host.samples import SAMPLES, TWO_STAGES, sample
from tests.host.shaders import axpy, described, glsl
from tests.support import FIXTURES, ROOT, assert_valid, tool

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
DIALECTS = [("gcc", "-std=c99"), ("gcc", "-std=gnu11"), ("g++", "-std=c++11"), ("g++", "-std=gnu++20")]
HOSTILE = [
    *("int", "class", "fn", "self", "linux", "NULL", "INT32_MAX", "uint32_t", "push", "groups", "_pad0", "pad0"),
    *("a b", "a_b", "A_B", "a_b_2", "9", "", "ü", "*/ oops /*", '"; oops \\', "x\n#error", "??/", "__LINE__"),
]


def run_c(folder, modules, body, dialect=DIALECTS[0]):
    """What a program prints that includes each module's header twice."""
    for name, module in modules.items():
        (folder / f"{name}.h").write_text(spvbin.embed(module, name=name))
    includes = "".join(f'#include "{name}.h"\n' for name in [*modules, *modules])
    (folder / "main.c").write_text(f"#include <stdio.h>\n{includes}int main(void) {{ {body} return 0; }}\n")
    tool(*dialect, *STRICT, folder / "main.c", "-o", folder / "main")
    return tool(str(folder / "main")).stdout


def run_rust(folder, modules, body):
    for name, module in modules.items():
        (folder / f"{name}.rs").write_text(spvbin.embed(module, language="rust", name=name))
    includes = "".join(f'include!("{name}.rs");\n' for name in modules)
    (folder / "main.rs").write_text(f"#![forbid(unsafe_code)]\n{includes}fn main() {{ {body} }}\n")
    tool("rustc", "--edition=2021", "-Dwarnings", folder / "main.rs", "-o", folder / "main")
    return tool(str(folder / "main")).stdout


def hostile():
    kernel = described("void main() {}", *(f"{name}: i8" for name in HOSTILE), grid=None)
    buffers = described("void main() {}", *(f"{name}: memref<?xf32>" for name in HOSTILE))
    return {"int": spvbin.edit(kernel, rename_entry={"main": "".join(HOSTILE)}), "buffers": buffers}


def everything():
    return {name: sample(name) for name in SAMPLES} | hostile() | {"two": spvbin.assemble(TWO_STAGES), "axpy": axpy()}


@pytest.mark.parametrize("dialect", DIALECTS, ids=" ".join)
def test_headers_sit_beside_each_other_and_hostile_names_stay_text(tmp_path, dialect):
    printed = run_c(tmp_path, everything(), 'printf("%s %u", INT_ENTRY_POINT, TWO_VERTEX_PUSH_SIZE);', dialect)
    assert printed.decode() == f"{''.join(HOSTILE)} 0"


def test_rust_modules_sit_beside_each_other_and_hostile_names_stay_text(tmp_path):
    printed = run_rust(tmp_path, everything(), 'print!("{}", String::from_utf8_lossy(int_::ENTRY_POINT));')
    assert printed.decode() == "".join(HOSTILE) + "\0"


def test_a_header_compiles_on_its_own():
    tool("gcc", "-std=c11", *STRICT, "-c", "-o", "/dev/null", "-xc", "-", stdin=spvbin.embed(axpy()))


def test_the_words_are_the_module_as_a_driver_takes_it(tmp_path):
    module = axpy()
    expected = bytes(module)
    module.byte_order, module.padding_words = "big", 3
    assert run_c(tmp_path, {"k": module}, "fwrite(k_words, 1, K_SIZE, stdout);") == expected
    assert bytes(spvbin.load(tmp_path / "k.h")) == expected


def test_a_different_header_of_the_same_name_is_an_error_and_not_ignored():
    both = spvbin.embed(axpy()) + spvbin.embed(sample("blocks"))
    assert tool("gcc", "-fsyntax-only", "-xc", "-", stdin=both, check=False).returncode


def test_constants_agree_with_the_module(tmp_path):
    image = described("void main() {}", "!picture: memref<?x?xvector<2xf16>, #spirv.storage_class<Image>>")
    names = ["A_SCENE_SET", "A_SCENE_BINDING", "A_INPUTS_COUNT", "A_COUNT_CONSTANT_ID", "A_WORKGROUP_SIZE_Y"]
    names += ["A_PUSH_SIZE", "A_SCENE_DESCRIPTOR_TYPE", "B_PICTURE_DESCRIPTOR_TYPE", "B_PICTURE_FORMAT"]
    printed = run_c(tmp_path, {"a": sample("blocks"), "b": image}, "".join(f'printf("%u ", {name});' for name in names))
    assert list(map(int, printed.split())) == [1, 2, 2, 8, 2, 52, 6, 3, 83]


def test_the_push_struct_has_the_bytes_that_the_shader_reads(tmp_path):
    source = """
    struct Light { vec3 colour; };
    layout(push_constant, std140) uniform P {
        layout(offset = 8) double far; float steps[2]; layout(row_major) mat2x3 skew;
        Light lights[2]; Light key; int last;
    };
    void main() { float a = steps[0]; }"""
    body = """static k_push p; p.far_ = 1; p.steps[1][0] = 2; p.skew[2][1] = 3; p.lights[1].colour[2] = 4;
    p.key_colour[1] = 5; p.last = 6; fwrite(&p, 1, K_PUSH_SIZE, stdout);"""
    expected = struct.pack("8x d 16x f 48x f 32x f 8x f 8x i", 1, 2, 3, 4, 5, 6)
    assert run_c(tmp_path, {"k": glsl(source)}, body) == expected


GRID = "()[n, rows, columns] -> ((n - 7) floordiv 4 + 3, (-n) mod 5 * rows, (n * 3 - columns) ceildiv 2)"


def test_the_grid_rounds_and_clamps_as_the_description_does(tmp_path):
    module = described("void main() {}", "n: i32", "picture: memref<?x?xf32, #spirv.storage_class<Image>>", grid=GRID)
    cases = [(0, 1, 1), (2, 3, 1), (-9, 2, -40), (2**31 - 1, 2**31 - 1, 5), (11, 0, 8)]
    expected = [
        min(max(count, 1), 65535) for case in cases for count in spvbin.AffineMap.parse(GRID).evaluate((), case)
    ]
    in_c = "k_push p; uint32_t g[3];" + "".join(
        f'p.n = {n}; k_groups(&p, {rows}, {columns}, g); printf("%u %u %u ", g[0], g[1], g[2]);'
        for n, rows, columns in cases
    )
    in_rust = "".join(
        f'for g in k::groups(&k::Push {{ n: {n} }}, {rows}, {columns}) {{ print!("{{g}} "); }}'
        for n, rows, columns in cases
    )
    assert list(map(int, run_c(tmp_path, {"k": module}, in_c).split())) == expected
    assert list(map(int, run_rust(tmp_path, {"k": module}, in_rust).split())) == expected


def test_a_python_kernels_preconditions_and_formulas_become_functions(tmp_path):
    kernel = spvbin.kernel(define("def f(a, b, n, x):\n x[0] = (b - a) / n if b > 0.5 else -1\n x[1] = (n + n) // 4"))
    modules = {"k": kernel.module(0.0, 0.0, 1, np.zeros(2, np.float32))}
    in_c = """k_push p; const uint32_t g[3] = {1, 1, 1};
    p.n = 4; k_compute(&p, 1.7e9, 1.7e9 + 30); printf("%g %d ", p.computed0 + p.computed1, k_accepts(&p, g));
    p.n = 1 << 30; printf("%d", k_accepts(&p, g));"""
    in_rust = """let mut p = k::Push { a: 0.0, b: 0.0, n: 4, x_size0: 2, computed0: 0.0, computed1: 0.0 };
    k::compute(&mut p, 1.7e9, 1.7e9 + 30.0);
    print!("{} {} ", p.computed0 + p.computed1, k::accepts(&p, [1; 3]) as u8);
    p.n = 1 << 30; print!("{}", k::accepts(&p, [1; 3]) as u8);"""
    assert run_c(tmp_path, modules, in_c) == run_rust(tmp_path, modules, in_rust) == b"8.5 1 0"


def test_the_extensions_to_enable_are_listed(tmp_path):
    source = "#extension GL_EXT_shader_atomic_float : require\nshared float s; void main() { atomicAdd(s, 1); }"
    printed = run_c(tmp_path, {"k": glsl(source)}, 'printf("%u %s", K_EXTENSION_COUNT, k_extensions[0]);')
    assert printed == b"1 VK_EXT_shader_atomic_float"


def test_an_unknown_language_is_an_error():
    with pytest.raises(spvbin.SpvbinError, match="c or rust, not 'go'"):
        spvbin.embed(axpy(), language="go")


def test_each_of_several_kernels_has_its_own_names(tmp_path):
    text = "".join((FIXTURES / "kernels" / f"loops_{name}.mlir").read_text() for name in ("scale_tail", "fill_matmul"))
    module = spvbin.compile(text)
    (kernel,) = (one for one in spvbin.reflect(module).as_dict()["kernels"] if one["name"] == "loops_scale_tail")
    groups = spvbin.AffineMap.parse(kernel["grid"]["map"]).evaluate((), (0, 99999, 99999))[0]
    body = """k_loops_scale_tail_push p = {1, 99999, 99999}; uint32_t g[3]; k_loops_scale_tail_groups(&p, g);
    printf("%u %s", g[0], K_LOOPS_FILL_MATMUL_ENTRY_POINT);"""
    assert run_c(tmp_path, {"k": module}, body).decode() == f"{groups} loops_fill_matmul"


BLOCKS = """
    #extension GL_EXT_scalar_block_layout : require
    struct Light { vec3 colour; float power; };
    layout(binding = 0) uniform Scene { float time; mat3 turn; Light lights[2]; bool on; } scene;
    layout(binding = 1) buffer Cloud { double total; uint count; Light points[]; } cloud;
    layout(binding = 2, scalar) buffer Mesh { vec3 corners[]; } mesh;
    void main() {}"""


def test_block_structs_have_the_bytes_that_the_shader_reads(tmp_path):
    # The offsets are those of std140, std430 and the scalar layout, worked out from their rules.
    expected = struct.pack("f 12x 20x f 24x 28x f I", 1, 2, 3, 4) + b" 16 16 12 12"
    in_c = """static k_scene_block s; s.time = 1; s.turn[1][1] = 2; s.lights[1].power = 3; s.on = 4;
    fwrite(&s, 1, sizeof s, stdout);
    printf(" %u %zu %u %zu", K_CLOUD_POINTS_OFFSET, sizeof(k_cloud_points_element), K_MESH_CORNERS_STRIDE,
        sizeof(k_mesh_corners_element));"""
    assert run_c(tmp_path, {"k": glsl(BLOCKS)}, in_c) == expected
    in_rust = """use core::mem::{offset_of, size_of};
    print!("{} {} {}", offset_of!(k::SceneBlock, on), size_of::<k::CloudBlock>(), k::CLOUD_POINTS_STRIDE);"""
    assert run_rust(tmp_path, {"k": glsl(BLOCKS)}, in_rust) == b"96 16 16"


def test_a_struct_that_is_packed_otherwise_does_not_compile():
    header = spvbin.embed(glsl(BLOCKS)).replace("uint8_t _pad4[12];", "")
    assert b"reads turn at 16" in tool("gcc", "-fsyntax-only", "-xc", "-", stdin=header, check=False).stderr


@pytest.mark.parametrize("vulkan_first", [True, False])
def test_cpp_takes_the_constants_as_vulkans_enumerations(vulkan_first):
    image = described("void main() {}", "!picture: memref<?x?xf32, #spirv.storage_class<Image>>")
    headers = ["#include <vulkan/vulkan_core.h>\n", spvbin.embed(image, name="k")]
    body = """
    VkDescriptorSetLayoutBinding binding = {K_PICTURE_BINDING, K_PICTURE_DESCRIPTOR_TYPE, 1, K_STAGE, nullptr};
    static_assert(K_PICTURE_FORMAT == VK_FORMAT_R32_SFLOAT && K_STAGE == VK_SHADER_STAGE_COMPUTE_BIT, "");
    VkFormat format = K_PICTURE_FORMAT;
    uint32_t number = K_PICTURE_DESCRIPTOR_TYPE;"""
    text = "".join(headers if vulkan_first else headers[::-1]) + body
    tool("g++", "-std=c++11", *STRICT, "-I", ROOT / ".tools/include", "-fsyntax-only", "-xc++", "-", stdin=text)


def test_stripped_words_keep_their_names_in_the_source(tmp_path):
    module = sample("blocks", "-gVS")
    header = spvbin.embed(module, name="k", strip=True)
    words = spvbin.load(header.encode())
    assert_valid(words)
    assert words.find("OpName", "OpString") == []
    assert f"#define K_SIZE {len(bytes(words))}u" in header and "K_SCENE_BINDING" in header
    assert "non_semantic" not in header and "non_semantic" in spvbin.embed(module)


@pytest.mark.parametrize("dialect", [DIALECTS[0], DIALECTS[2]], ids=" ".join)
def test_pipeline_tables_compile_cleanly_with_vulkans_header_and_without(tmp_path, dialect):
    pipelines = {"g": compiled(GRAPHICS), "r": compiled(RAY_TRACING), "bare": compiled({"vert": EMPTY, "frag": EMPTY})}
    assert run_c(tmp_path, pipelines, 'printf("%u %zu", G_SET_COUNT, sizeof(g_vertex));', dialect) == b"3 48"
    body = """printf("%u %u %u", g_set_layouts[0].pBindings[1].stageFlags, g_push_constant_ranges[1].offset,
    g_vertex_attributes[3].offset);"""
    with_vulkan = (*dialect, "-I", ROOT / ".tools/include", "-include", "vulkan/vulkan_core.h")
    assert run_c(tmp_path, pipelines, body, with_vulkan) == b"17 64 36"


def test_rust_has_the_pipeline_tables(tmp_path):
    body = """print!("{} {} {} {:x}", g::SET_LAYOUTS[0][1].stage_flags, g::PUSH_CONSTANT_RANGES[1].offset,
    g::VERTEX_ATTRIBUTES[0].format, g::STAGES[1].words[0]);"""
    assert run_rust(tmp_path, {"g": compiled(GRAPHICS), "r": compiled(RAY_TRACING)}, body) == b"17 64 106 7230203"


def test_modules_that_are_no_pipeline_get_no_tables():
    assert "_SET_COUNT" not in spvbin.embed([axpy(), sample("blocks")])
    broken = compiled(GRAPHICS, frag=("location = 0) in", "location = 7) in"))
    with pytest.warns(spvbin.SpvbinWarning, match=r"no pipeline tables, because .*`uv`"):
        assert "_SET_COUNT" not in spvbin.embed(broken)
    with pytest.raises(spvbin.SpvbinError, match="`uv`"):
        spvbin.embed(broken, pipeline=True)


def test_an_array_with_no_length_gets_the_count_that_is_asked_for():
    with pytest.warns(spvbin.SpvbinWarning, match="--unsized-count"):
        spvbin.embed(sample("pointers"), pipeline=True)
    assert "STORAGE_BUFFER, 500u" in spvbin.embed(sample("pointers"), pipeline=True, unsized_count=500)


def test_modules_with_like_names_stay_apart(tmp_path):
    modules = {"a/k.spv": axpy(), "b/k.spv": sample("blocks"), "a/k_x.spv": sample("mesh"), "a_k.spv": axpy()}
    body = 'printf("%u %u %u", ALL_A_K_PUSH_SIZE, ALL_B_K_PUSH_SIZE, ALL_A_K_2_X_BINDING);'
    assert run_c(tmp_path, {"all": modules}, body) == b"12 52 1"
