"""Each model gives what NumPy does: as its front end wrote it, and after some of MLIR's own lowering."""

from itertools import cycle

import numpy as np
import pytest

from tests.compiler.kernels import assert_refused, build
from tests.compiler.linalg.models import MODELS, STAGES, inputs_of, text_of
from tests.compiler.mlir.reference import mlir_opt


def check(device, name, text, **options):
    inputs = inputs_of(name)
    found, expected = device.run(build(text, entry="main", **options), *inputs), MODELS[name][0](*inputs_of(name))
    for pair in zip(*(each if isinstance(each, tuple) else [each] for each in (found, expected)), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-4)
    np.testing.assert_equal(inputs, inputs_of(name))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MODELS)
def test_as_it_stands(device, name):
    check(device, name, text_of(name))


@pytest.mark.parametrize(("name", "stage"), [*zip(MODELS, cycle(STAGES), strict=False)])
def test_at_a_later_stage(device, name, stage):
    check(device, name, mlir_opt(text_of(name), *STAGES[stage]), vectorize=False)  # Tiles take longer.


SCHEDULES = {
    "forall": "%t, %loop = transform.structured.tile_using_forall %m tile_sizes [3, 2] : (OP) -> (OP, OP)",
    "masked vectors": """%t, %loops:3 = transform.structured.tile_using_for %m tile_sizes [3, 2, 4]
        : (OP) -> (OP, OP, OP, OP)
        transform.structured.vectorize %t vector_sizes [3, 2, 4] : OP""",
    "packed": '%t = transform.structured.pack %m packed_sizes = [3, 2, 4] : (OP) -> !transform.op<"linalg.generic">',
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_after_a_schedule_of_the_transform_dialect(device, tmp_path, name):
    script = f"""module attributes {{transform.with_named_sequence}} {{
        transform.named_sequence @__transform_main(%root: OP) {{
          %m = transform.structured.match ops{{["linalg.matmul"]}} in %root : (OP) -> OP
          {SCHEDULES[name]}
          transform.yield }} }}"""
    (path := tmp_path / "schedule.mlir").write_text(script.replace("OP", "!transform.any_op"))
    flags = f"--transform-preload-library=transform-library-paths={path}", "--transform-interpreter", "--canonicalize"
    check(device, "torch_linear", mlir_opt(text_of("torch_linear"), *flags))


def test_the_error_for_addresses_names_the_pass_that_took_them():
    text = mlir_opt(text_of("jax_rnn"), *STAGES["buffers"], "--buffer-deallocation-pipeline")
    assert_refused(text, "leave out mlir-opt's --buffer-deallocation-pipeline", "extract_aligned_pointer", entry="main")
