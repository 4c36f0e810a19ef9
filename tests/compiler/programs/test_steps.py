"""A host function becomes steps that do what it says."""

import numpy as np
import pytest

import spvbin
from spvbin.abi.integers import evaluate, variables_in
from spvbin.abi.program import LoopStep
from tests.compiler.programs.harness import build, described, for_each, function, launch, shown
from tests.support import tool

SIZE = "%n = memref.dim %x, %c0 : ROW\n"


def copy(source, target, count="%n", types=("ROW", "ROW"), change="%v = arith.addf %u, %u : f32"):
    load, store = f"%u = memref.load {source}[%i] : {types[0]}", f"memref.store %v, {target}[%i] : {types[1]}"
    return for_each(count, f"{load}\n{change}\n{store}")


def test_one_launch_is_a_plain_kernel(device):
    module = build(function("%x: ROW", SIZE + copy("%x", "%x")))
    assert b"spvbin.kernels 1 " in bytes(module) and [*described(module).dispatches] == ["main"]
    device.run(module, x := np.arange(9, dtype=np.float32))
    np.testing.assert_array_equal(x, np.arange(9) * 2)


STEPPED = function(
    "%x: ROW, %first: index, %last: index",
    f"""{SIZE} %t = memref.alloc(%n) : ROW
    scf.for %k = %first to %last step %c1 {{
      %word = arith.index_cast %k : index to i32
      %real = arith.sitofp %word : i32 to f32
      {copy("%x", "%t", change="%v = arith.addf %u, %real : f32")}
      %odd = arith.trunci %word : i32 to i1
      scf.if %odd {{ {copy("%t", "%x")} }} else {{
        scf.for %j = %c0 to %k step %c1 {{ {copy("%t", "%t", "%j")} }}
        {copy("%t", "%x", change="%v = arith.negf %u : f32")}
      }}
    }}""",
)


@pytest.mark.parametrize("again", [False, True])
def test_loops_and_branches_give_their_counters_to_the_launches(device, again):
    text = shown(STEPPED) if again else STEPPED
    tool("mlir-opt", stdin=text.encode())
    module = build(text)
    assert "main" not in described(module).dispatches
    for first, last in (-2, 6), (3, 3), (4, 1):
        expected = np.arange(7, dtype=np.float32)
        device.run(module, x := expected.copy(), first, last)
        for k in range(first, last):
            expected += k
            for j in range(k if k % 2 == 0 else 0):
                expected[:j] *= 2
            expected *= 2 if k % 2 else -1
        np.testing.assert_array_equal(x, expected)


def test_a_loop_ends_on_a_flag(device):
    test = """%u = memref.load %x[%c0] : ROW  %more = arith.cmpf olt, %u, %limit : f32
      %word = arith.extui %more : i1 to i32  memref.store %word, %flag[] : memref<i32>"""
    body = f"""{SIZE} %flag = memref.alloc() : memref<i32>  %zero = arith.constant 0 : i32
    {for_each("%c1", test)}
    scf.while : () -> () {{
      %set = memref.load %flag[] : memref<i32>  %go = arith.cmpi ne, %set, %zero : i32  scf.condition(%go)
    }} do {{ {copy("%x", "%x")} {for_each("%c1", test)} scf.yield }}"""
    module = build(function("%x: ROW, %limit: f32", body))
    for limit, factor in (0, 1), (100, 128), (1e9, 2**30):
        device.run(module, x := np.arange(1, 6, dtype=np.float32), limit)
        np.testing.assert_array_equal(x, np.arange(1, 6) * factor)


def test_temporaries_of_any_type_share_room_by_lifetime(device):
    types = ["f32", "f64", "f32", "f16", "f32", "f32", "f32"]
    body = SIZE + "".join(f"%t{k} = memref.alloc(%n) : memref<?x{type}>\n" for k, type in enumerate(types))
    names, types = ["%x", *(f"%t{k}" for k in range(len(types))), "%x"], ["f32", *types, "f32"]
    for k in range(len(names) - 1):
        old, new = types[k : k + 2]
        convert = f"%v = arith.{'extf' if old < new else 'truncf'} %u : {old} to {new}"
        change = {} if old == new else {"change": convert}
        body += copy(*names[k : k + 2], types=(f"memref<?x{old}>", f"memref<?x{new}>"), **change)
    module = build(function("%x: ROW", body))
    assert evaluate(described(module).scratch.size_bytes, [1024]) <= 1024 * (8 + 4)
    for size in 0, 1, 333:
        device.run(module, x := np.arange(size, dtype=np.float32))
        np.testing.assert_array_equal(x, np.arange(size) * 16)


def test_what_one_round_leaves_to_the_next_keeps_its_room(device):
    body = f"""{SIZE} %kept = memref.alloc(%n) : ROW {copy("%x", "%kept")}
    scf.for %k = %c1 to %n step %c1 {{
      {copy("%kept", "%kept")} {copy("%kept", "%x")}
      %t = memref.alloc(%k) : ROW {copy("%x", "%t", "%k")} {copy("%t", "%x", "%k")}
    }}"""
    device.run(build(function("%x: ROW", body)), x := np.ones(5, np.float32))
    np.testing.assert_array_equal(x, [256, 256, 256, 256, 64])


def test_a_temporary_takes_no_room_in_a_branch_that_is_not_taken():
    body = f"""{SIZE} %small = arith.cmpi slt, %n, %c100 : index
    scf.if %small {{ %m = arith.muli %n, %n : index  %t = memref.alloc(%m) : ROW
      {copy("%x", "%t")} {copy("%t", "%x")} }}"""
    assert evaluate(described(build(function("%x: ROW", body))).scratch.size_bytes, [40_000]) <= 128


def test_a_temporary_is_accessed_as_whole_vectors():
    def move(source, target):
        body = f"""%at = arith.muli %i, %c4 : index  %pad = arith.constant 0.0 : f32
          %v = vector.transfer_read {source}[%at], %pad {{in_bounds = [true]}} : ROW, vector<4xf32>
          vector.transfer_write %v, {target}[%at] {{in_bounds = [true]}} : vector<4xf32>, ROW"""
        return launch("%c1", body)

    body = f"{SIZE} %a = memref.alloc(%n) : ROW %b = memref.alloc(%n) : ROW"
    module = build(function("%x: ROW", body + move("%x", "%a") + move("%a", "%b") + move("%b", "%x")))
    assert len([*module.find("OpStore")]) == 3


def test_only_a_launch_that_depends_on_an_earlier_one_waits():
    body = f"""{SIZE} {copy("%x", "%y")} {copy("%x", "%z")} {copy("%y", "%x")}
    scf.for %k = %c0 to %n step %c1 {{ {copy("%w", "%w")} {copy("%z", "%z")} }} {copy("%x", "%y")}"""
    kernel = described(build(function("%x: ROW, %y: ROW, %z: ROW, %w: ROW", body)))
    assert [step.barrier for step in kernel.dispatches.values()] == [False, False, True, True, False, True]
    assert isinstance(kernel.steps[3], LoopStep)


def test_a_launch_may_have_more_blocks_than_a_grid_or_none(device):
    body = """%shared = memref.alloc() : memref<2xindex, 3>
      memref.store %i, %shared[%tx] : memref<2xindex, 3>  gpu.barrier
      %other = arith.subi %c1, %tx : index  %v = memref.load %shared[%other] : memref<2xindex, 3>
      %w = arith.addi %v, %gx : index  memref.store %w, %x[%i] : memref<?xindex>"""
    module = build(function("%x: memref<?xindex>, %n: index", launch("%n", body)))
    device.run(module, x := np.zeros(140_000, np.int32), 0)
    assert not x.any()
    device.run(module, x, 70_000)
    np.testing.assert_array_equal(x, (np.arange(140_000) ^ 1) + 70_000)


@pytest.mark.parametrize("groups", [None, 1, (7, 2, 3)])
def test_launches_of_a_constant_size_are_right_on_any_grid(device, groups):
    body = launch("%c3", "%u = memref.load %x[%i] : ROW  %v = arith.addf %u, %u : f32  memref.store %v, %x[%i] : ROW")
    device.run(build(function("%x: ROW", body * 2)), x := np.ones(16, np.float32), groups=groups)
    assert x.tolist() == [4] * 6 + [1] * 10


def test_a_temporary_whose_size_depends_on_data_is_refused():
    body = (
        f"%n = memref.load %size[] : memref<index>\n%t = memref.alloc(%n) : ROW {copy('%x', '%t')} {copy('%t', '%x')}"
    )
    with pytest.raises(spvbin.SourceError):
        build(function("%x: ROW, %size: memref<index>", body))


def test_many_temporaries_of_related_sizes_have_simple_places_and_do_not_overlap(device):
    lengths = [("addi", 1), ("addi", 3), ("addi", 4), ("muli", 3), ("muli", 40), ("muli", 300), ("subi", 0)]
    body = SIZE
    for k, (name, number) in enumerate(lengths):
        fill = f"%v = arith.constant {k}.0 : f32  memref.store %v, %t{k}[%i] : ROW"
        body += f"%m{k} = arith.{name} %n, %c{number} : index  %t{k} = memref.alloc(%m{k}) : ROW\n"
        body += for_each(f"%m{k}", fill)
    for k in range(len(lengths)):
        check = f"%v = memref.load %t{k}[%i] : ROW  %old = memref.atomic_rmw addf %v, %x[%c{k}] : (f32, ROW) -> f32"
        body += for_each(f"%m{k}", check)
    module = build(function("%x: ROW", body))
    assert len([*variables_in(described(module).scratch.size_bytes)]) <= 4
    device.run(module, x := np.zeros(31, np.float32))
    assert x[:7].tolist() == [k * length for k, length in enumerate([32, 34, 35, 93, 1240, 9300, 31])]
