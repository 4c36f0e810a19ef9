"""A built-in gets whatever its stage asks of it."""

import pytest

import spvbin
from spvbin.builder.built_ins import SHAPES
from tests.builder.shaders import refused
from tests.support import assert_valid

MODES = {
    "Fragment": {"OriginUpperLeft": True},
    "GLCompute": {"LocalSize": (1, 1, 1)},
    "MeshEXT": {"LocalSize": (1, 1, 1), "OutputVertices": 3, "OutputPrimitivesEXT": 1, "OutputTrianglesEXT": True},
    "TessellationControl": {"OutputVertices": 3},
}
MASKS = "SubgroupEqMask SubgroupGeMask SubgroupGtMask SubgroupLeMask SubgroupLtMask"
KNOWN = {
    "Vertex": "VertexIndex InstanceIndex BaseVertex BaseInstance DrawIndex ViewIndex Position PointSize SubgroupSize",
    "Fragment": "FragCoord PointCoord SamplePosition FrontFacing HelperInvocation FragDepth FragStencilRefEXT "
    f"SampleId ViewIndex SubgroupSize SubgroupLocalInvocationId {MASKS}",
    "GLCompute": "GlobalInvocationId LocalInvocationId WorkgroupId NumWorkgroups LocalInvocationIndex SubgroupId "
    "NumSubgroups",
    "RayGenerationKHR": f"SubgroupSize SubgroupLocalInvocationId {MASKS}",
}


def touch(b, pointer):
    b.store(pointer, b.null(pointer.type.element)) if pointer.type.storage_class == "Output" else b.load(pointer)


def shader(model, make_pointer, **options):
    b = spvbin.Builder(target_env="vulkan1.3", **options)
    with b.function("helper") as helper:
        touch(b, pointer := make_pointer(b))
    with b.function("main") as main:
        b.call(helper)
    b.entry_point(model, main, **MODES.get(model, {}))
    assert_valid(module := b.build(), "vulkan1.3")
    return module, {one.decoration.name for one in module.decorations(pointer.id)} - {"BuiltIn", "Location"}


def test_every_known_built_in_is_tried():
    assert {name for names in KNOWN.values() for name in names.split()} == set(SHAPES)


@pytest.mark.parametrize(("model", "name"), [(model, name) for model in KNOWN for name in KNOWN[model].split()])
def test_a_known_built_in_is_valid_in_its_stage(model, name):
    shader(model, lambda b: b.built_in(name))


def output(name, make_type):
    return lambda b: b.built_in(name, type=make_type(b), storage_class="Output")


@pytest.mark.parametrize(
    ("model", "make_pointer", "decorations"),
    [
        ("Fragment", lambda b: b.built_in("PrimitiveId", type=b.i32), {"Flat"}),
        ("Fragment", lambda b: b.built_in("SampleMask", type=b.array_type(b.i32, 1)), {"Flat"}),
        ("Fragment", lambda b: b.variable(b.float_type(64), "Input", Location=0), {"Flat"}),
        ("Fragment", lambda b: b.variable(b.f32, "Input", Location=0), set()),
        ("Vertex", lambda b: b.built_in("ViewIndex"), set()),
        ("Vertex", output("Layer", lambda b: b.i32), set()),
        ("Vertex", output("ViewportIndex", lambda b: b.i32), set()),
        ("MeshEXT", output("Layer", lambda b: b.array_type(b.i32, 1)), {"PerPrimitiveEXT"}),
        ("TessellationControl", output("TessLevelInner", lambda b: b.array_type(b.f32, 2)), {"Patch"}),
        ("MissKHR", lambda b: b.built_in("SubgroupSize"), {"Volatile"}),
    ],
)
def test_decorations_follow_from_the_stage(model, make_pointer, decorations):
    assert shader(model, make_pointer)[1] == decorations


def test_a_helper_invocation_is_volatile_where_it_can_be_demoted():
    assert shader("Fragment", lambda b: b.built_in("HelperInvocation"), min_version=(1, 6))[1] == {"Volatile"}


@pytest.mark.parametrize(
    ("name", "mode"), [("FragDepth", "DepthReplacing"), ("FragStencilRefEXT", "StencilRefReplacingEXT")]
)
def test_an_output_brings_its_execution_mode(name, mode):
    module, _ = shader("Fragment", lambda b: b.built_in(name))
    assert len(module.find("OpExecutionMode", mode=mode)) == 1


def test_a_vertex_and_a_fragment_shader_can_read_the_same_built_in():
    b = spvbin.Builder()
    for model in ("Vertex", "Fragment"):
        with b.function(model) as main:
            b.load(b.built_in("ViewIndex"))
        b.entry_point(model, main, **MODES.get(model, {}))
    assert_valid(module := b.build())
    assert bytes(b.build()) == bytes(module)


def test_a_function_of_both_stages_cannot():
    b = spvbin.Builder()
    with b.function("shared") as shared:
        b.load(b.built_in("ViewIndex"))
    for model in ("Vertex", "Fragment"):
        with b.function(model) as main:
            b.call(shared)
        b.entry_point(model, main, **MODES.get(model, {}))
    with refused("pass its value to function shared"):
        b.build()
