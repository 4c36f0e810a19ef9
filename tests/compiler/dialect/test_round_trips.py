"""Binary, dialect text, binary: what comes back is valid and computes the same."""

import pytest

import spvbin
from spvbin.compiler.dialect import to_mlir
from tests import kernel_cases
from tests.builder.programs import apply, random_shader
from tests.compiler.dialect.reference import round_trip, serialize
from tests.support import assert_valid, tool

NUMBERS = range(48)

# The instruction that the dialect lacks, for each kernel that has one.
INEXPRESSIBLE = {"compute_arith_corners": "GLSL.std.450 NMin", "image_storage_rgba": "OpImageQuerySizeLod"}


@pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")
@pytest.mark.parametrize("name", kernel_cases.CASES)
def test_a_kernel_computes_the_same(device, name):
    module = spvbin.compile(kernel_cases.source(name))
    if name in INEXPRESSIBLE:
        with pytest.raises(spvbin.SpvbinError, match=INEXPRESSIBLE[name]):
            to_mlir(module)
    else:
        assert_valid(rebuilt := round_trip(module))
        kernel_cases.check(device, rebuilt, name)


def assert_both_serializers_compute(device, module, expected):
    for rebuilt in (round_trip(module), spvbin.load(serialize(to_mlir(module)))):
        assert_valid(rebuilt)
        assert apply(device, rebuilt, NUMBERS) == expected


@pytest.mark.parametrize("seed", range(30))
def test_breaks_continues_and_returns_from_any_depth_compute_the_same(device, seed):
    assert_both_serializers_compute(device, *random_shader(seed, NUMBERS))


GLSL = """#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer Data { uint data[]; };
struct Pair { uint a; mat2 m; };
void main() {
    uint x = data[gl_GlobalInvocationID.x];
    %s
    data[gl_GlobalInvocationID.x] = x;
}
"""

BODIES = {
    "do_while": "do { x += 3u; } while (x % 7u != 0u);",
    "selection_in_continue": "for (uint i = 0u; i < 20u; i += (x > 9u && x * x < 999u) ? 2u : 1u) x += i;",
    "fall_through": "switch (int(x) - 3) { case -1: x += 5u; case 2: x *= 3u; break; case 4: default: x ^= 1u; }",
    "break_in_case": "switch (x & 3u) { case 1u: if (x > 20u) break; x += 7u; break; case 2u: return; }",
    "continue_in_case": "for (uint i = 0u; i < 9u; i++) { switch ((x + i) & 3u) { case 1u: continue; } x += i; }",
    "value_from_break": "uint y; for (;;) { x += 5u; if (x > 9u) { y = x * x; if (y % 3u == 0u) break; } } x = y;",
    "mixed_signs": "x = uint(findMSB(x) + int(x) / -3) + uint(bitCount(int(x))); if (int(x) != 3) x <<= int(2);",
    "struct_constant": "Pair p[2] = Pair[](Pair(3u, mat2(2)), Pair(0u, mat2(5))); x = uint(p[x & 1u].m[1].y) + p[0].a;",
}


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize("name", BODIES)
def test_a_glslang_shader_computes_the_same(device, tmp_path, name, optimized):
    path = tmp_path / "shader.spv"
    source = GLSL.replace("%s", BODIES[name])
    tool("glslangValidator", "--target-env", "vulkan1.1", "--stdin", "-S", "comp", "-o", path, stdin=source)
    original = spvbin.load(tool("spirv-opt", "-O", path, "-o", "-").stdout if optimized else path)
    assert_both_serializers_compute(device, original, apply(device, original, NUMBERS))
