import contextlib
import itertools

import pytest

import spvbin
from tests.builder.shaders import compute, image, refused
from tests.support import tool

SIZE_COMPONENTS = {"1D": 1, "Buffer": 1, "2D": 2, "Cube": 2, "Rect": 2, "3D": 3}


def ints(b, count):
    return b.i32 if count == 1 else b.vector_type(b.i32, count)


@pytest.mark.parametrize(("dim", "arrayed"), list(itertools.product(SIZE_COMPONENTS, (False, True))))
def test_a_size_has_a_component_for_each_dimension_and_one_for_layers(b, dim, arrayed):
    wanted = SIZE_COMPONENTS[dim] + arrayed
    loaded = image(b, dim, arrayed=arrayed, sampled=2)
    assert b.op.ImageQuerySize(loaded).type.lanes == wanted
    for found in {1, 2, 3, 4} - {wanted}:
        with refused(f"must have {wanted} components?, but has {found}"):
            b.op.ImageQuerySize(loaded, result_type=ints(b, found))


USES = {
    "QuerySize": lambda b, i, n: b.op.ImageQuerySize(i, result_type=ints(b, n)),
    "QuerySizeLod": lambda b, i, n: b.op.ImageQuerySizeLod(i, 0, result_type=ints(b, n)),
    "Fetch": lambda b, i, n: b.op.ImageFetch(i, b.null(ints(b, n))),
    "Read": lambda b, i, n: b.op.ImageRead(i, b.null(ints(b, n)), Sample=0),
    "Write": lambda b, i, n: b.op.ImageWrite(i, b.null(ints(b, n)), (0, 0, 0, 0)),
    "SampleExplicitLod": lambda b, i, n: b.op.ImageSampleExplicitLod(combine(b, i), floats(b, n), Lod=0),
    "SampleProjDrefImplicitLod": lambda b, i, n: b.op.ImageSampleProjDrefImplicitLod(combine(b, i), floats(b, n), 0),
    "DrefGather": lambda b, i, n: b.op.ImageDrefGather(combine(b, i), floats(b, n), 0, ConstOffset=(1, 1)),
}


def floats(b, count):
    return b.null(b.f32 if count == 1 else b.vector_type(b.f32, count))


def combine(b, loaded):
    return b.undef(b.sampled_image_type(loaded.type))


@pytest.mark.parametrize("use", USES)
def test_whatever_the_builder_accepts_spirv_val_accepts(use):
    b, accepted = spvbin.Builder(target_env="spv1.0"), 0
    with b.function("main"):
        for dim, arrayed, multisampled, sampled, count in itertools.product(
            SIZE_COMPONENTS, (0, 1), (0, 1), (0, 1, 2), (1, 2, 3, 4)
        ):
            loaded = b.undef(b.image_type(b.f32, dim, arrayed=arrayed, multisampled=multisampled, sampled=sampled))
            with contextlib.suppress(spvbin.SpvbinError):
                USES[use](b, loaded, count)
                accepted += 1
    assert accepted > 10
    tool("spirv-val", "-", stdin=bytes(b.build()))


def test_results_take_the_sampled_type():
    def body(b):
        both = image(b, texel=b.i32, combined=True)
        assert b.op.ImageFetch(b.op.Image(both), (1, 2), Lod=0).type is ints(b, 4)
        assert b.op.ImageGather(both, (0.5, 0.5), 2).type is ints(b, 4)
        assert b.op.ImageSparseFetch(b.op.Image(both), (1, 2)).type.members[1].type is ints(b, 4)
        shadow = b.op.SampledImage(image(b, depth=1), b.undef(b.declare_type("OpTypeSampler")))
        assert b.op.ImageSampleDrefExplicitLod(shadow, (0, 0), 0.5, Grad=((0, 0), (0, 0))).type is b.f32

    compute(body, target_env="spv1.0")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (
            lambda b: b.op.ImageQuerySize(image(b, "SubpassData", sampled=2)),
            "1D, 2D, 3D, Cube, Rect or Buffer, not Subp",
        ),
        (lambda b: b.op.ImageQuerySize(image(b)), "multisampled or have Sampled 0 or 2"),
        (lambda b: b.op.ImageQuerySize(image(b, "Buffer"), result_type=b.f32), "an integer scalar or vector, not f32"),
        (lambda b: b.op.ImageQuerySize(image(b, combined=True)), "image must be an image"),
        (lambda b: b.op.Image(image(b)), "must be a sampled image"),
        (lambda b: b.op.Image(image(b, combined=True), result_type=b.image_type(b.f32, "3D")), "the result must be"),
        (lambda b: b.op.ImageFetch(image(b, "Cube"), 0), "must not be Cube"),
        (lambda b: b.op.ImageFetch(image(b, sampled=2), 0), "Sampled must be 1"),
        (lambda b: b.op.ImageFetch(image(b), floats(b, 2)), "coordinate must be an integer"),
        (lambda b: b.op.ImageFetch(image(b, arrayed=True), b.null(ints(b, 2))), "at least 3 components, but has 2"),
        (lambda b: b.op.ImageFetch(image(b), 0, result_type=ints(b, 4)), "the image's sampled type f32"),
        (lambda b: b.op.ImageFetch(image(b), 0, result_type=b.f32), "4 components, but has 1"),
        (lambda b: b.op.ImageFetch(image(b, multisampled=True), 0), "needs the image operand Sample"),
        (lambda b: b.op.ImageFetch(image(b), 0, Lod=floats(b, 1)), "lod must be an integer"),
        (lambda b: b.op.ImageRead(image(b), 0), "Sampled must be 0 or 2"),
        (lambda b: b.op.ImageRead(image(b, sampled=2), 0, Bias=1), "cannot take the image operand Bias"),
        (lambda b: b.op.ImageWrite(image(b, "SubpassData", sampled=2), 0, 0), "must not be SubpassData"),
        (lambda b: b.op.ImageWrite(image(b, sampled=2), 0, b.null(b.i32)), "sampled type f32"),
        (lambda b: b.op.ImageDrefGather(image(b, "3D", combined=True), 0, 0), "2D, Cube or Rect"),
        (lambda b: b.op.ImageDrefGather(image(b, combined=True), 0, b.null(b.i32)), "dref must be a 32-bit float"),
        (lambda b: b.op.ImageSampleExplicitLod(image(b, combined=True), 0, "None"), "Lod or Grad"),
        (lambda b: b.op.ImageSampleExplicitLod(image(b, combined=True), 0, Lod=0, Grad=(0, 0)), "together"),
        (lambda b: b.op.ImageSampleImplicitLod(image(b, combined=True), 0, Lod=0), "cannot take the image operand Lod"),
        (lambda b: b.op.ImageSampleImplicitLod(image(b, combined=True), 0, "Bias"), "needs its operand bias"),
        (
            lambda b: b.op.ImageSampleImplicitLod(image(b, combined=True), 0, ConstOffset=b.undef(ints(b, 2))),
            "a constant",
        ),
        (lambda b: b.op.ImageSampleProjImplicitLod(image(b, arrayed=True, combined=True), 0), "must not be arrayed"),
        (lambda b: image(b, sampled=2, combined=True), "Sampled is 0 or 1"),
    ],
)
def test_misuse_raises_at_the_call(b, misuse, message):
    with refused(message):
        misuse(b)
