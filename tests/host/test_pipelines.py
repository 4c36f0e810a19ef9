"""Several stages as one pipeline."""

import json

import pytest

import spvbin
from spvbin import SpvbinError, SpvbinWarning
from tests.host.pipelines import EMPTY, GRAPHICS, MESHES, RAY_TRACING, RAYS, TESSELLATION, compiled
from tests.host.samples import TWO_STAGES
from tests.host.shaders import axpy, glsl
from tests.support import spvbin_cli

pytestmark = pytest.mark.filterwarnings("error")


def report(modules, **options):
    return spvbin.reflect_pipeline(modules, **options).as_dict()


def rows(records, *keys):
    return [tuple(record[key] for key in keys) for record in records]


def test_bindings_have_the_stages_that_use_them():
    found = report(compiled(GRAPHICS))
    assert rows(found["bindings"], "binding", "count", "stages") == [(1, 3, ["frag"]), (2, 1, ["vert", "frag"])]
    assert rows(found["unused_bindings"], "name", "set") == [("spare", 2)]


def test_overlapping_push_constants_are_updated_in_pieces():
    found, keys = report(compiled(GRAPHICS)), ("offset", "size", "stages")
    assert rows(found["push_constant_ranges"], *keys) == [(0, 68, ["vert"]), (64, 32, ["frag"])]
    assert rows(found["push_constant_updates"], *keys) == [
        (0, 64, ["vert"]),
        (64, 4, ["vert", "frag"]),
        (68, 28, ["frag"]),
    ]


def test_a_stage_that_comes_twice_has_one_range():
    other = RAYS + "layout(push_constant) uniform P { layout(offset = 32) int b; }; void main() { int c = b; }"
    found = report([*compiled(RAY_TRACING).values(), glsl(other, "rchit", "vulkan1.2")])
    assert rows(found["push_constant_ranges"], "offset", "size", "stages") == [(16, 20, ["rchit"])]


def test_there_is_one_attribute_for_each_location():
    assert rows(report(compiled(GRAPHICS))["vertex_attributes"], "location", "name", "format") == [
        (0, "place", "VK_FORMAT_R32G32B32_SFLOAT"),
        (1, "frame[0]", "VK_FORMAT_R32G32B32_SFLOAT"),
        (2, "frame[1]", "VK_FORMAT_R32G32B32_SFLOAT"),
        (3, "id, bones", "VK_FORMAT_R32G32B32_UINT"),
    ]


def test_a_wide_attribute_takes_two_locations():
    source = "layout(location = 0) in dvec3 wide[2]; layout(location = 4) in dvec2 narrow[2];" + EMPTY
    found = report([glsl(source, "vert")])["vertex_attributes"]
    assert [one["location"] for one in found] == [0, 2, 4, 5]
    assert found[0]["format"] == "VK_FORMAT_R64G64B64_SFLOAT"


@pytest.mark.parametrize(
    ("sources", "kind"), [(TESSELLATION, "graphics"), (MESHES, "mesh"), (RAY_TRACING, "ray-tracing")]
)
def test_stages_come_in_pipeline_order(sources, kind):
    found = report(list(compiled(sources).values())[::-1])
    assert (found["kind"], [one["stage"] for one in found["stages"]]) == (kind, list(sources))


@pytest.mark.parametrize(
    ("sources", "changes", "message"),
    [
        (
            GRAPHICS,
            {"frag": ("location = 0) in", "location = 7) in")},
            "frag reads the vec2 `uv` at location 7, but the vert stage of vert has no output there; it has `uv` at",
        ),
        (GRAPHICS, {"frag": ("flat int cell", "flat uint cell")}, "uint `extra.cell` .* writes the int `extra.cell`"),
        (GRAPHICS, {"frag": ("normals[2]", "normals[3]")}, r"`extra.normals\[2\]` at location 4"),
        (GRAPHICS, {"frag": ("vec3 normals", "vec4 normals")}, "reads the vec4 .* writes the vec3"),
        (GRAPHICS, {"frag": ("0) in vec2", "0, component = 2) in vec2")}, "location 0, component 2"),
        (GRAPHICS, {"vert": ("uv = tint.xy;", "")}, "never writes its output `uv`"),
        (
            GRAPHICS,
            {"vert": ("binding = 2", "binding = 1")},
            "0:1 is the UNIFORM_BUFFER `Tint` in the vert stage .* COMBINED_IMAGE_SAMPLER `pictures` .* frag stage",
        ),
        (TESSELLATION, {"tese": ("patch in float c[2]", "in float c[]")}, "tesc writes the per-patch float"),
        (TESSELLATION, {"frag": ("0) in float e", "4) in float e")}, "the geom stage of geom has no output"),
        (MESHES, {"frag": ("perprimitiveEXT ", "")}, "writes the per-primitive float `shade`"),
        (MESHES, {"task": ("base[4]", "base[2]")}, r"mesh takes .* 16 bytes\), but the task stage .* 8 bytes"),
        (
            RAY_TRACING,
            {"rmiss": ("vec3", "vec4")},
            r"`sky` \(vec4, .* the rgen stage of rgen sends the payload `light`",
        ),
        (RAY_TRACING, {"rcall": ("int", "float")}, r"rcall takes the payload `count` \(float"),
    ],
)
def test_a_mismatch_names_both_sides(sources, changes, message):
    with pytest.raises(SpvbinError, match=message):
        report(compiled(sources, **changes))


def sampling(declaration, expression):
    return f"layout(binding = 0) uniform {declaration}; void main() {{ ivec2 size = {expression}.xy; }}"


def test_one_descriptor_cannot_be_two_kinds_of_image():
    flat, cube = (sampling(f"{type} a", "textureSize(a, 0)") for type in ("sampler2D", "samplerCube"))
    with pytest.raises(SpvbinError, match=r"\(sampler2D\) in the vert .* \(samplerCube\) in the frag"):
        report(compiled({"vert": flat, "frag": cube}))


def test_the_longest_array_counts():
    short, long = (sampling(f"sampler2D a[{length}]", "textureSize(a[1], 0)") for length in (2, 5))
    assert report(compiled({"vert": short, "frag": long}))["bindings"][0]["count"] == 5


def test_every_fault_is_listed():
    changes = {"vert": ("binding = 2", "binding = 1"), "frag": ("location = 0) in", "location = 7) in")}
    with pytest.raises(SpvbinError, match=r"do not match:\n  binding 0:1 .*\n  the frag stage"):
        report(compiled(GRAPHICS, **changes))


def test_a_forgotten_offset_is_a_warning():
    with pytest.warns(SpvbinWarning, match=r"push constants, `transform` at offset 0 .* `gain` at offset 16"):
        report(compiled(GRAPHICS, frag=("layout(offset = 64) ", "")))


@pytest.mark.parametrize(
    ("stages", "message"),
    [("vert comp", "cannot be in one"), ("frag comp", "cannot be in one"), ("vert frag frag", "each stage once")],
)
def test_stages_of_different_pipelines_are_refused(stages, message):
    with pytest.raises(SpvbinError, match=message):
        report([glsl(EMPTY, stage) for stage in stages.split()])


def test_a_part_of_a_pipeline_is_reported_with_a_warning():
    with pytest.warns(SpvbinWarning, match="no vert stage"):
        assert len(report([compiled(GRAPHICS)["frag"]])["bindings"]) == 2


def test_one_module_may_hold_several_stages():
    both = spvbin.assemble(TWO_STAGES)
    assert rows(report(both)["stages"], "entry_point") == [("vertex",), ("fragment",)]
    assert rows(report([both, glsl(EMPTY, "frag")], entries=["vertex"])["stages"], "entry_point") == [
        ("vertex",),
        ("main",),
    ]
    with pytest.raises(SpvbinError, match="no module has an entry point `typo`"):
        report(both, entries=["typo"])


def test_a_kernels_range_has_every_argument():
    assert rows(report(axpy())["push_constant_ranges"], "offset", "size") == [(0, 12)]


def test_an_endless_array_of_varyings_is_refused_quickly():
    module = spvbin.load(glsl("layout(location = 0) in float a[7];" + EMPTY, "vert"))
    module.set_constant_value(module.find("OpTypeArray")[0].length, 4_000_000_000)
    with pytest.raises(SpvbinError, match="limit of 1,024"):
        report(module)


def test_the_command_takes_a_folder_and_names_a_bad_file(tmp_path):
    for stage, data in compiled(GRAPHICS).items():
        (tmp_path / f"{stage}.spv").write_bytes(data)
    assert json.loads(spvbin_cli("reflect", "--pipeline", "--json", tmp_path).stdout) == report(tmp_path.glob("*.spv"))
    table = [line.split() for line in spvbin_cli("reflect", "--pipeline", tmp_path).stdout.decode().splitlines()]
    assert ["0:2", "Tint", "UNIFORM_BUFFER", "1", "read", "vert", "frag"] in table
    assert spvbin_cli("reflect", "--pipeline", ".", "-o", "vert.spv", cwd=tmp_path).returncode == 1
    (tmp_path / "vert.spv").write_bytes(b"nothing")
    assert b"vert.spv: word 0" in spvbin_cli("reflect", "--pipeline", tmp_path).stderr
