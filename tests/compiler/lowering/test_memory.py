"""Buffers, push constants, tables, and private and workgroup memory."""

import struct

import numpy as np
import pytest

import spvbin
from tests.compiler.kernels import assert_refused, build, kernel, memref

DTYPES = {
    "i1": "?",
    "i8": "i1",
    "i16": "i2",
    "i32": "i4",
    "i64": "i8",
    "index": "i4",
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
}


def decorated(module, decoration):
    """The binding of each variable that has `decoration`."""
    targets = [found.target for found in module.find("OpDecorate", decoration=decoration)]
    return sorted(module.decoration(target, "Binding").parameters[0] for target in targets)


@pytest.mark.parametrize("scalar", DTYPES)
@pytest.mark.parametrize("lanes", [(), (2,), (3,), (4,), (6,), (2, 4)])
@pytest.mark.parametrize("space", ["", "#gpu.address_space<workgroup>"])
def test_every_element_passes_through_every_memory(device, scalar, lanes, space):
    element = memref(lanes, scalar).replace("memref", "vector") if lanes else scalar
    buffer, local = memref((5,), element), memref((5,), element, space)
    body = f"""%local = memref.alloc() : {local}
        memref.copy %from, %local : {buffer} to {local}
        memref.copy %local, %to : {local} to {buffer}"""
    values = np.random.default_rng(3).integers(-2, 3, (5, *lanes)).astype(DTYPES[scalar])
    copy = np.zeros_like(values)
    device.run(build(kernel(f"%from: {buffer}, %to: {buffer}", body)), values, copy, groups=1)
    np.testing.assert_array_equal(copy, values)


def test_three_lanes_take_the_room_of_four(device):
    type = "memref<2xvector<3xf32>>"
    out = np.zeros(8, np.float32)
    module = build(kernel(f"%a: {type}, %b: {type}", f"memref.copy %a, %b : {type} to {type}"))
    device.run(module, bindings={0: np.arange(1, 9, dtype=np.float32), 1: out}, groups=1)
    assert out.tolist() == [1, 2, 3, 0, 5, 6, 7, 0]


def test_scalars_are_pushed_as_a_c_struct_would_lie(device):
    given = [
        ("i8", -3),
        ("f16", 1.5),
        ("i1", True),
        ("f64", 2.25),
        ("i16", -300),
        ("i8", 7),
        ("f32", -4.5),
        ("i64", -(2**40)),
    ]
    arguments = [f"%s{at}: {type}, %out{at}: memref<{type}>" for at, (type, _) in enumerate(given)]
    stores = [f"memref.store %s{at}, %out{at}[] : memref<{type}>" for at, (type, _) in enumerate(given)]
    module = build(kernel(", ".join(arguments), "\n".join(stores)))
    outs = {2 * at + 1: np.zeros(8, DTYPES[type]) for at, (type, _) in enumerate(given)}
    device.run(module, bindings=outs, push=struct.pack("be?dhbfq", *(value for _, value in given)), groups=1)
    assert [out[0] for out in outs.values()] == [value for _, value in given]
    assert not [found for found in module.find("OpCapability") if "PushConstant" in found.capability.name]


def test_many_push_constants_warn():
    with pytest.warns(spvbin.SpvbinWarning, match="132 bytes"):
        spvbin.compile(kernel(", ".join(f"%s{at}: f32" for at in range(33)), ""))


def test_bindings_follow_positions_unless_the_source_names_them():
    slot = "{spirv.interface_var_abi = #spirv.interface_var_abi<(2, 7)>}"
    body = "%v = memref.load %b[] : memref<f32>\nmemref.store %v, %a[] : memref<f32>"
    module = build(kernel(f"%s: f32, %a: memref<f32>, %b: memref<f32> {slot}", body))
    assert decorated(module, "Binding") == [1, 7]
    assert decorated(module, "NonWritable") == [7]
    assert [found.parameters[0] for found in module.find("OpDecorate", decoration="DescriptorSet")] == [0, 2]


def test_a_binding_that_any_entry_point_writes_is_nowhere_read_only(device):
    def copy(name, source, target):
        return f"""func.func @{name}(%a: memref<f32>, %b: memref<f32>, %c: memref<f32>) {{
            %v = memref.load %{source}[] : memref<f32>  memref.store %v, %{target}[] : memref<f32>  return }}"""

    texts = copy("first", "a", "b"), copy("second", "b", "c")
    for module in build("".join(texts)), spvbin.link([*map(build, texts)]):
        assert set(decorated(module, "NonWritable")) == {0}
        device.run(
            module, np.zeros((), "f4"), np.broadcast_to(np.float32(3), ()), c := np.zeros((), "f4"), entry="second"
        )
        assert c == 3


def test_a_binding_is_declared_twice_only_if_it_must_be(device):
    body = """%at = arith.muli %i, %c4 : index
        %v = vector.load %a[%at] : memref<9xf32>, vector<4xf32>
        vector.store %v, %b[%at] : memref<9xf32>, vector<4xf32>
        vector.store %v, %c[%at] : memref<8xf32>, vector<4xf32>
        %last = memref.load %a[%c8] : memref<9xf32>
        memref.store %last, %b[%c8] : memref<9xf32>"""
    module = build(kernel("%a: memref<9xf32>, %b: memref<9xf32>, %c: memref<8xf32>", body))
    assert decorated(module, "Binding") == [0, 0, 1, 1, 2]
    assert decorated(module, "Aliased") == [1, 1]
    a, b, c = np.arange(9, dtype=np.float32), np.zeros(9, np.float32), np.zeros(8, np.float32)
    device.run(module, a, b, c, groups=2)
    assert b.tolist() == a.tolist() == [*c, 8]


@pytest.mark.parametrize("space", ["#gpu.address_space<workgroup>", "#spirv.storage_class<Workgroup>", "3"])
@pytest.mark.parametrize("origin", ["attribution", "alloc", "global"])
def test_a_workgroup_shares_its_memory(device, space, origin):
    shared = memref((32,), "index", space)
    made = {
        "attribution": "",
        "alloc": f"%s = memref.alloc() : {shared}",
        "global": f"%s = memref.get_global @g : {shared}",
    }
    body = f"""{made[origin]}
        %t = gpu.thread_id x
        memref.store %i, %s[%t] : {shared}
        gpu.barrier
        %mirror = arith.subi %c31, %t : index
        %v = memref.load %s[%mirror] : {shared}
        memref.store %v, %out[%i] : memref<64xindex>"""
    clauses = f"workgroup(%s: {shared})" if origin == "attribution" else ""
    before = f'memref.global "private" @g : {shared} = uninitialized'
    out = np.zeros(64, np.int32)
    device.run(build(kernel("%out: memref<64xindex>", body, size=32, clauses=clauses, before=before)), out, groups=2)
    np.testing.assert_array_equal(out, np.arange(64).reshape(2, 32)[:, ::-1].ravel())


@pytest.mark.parametrize("space", ["", "#gpu.address_space<private>", "#spirv.storage_class<Function>", "5"])
@pytest.mark.parametrize("made", ["", "%p = memref.alloca() : {}", "%p = memref.alloc() : {}"])
def test_private_memory_is_each_invocations_own(device, space, made):
    private = memref((2,), "index", space)
    body = f"""{made.format(private)}
        %slot = arith.andi %i, %c1 : index
        memref.store %i, %p[%slot] : {private}
        gpu.barrier
        %v = memref.load %p[%slot] : {private}
        memref.store %v, %out[%i] : memref<16xindex>"""
    out = np.zeros(16, np.int32)
    text = kernel("%out: memref<16xindex>", body, size=16, clauses="" if made else f"private(%p: {private})")
    device.run(build(text), out, groups=1)
    np.testing.assert_array_equal(out, np.arange(16))


@pytest.mark.parametrize(
    ("scalar", "layout", "values"),
    [
        ("f32", "", [[1.5, -2.0, 3.0], [4.0, 5.0, 6.0]]),
        ("i8", "affine_map<(a, b) -> (b, a)>", [[1, -2, 3], [4, 5, -128]]),
        ("i64", "strided<[5, 1], offset: 2>", [[1, 2, 3], [4, 5, 2**40]]),
        ("f16", "", 0.5),
        ("i1", "", [[True, False, False], [False, True, True]]),
    ],
)
def test_a_constant_table_is_read(device, scalar, layout, values):
    table, plain = memref((2, 3), scalar, layout), memref((2, 3), scalar)
    before = f'memref.global "private" constant @table : {table} = dense<{str(values).lower()}>'
    body = f"%t = memref.get_global @table : {table}\nmemref.copy %t, %out : {table} to {plain}"
    out = np.zeros((2, 3), DTYPES[scalar])
    device.run(build(kernel(f"%out: {plain}", body, before=before)), out, groups=1)
    np.testing.assert_array_equal(out, np.broadcast_to(values, (2, 3)))


def test_a_barrier_makes_buffer_writes_visible_in_the_workgroup(device):
    body = """memref.store %i, %a[%i] : memref<64xindex>
        gpu.barrier
        %mirror = arith.subi %c63, %i : index
        %v = memref.load %a[%mirror] : memref<64xindex>
        memref.store %v, %b[%i] : memref<64xindex>"""
    module = build(kernel("%a: memref<64xindex>, %b: memref<64xindex>", body, size=64))
    a, b = np.zeros((2, 64), np.int32)
    device.run(module, a, b, groups=1)
    np.testing.assert_array_equal(b, np.arange(64)[::-1])
    assert decorated(module, "Coherent") == [0]


@pytest.mark.parametrize(
    ("body", "coherent"),
    [
        ("STORE\ngpu.barrier\nSTORE", [0]),
        ("affine.for %k = 0 to 4 { STORE\ngpu.barrier }", [0]),
        ("gpu.barrier\nSTORE\nSTORE", []),
    ],
)
def test_a_buffer_is_coherent_if_a_barrier_orders_its_stores(body, coherent):
    body = body.replace("STORE", "memref.store %i, %a[%i] : memref<64xindex>")
    assert decorated(build(kernel("%a: memref<64xindex>", body, size=64)), "Coherent") == coherent


@pytest.mark.parametrize(
    ("arguments", "body", "message", "at"),
    [
        ("%v: vector<4xf32>", "", "vector cannot be an argument", "gpu.func"),
        ("%m: memref<4xbf16>", "", "bf16 is not supported", "gpu.func"),
        ("%m: memref<4xf32, 3>", "", "cannot bind workgroup", "gpu.func"),
        ("%m: memref<4xf32, 9>", "", "memory space 9", "gpu.func"),
        (
            "%a: memref<f32>, %b: memref<f32> {spirv.interface_var_abi = #spirv.interface_var_abi<(0, 0)>}",
            "",
            "both have",
            "gpu.func",
        ),
        (
            "%out: memref<?xf32>",
            "%m = memref.alloc(%i) : memref<?xf32>\nmemref.copy %m, %out : memref<?xf32> to memref<?xf32>",
            "cannot allocate at run time",
            "alloc",
        ),
        (
            "%out: memref<20000xf32>",
            "%m = memref.alloc() : memref<20000xf32>\nmemref.copy %m, %out : memref<20000xf32> to memref<20000xf32>",
            "past the limit",
            "alloc",
        ),
        (
            "%v: f32",
            "%m = memref.get_global @g : memref<f32>\nmemref.store %v, %m[] : memref<f32>",
            "needs a binding",
            "get_global",
        ),
    ],
)
def test_refuses(arguments, body, message, at):
    assert_refused(kernel(arguments, body, before="memref.global @g : memref<f32> = dense<0.0>"), message, at)
