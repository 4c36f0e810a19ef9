"""An argument of the wrong Python type is a SpvbinError, never one from the builder's insides."""

from contextlib import suppress

import numpy as np
import pytest

import spvbin
from tests.builder.shaders import compute, refused


def entered(manager):
    with manager:
        pass


def switch_case(b, value):
    with b.switch(b.undef(b.u32)) as switch:
        entered(switch.case(value))


def yielding(b, value):
    with b.if_(b.undef(b.boolean)) as selection:
        selection.yield_(value)


def calls(b):
    """Every public method, with arguments that it accepts."""
    x, flag, vec2 = b.undef(b.u32), b.undef(b.boolean), b.vector_type(b.f32, 2)
    pointer, vector, image = b.variable(vec2), b.undef(vec2), b.image_type(b.f32, "2D")
    with b.function("other") as other:
        pass
    bounds = {"min_version": (1, 0), "max_version": (1, 3), "capabilities": ["Shader"], "extensions": []}
    models = {"addressing_model": "Logical", "memory_model": "GLSL450"}
    traits = {"depth": 0, "arrayed": False, "multisampled": False, "sampled": 1, "format": "Unknown", "access": None}
    return {
        "__init__": (spvbin.Builder, [None], {"target_env": "vulkan1.1", **bounds, **models}),
        "require": (b.require, ["Int64"], {}),
        "allows": (b.allows, ["Int64"], {}),
        "string": (b.string, ["a"], {}),
        "name": (b.name, [x, "a"], {}),
        "decorate": (b.decorate, [pointer], {"RelaxedPrecision": True, "Location": 1, "UserSemantic": "a"}),
        "line": (b.line, ["a", 1, 1], {}),
        "int_type": (b.int_type, [32], {"signed": True}),
        "float_type": (b.float_type, [32], {"encoding": None}),
        "vector_type": (b.vector_type, [b.f32, 2], {}),
        "scalar_or_vector": (b.scalar_or_vector, [b.f32, 1], {}),
        "matrix_type": (b.matrix_type, [vec2, 2], {}),
        "array_type": (b.array_type, [b.f32, 2], {"stride": 4}),
        "member": (lambda *a, **k: b.struct_type([b.member(*a, **k)]), [b.f32], {"name": "a", "offset": 0}),
        "member_decorations": (lambda **k: b.struct_type([b.member(b.f32, **k)], layout="std430"), [], {"Offset": 0}),
        "struct_type": (b.struct_type, [[b.f32]], {"name": "a", "layout": "std430", "Block": True, "ArrayStride": 4}),
        "pointer_type": (b.pointer_type, [b.f32, "Private"], {"stride": 4}),
        "forward_pointer": (b.forward_pointer, ["PhysicalStorageBuffer"], {}),
        "complete_pointer": (b.complete_pointer, [b.forward_pointer("PhysicalStorageBuffer"), b.f32], {}),
        "image_type": (b.image_type, [b.f32, "2D"], traits),
        "sampled_image_type": (b.sampled_image_type, [image], {}),
        "declare_type": (b.declare_type, ["OpTypeUntypedPointerKHR", "StorageBuffer"], {}),
        "constant": (b.constant, [vec2, (1, 2)], {}),
        "constant_boolean": (b.constant, [b.boolean, True], {}),
        "constant_from_bits": (b.constant_from_bits, [b.f32, 1], {}),
        "null": (b.null, [b.f32], {}),
        "undef": (b.undef, [b.f32], {}),
        "spec_constant": (b.spec_constant, [b.u32, 1], {"name": "a", "SpecId": 0}),
        "spec_constant_from_bits": (b.spec_constant_from_bits, [b.u32, 1], {}),
        "variable": (b.variable, [b.f32, "Private"], {"initializer": 1, "name": "a"}),
        "built_in": (b.built_in, ["SubgroupId"], {"type": b.u32, "storage_class": "Input"}),
        "function": (b.function, ["f", [b.f32]], {"returns": b.f32, "control": "None"}),
        "entry_point": (b.entry_point, ["GLCompute", other], {"name": "a", "interface": [], "LocalSize": (1, 1, 1)}),
        "execution_mode": (b.execution_mode, [other], {"OutputVertices": 1}),
        "extended": (b.extended, ["GLSL.std.450"], {}),
        "op": (b.op.__getitem__, ["IAdd"], {}),
        "glsl": (b.glsl.FMix, [vector, vector, 1], {}),
        "emit": (b.emit, ["OpIAdd", x, 1], {"result_type": b.u32}),
        "shuffle": (b.op.VectorShuffle, [vector, vector, 0, 1], {}),
        "insert": (b.op.CompositeInsert, [1, vector, 0], {}),
        "replicate": (b.op.ConstantComposite, [1.0, 2.0], {"result_type": vec2}),
        "barrier": (b.op.MemoryBarrier, ["Device", "Relaxed"], {}),
        "fetch": (b.op.ImageFetch, [b.undef(image), (0, 0)], {"Lod": 0}),
        "load": (b.load, [pointer], {"Aligned": 4}),
        "store": (b.store, [pointer, 1], {}),
        "access_chain": (b.access_chain, [pointer, 0], {}),
        "extract": (b.extract, [vector, 0], {}),
        "construct": (b.construct, [vec2, 1, 2], {}),
        "select": (b.select, [flag, x, 1], {}),
        "call": (b.call, [other], {}),
        "return_": (b.return_, [None], {}),
        "subscript": (vector.__getitem__, [0], {}),
        "sum": (vector.__add__, [1], {}),
        "product": (vector.__matmul__, [vector], {}),
        "if_": (lambda *a, **k: entered(b.if_(*a, **k)), [flag], {"control": "None"}),
        "yield_": (lambda value: yielding(b, value), [1], {}),
        "switch": (lambda *a, **k: entered(b.switch(*a, **k)), [x], {"control": "None"}),
        "case": (lambda value: switch_case(b, value), [1], {}),
        "loop": (b.loop, [1], {"DependencyLength": 1}),
        "for_": (b.for_, [0, 4, 1], {"carried": [1], "signed": False}),
        "label": (b.label, [b.f32], {}),
        "place": (lambda label: [b.op.Unreachable(), b.place(label)], [b.label()], {}),
        "value": (patcher().value, [1], {}),
        "before": (lambda one: entered(patcher().before(one)), [TINY.find("OpReturn")[0]], {}),
        "after": (lambda one: entered(patcher().after(one)), [TINY.find("OpLabel")[0]], {}),
    }


def fresh():
    b = spvbin.Builder()
    b.function("main").__enter__()
    return b


def patcher():
    return spvbin.Builder(TINY)


TINY = spvbin.assemble("""OpCapability Shader
OpMemoryModel Logical GLSL450
%1 = OpTypeVoid
%2 = OpTypeFunction %1
%3 = OpFunction %1 None %2
%4 = OpLabel
OpReturn
OpFunctionEnd""")
CALLS = calls(fresh())


def strangers(b):
    plain = [None, "text", "", b"x", 1.5, -1, 1 << 70, True, [], [[1]], {"a": {}}, {1: 2}, {1}, object(), float]
    return [*plain, np.zeros(2), np.float32(1), b.f32, b.undef(b.f32), b.function("g"), b.label()]


def test_every_public_method_is_tried():
    public = {name for name in dir(spvbin.Builder) if not name.startswith("_")}
    assert public - set(CALLS) == {"void", "boolean", "i32", "u32", "f32", "build"}


@pytest.mark.parametrize("name", CALLS)
def test_an_argument_of_any_type_works_or_is_refused(name):
    method, positional, named = calls(fresh())[name]
    method(*positional, **named)
    for place in [*range(len(positional)), *named]:
        b = fresh()
        method, positional, named = calls(b)[name]
        for stranger in strangers(b):
            arguments = dict(enumerate(positional)) | named | {place: stranger}
            with suppress(spvbin.SpvbinError):
                method(*[arguments.pop(at) for at in range(len(positional))], **arguments)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda b: b.int_type("32", signed=True), "a width must be an integer, not '32'"),
        (lambda b: b.int_type(32, signed="no"), "signed must be True or False"),
        (lambda b: b.vector_type(b.f32, 2.0), "count must be an integer, not 2.0"),
        (lambda b: b.struct_type(b.f32), "members must be a list, not f32"),
        (lambda b: b.function("f", b.f32), "parameters must be a list"),
        (lambda b: b.name(b.undef(b.f32), 3), "a name must be a string"),
        (lambda b: b.variable(float), "a type is needed"),
        (lambda b: spvbin.Builder(capabilities="Shader"), "capabilities must be a list"),
        (lambda b: spvbin.Builder(min_version="1.3"), r"a pair such as \(1, 3\)"),
        (lambda b: spvbin.Builder("shader.spv"), "such as spvbin.load returns"),
        (lambda b: b.constant(b.i32, 7) % 2, "% is not defined on i32; name the instruction"),
        (lambda b: 7 // b.constant(b.i32, 2), "// is not defined on i32; name the instruction"),
        (lambda b: b.value(1), r"Builder\(module\)"),
    ],
)
def test_the_message_says_what_is_needed(misuse, message):
    with refused(message):
        compute(misuse)
