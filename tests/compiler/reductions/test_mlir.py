"""Each way in which MLIR frees the order of a reduction, on the grid and in one dispatch."""

import numpy as np
import pytest

from spvbin.compiler import driver
from spvbin.errors import Source
from tests.compiler.loops.harness import assert_runs_like, build, function
from tests.compiler.reductions.harness import LONG, becoming, whole

ROW, CELL = "memref<?xf32>", "memref<f32>"
LOAD = f"%v = memref.load %a[%i] : {ROW}"
SUM = "^bb0(%l: f32, %r: f32): %s = arith.addf %l, %r : f32"
TOTALS = {
    "scf": f"""%t = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%start) -> f32 {{
        {LOAD} scf.reduce(%v : f32) {{ {SUM} scf.reduce.return %s : f32 }} }}
        memref.store %t, %out[] : {CELL}""",
    "affine": f"""%p = affine.parallel (%i) = (0) to (symbol(%n)) reduce ("addf") -> f32 {{
        {LOAD} affine.yield %v : f32 }}
        %t = arith.addf %start, %p : f32 memref.store %t, %out[] : {CELL}""",
    "reassoc": f"""scf.for %i = %c0 to %n step %c1 {{ {LOAD} %t = memref.load %out[] : {CELL}
        %s = arith.addf %t, %v fastmath<reassoc> : f32 memref.store %s, %out[] : {CELL} }}""",
    "linalg": f"linalg.reduce {{ arith.addf }} ins(%a : {ROW}) outs(%out : {CELL}) dimensions = [0]",
}


def total(form):
    head = f"%n = memref.dim %a, %c0 : {ROW} %start = memref.load %out[] : {CELL}"
    return function(f"%a: {ROW}, %out: {CELL}", f"{head}\n{TOTALS[form]}")


@pytest.mark.parametrize(("form", "one_dispatch"), [*((form, False) for form in TOTALS), ("linalg", True)])
def test_a_free_sum_of_any_length(device, form, one_dispatch):
    with becoming("W" if one_dispatch else "TW"):
        module = build(total(form), one_dispatch=one_dispatch)
    for length, groups in (LONG, None), (LONG, (3, 2, 1)), (5, None), (0, None):
        device.run(module, a := whole(length), out := np.array(7, np.float32), groups=groups)
        assert out == 7 + a.sum()


@pytest.mark.parametrize("form", TOTALS)
def test_strict_float_keeps_the_order(device, form):
    with becoming("I"):
        module = build(total(form), strict_float=True)
    device.run(module, a := np.random.default_rng(0).random(LONG, np.float32), out := np.zeros((), np.float32))
    assert out == np.cumsum(a)[-1]


@pytest.mark.parametrize(
    ("shape", "axis", "steps"), [((70, 333), 1, "T"), ((2, 20_000), 1, "TI"), ((3000, 36), 0, "GT")]
)
def test_an_extreme_along_each_axis_of_a_static_shape(device, shape, axis, steps):
    matrix, line = f"memref<{shape[0]}x{shape[1]}xf32>", f"memref<{shape[1 - axis]}xf32>"
    body = f"linalg.reduce {{ arith.minnumf }} ins(%a : {matrix}) outs(%out : {line}) dimensions = [{axis}]"
    a = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    a[0], a[:, 1] = np.nan, np.nan

    def reference(a, out):
        np.fmin(out, np.fmin.reduce(a, axis), out=out)

    with becoming(steps):
        text = function(f"%a: {matrix}, %out: {line}", body)
        assert_runs_like(device, text, reference, [a, whole(shape[1 - axis])], [None, (3, 2, 1)])


def test_rows_of_unknown_length_may_get_a_workgroup_each():
    matrix = "memref<?x?xf32>"
    body = f"linalg.reduce {{ arith.addf }} ins(%a : {matrix}) outs(%out : {ROW}) dimensions = [1]"
    module = driver.read(Source("kernel.mlir", function(f"%a: {matrix}, %out: {ROW}", body)))
    assert "grid: a_size0 workgroups" in driver.explain(module, driver.Options())


ARGMAX_UPDATES = {
    "torch": """%top = arith.maximumf %v, %best : f32
        %better = arith.cmpf ogt, %v, %best : f32
        %next = arith.select %better, %here, %at : i32""",
    "jax": """%greater = arith.cmpf ogt, %best, %v : f32
        %nan = arith.cmpf une, %best, %best : f32
        %stays = arith.ori %greater, %nan : i1
        %equal = arith.cmpf oeq, %best, %v : f32
        %earlier = arith.cmpi slt, %at, %here : i32
        %tie = arith.andi %equal, %earlier : i1
        %keeps = arith.ori %stays, %tie : i1
        %top = arith.select %stays, %best, %v : f32
        %next = arith.select %keeps, %at, %here : i32""",
}


@pytest.mark.filterwarnings("error::spvbin.SpvbinWarning")
@pytest.mark.parametrize("front_end", ARGMAX_UPDATES)
def test_an_argmax_as_front_ends_spell_it(device, front_end):
    rows, tops, places = f"tensor<3x{LONG}xf32>", "tensor<3xf32>", "tensor<3xi32>"
    text = f"""#row = affine_map<(i, j) -> (i)>
    func.func @main(%a: {rows}) -> ({tops}, {places}) {{
      %lowest = arith.constant dense<0xFF800000> : {tops}
      %first = arith.constant dense<0> : {places}
      %r:2 = linalg.generic
          {{indexing_maps = [affine_map<(i, j) -> (i, j)>, #row, #row], iterator_types = ["parallel", "reduction"]}}
          ins(%a : {rows}) outs(%lowest, %first : {tops}, {places}) {{
      ^bb0(%v: f32, %best: f32, %at: i32):
        %j = linalg.index 1 : index
        %here = arith.index_cast %j : index to i32
        {ARGMAX_UPDATES[front_end]}
        linalg.yield %top, %next : f32, i32
      }} -> ({tops}, {places})
      return %r#0, %r#1 : {tops}, {places}
    }}"""
    with becoming("TI"):
        module = build(text)
    a = whole(3, LONG, high=5000)
    a[1], a[2, -1] = -np.inf, 5000
    top, place = device.run(module, a)
    assert (top.tolist(), place.tolist()) == (a.max(1).tolist(), a.argmax(1).tolist())
