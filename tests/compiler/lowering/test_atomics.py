import numpy as np
import pytest

from spvbin import SpvbinWarning
from spvbin.compiler import driver
from spvbin.errors import Source
from tests.compiler.kernels import assert_refused, build, kernel, memref, opnames

# Each kind's NumPy function, and the letter of the dtype that it works on.
KINDS = {
    "addi": (np.add, "i"),
    "muli": (np.multiply, "i"),
    "andi": (np.bitwise_and, "i"),
    "ori": (np.bitwise_or, "i"),
    "xori": (np.bitwise_xor, "i"),
    "maxs": (np.maximum, "i"),
    "mins": (np.minimum, "i"),
    "maxu": (np.maximum, "u"),
    "minu": (np.minimum, "u"),
    "addf": (np.add, "f"),
    "mulf": (np.multiply, "f"),
    "maximumf": (np.maximum, "f"),
    "minimumf": (np.minimum, "f"),
    "maxnumf": (np.fmax, "f"),
    "minnumf": (np.fmin, "f"),
}
SPACES = {"workgroup": "#gpu.address_space<workgroup>", "image": "#spirv.storage_class<Image>"}


def contended(kinds, type, space):
    """Row `k` of %totals combines column `i mod 4` of %x by the kind `kinds[k]`, from 32 invocations."""
    rows = memref((len(kinds), 4), type, SPACES["image"] if space == "image" else "")
    shared = memref((len(kinds), 4), type, SPACES["workgroup"])
    target, target_type = ("%shared", shared) if space == "workgroup" else ("%totals", rows)
    body = f"%v = memref.load %x[%i] : memref<32x{type}>\n%bin = arith.andi %i, %c3 : index\n" + "\n".join(
        f"%old{at} = memref.atomic_rmw {kind} %v, {target}[%c{at}, %bin] : ({type}, {target_type}) -> {type}"
        for at, kind in enumerate(kinds)
    )
    if space == "workgroup":
        body = f"""%shared = memref.alloc() : {shared}
            %first = arith.cmpi eq, %i, %c0 : index
            scf.if %first {{ memref.copy %totals, %shared : {rows} to {shared} }}
            gpu.barrier\n{body}\ngpu.barrier
            scf.if %first {{ memref.copy %shared, %totals : {shared} to {rows} }}"""
    return kernel(f"%x: memref<32x{type}>, %totals: {rows}", body, size=32)


@pytest.mark.parametrize(
    ("type", "space"),
    [(type, "buffer") for type in ("i8", "i16", "i32", "i64", "f16", "f32", "f64")]
    + [(type, "workgroup") for type in ("i8", "i32", "f16", "f32")]
    + [("i32", "image")],
)
def test_every_kind_loses_no_update(device, type, space):
    width, is_float = int(type[1:]) // 8, type[0] == "f"
    kinds = [kind for kind, (_, letter) in KINDS.items() if (letter == "f") == is_float]
    choices = [-2, -1, -0.5, 0.5, 1, 2] if is_float else [-101, -7, -1, 3, 5, 77]
    x = np.random.default_rng(5).choice(choices, (8, 4)).astype(f"{type[0]}{width}")
    if is_float:
        x[3, 0] = np.nan
    totals = np.ones((len(kinds), 4), x.dtype)
    device.run(build(contended(kinds, type, space)), x.ravel(), totals, groups=1)
    for kind, row in zip(kinds, totals, strict=True):
        function, dtype = KINDS[kind][0], np.dtype(f"{KINDS[kind][1]}{width}")
        expected = function.reduce(x.view(dtype), dtype=dtype, initial=1)
        np.testing.assert_array_equal(row.view(dtype), expected, err_msg=kind)


@pytest.mark.parametrize(("type", "dtype"), [("i32", "i4"), ("f32", "f4"), ("i16", "i2")])
def test_assign_hands_each_value_on_once(device, type, dtype):
    body = f"""%mine = memref.load %x[%i] : memref<64x{type}>
        %old = memref.atomic_rmw assign %mine, %cell[%c1] : ({type}, memref<2x{type}>) -> {type}
        memref.store %old, %x[%i] : memref<64x{type}>"""
    x, cell = np.arange(1, 65, dtype=dtype), np.array([-5, 0], dtype)
    device.run(build(kernel(f"%x: memref<64x{type}>, %cell: memref<2x{type}>", body, size=16)), x, cell, groups=4)
    assert sorted([*x, cell[1]]) == list(range(65))
    assert cell[0] == -5


@pytest.mark.parametrize("private", [False, True])
def test_a_generic_update_applies_its_body(device, private):
    body = f"""%one = arith.constant 1.0 : f32
        %own = memref.alloca() : memref<f32>
        memref.store %one, %own[] : memref<f32>
        %old = memref.generic_atomic_rmw {"%own" if private else "%cell"}[] : memref<f32> {{
        ^bb0(%current: f32):
          %twice = arith.addf %current, %current : f32
          %next = arith.addf %twice, %one : f32
          memref.atomic_yield %next : f32
        }}
        %now = memref.load %own[] : memref<f32>
        %sum = arith.addf %old, %now : f32
        memref.store %sum, %seen[%i] : memref<16xf32>"""
    cell, seen = np.zeros((), np.float32), np.zeros(16, np.float32)
    device.run(build(kernel("%cell: memref<f32>, %seen: memref<16xf32>", body, size=8)), cell, seen, groups=2)
    assert (cell, sorted(seen)) == ((0, [4] * 16) if private else (2**16 - 1, [2**n for n in range(16)]))


def test_float_addition_is_one_instruction_where_the_target_has_it(device):
    vce = "#spirv.vce<v1.3, [Shader, AtomicFloat32AddEXT], [SPV_EXT_shader_atomic_float_add]>"
    plain = contended(["addf"], "f32", "buffer")
    native = build(
        f"module attributes {{spirv.target_env = #spirv.target_env<{vce}, #spirv.resource_limits<>>}} {{{plain}}}"
    )
    assert [name for name in opnames(native) if "Atomic" in name] == ["OpAtomicFAddEXT"]
    assert "OpAtomicFAddEXT" not in opnames(build(plain))
    totals = np.zeros((1, 4), np.float32)
    device.run(native, np.arange(32, dtype=np.float32), totals, groups=1)
    np.testing.assert_array_equal(totals[0], np.arange(32).reshape(8, 4).sum(axis=0))


def test_float_addition_is_one_instruction_where_the_device_has_it(device):
    root = driver.read(Source("kernel.mlir", contended(["addf"], "f32", "buffer")))
    module = driver.compile_ir(root, driver.Options(device=device._profile))
    assert ("OpAtomicFAddEXT" in opnames(module)) == ("shaderBufferFloat32AtomicAdd" in device._profile.float_atomics)
    device.run(module, np.arange(32, dtype=np.float32), totals := np.zeros((1, 4), np.float32), groups=1)
    np.testing.assert_array_equal(totals[0], np.arange(32).reshape(8, 4).sum(axis=0))


def test_a_narrow_update_never_reaches_past_its_memref():
    body = "%old = memref.atomic_rmw addi %v, %m[%i] : (i8, memref<7xi8>) -> i8"
    assert_refused(kernel("%v: i8, %m: memref<7xi8>", body), "whole words", "atomic_rmw")


def test_a_narrow_update_of_a_dynamic_buffer_warns_that_it_takes_whole_words(device):
    body = "%old = memref.atomic_rmw addi %v, %m[%c6] : (i8, memref<?xi8>) -> i8"
    with pytest.warns(SpvbinWarning, match="whole words for %m"):
        module = build(kernel("%v: i8, %m: memref<?xi8>", body, size=8))
    m = np.arange(7, dtype=np.int8)
    device.run(module, -3, m, groups=2)
    assert m.tolist() == [0, 1, 2, 3, 4, 5, 6 - 48]


def test_a_flag_in_workgroup_memory_can_be_set_atomically(device):
    body = """%false = arith.constant false
        memref.store %false, %any[] : memref<i1, 3>
        gpu.barrier
        %mine = memref.load %x[%i] : memref<8xi1>
        %old = memref.atomic_rmw ori %mine, %any[] : (i1, memref<i1, 3>) -> i1
        gpu.barrier
        %found = memref.load %any[] : memref<i1, 3>
        memref.store %found, %x[%i] : memref<8xi1>"""
    x = np.arange(8) == 6
    device.run(build(kernel("%x: memref<8xi1>", body, size=4, clauses="workgroup(%any: memref<i1, 3>)")), x, groups=2)
    assert x.tolist() == [False] * 4 + [True] * 4
