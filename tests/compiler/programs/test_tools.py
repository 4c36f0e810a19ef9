"""One compiled program, with constants, results and a loop that ends on data, through every tool."""

import numpy as np
import pytest

import spvbin
from spvbin.compiler.dialect import to_mlir
from spvbin.gpu import Array2D
from tests.compiler.programs.harness import build, described, shown
from tests.host.application import run_application

WEIGHTS = np.random.default_rng(0).integers(-4, 5, (48, 32)).astype(np.float32)
X = (np.arange(200 * 48, dtype=np.float32) % 7).reshape(200, 48)


@spvbin.kernel
def layer(x: Array2D[np.float32], limit: np.float32):
    hidden, rounds = np.maximum(x @ WEIGHTS, 0), np.int32(0)
    while hidden.max() > limit:
        hidden *= np.float32(0.5)
        rounds += np.int32(1)
    return hidden.sum(axis=1), rounds


SUMS, ROUNDS = layer.py_func(X, np.float32(2**-10))


@pytest.fixture(scope="module")
def module():
    return build(layer.mlir())


TOOLS = {
    "edit": lambda module: spvbin.edit(module, strip=True, canonical_ids=True, rebind={(0, 0): (1, 3)}),
    "dialect": lambda module: spvbin.compile(to_mlir(module)),
    "format mlir": lambda _: build(shown(layer.mlir())),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_it_still_runs(device, module, tool):
    sums, rounds = device.run(TOOLS[tool](module), X, 2**-10)
    assert (sums.tolist(), rounds) == (SUMS.tolist(), ROUNDS)


def test_a_report_names_its_buffers_and_conditions(module):
    report = spvbin.reflect(module).as_dict()
    assert [one["name"] for one in report["bindings"]] == ["x", "result0", "result1", "scratch", "constants"]
    assert report["kernels"][0]["preconditions"] == ["x_size1 == 48"]
    assert described(module).constants.size_bytes == WEIGHTS.nbytes


def test_an_explanation_for_a_call_has_its_numbers():
    text = layer.explain(X, np.float32(1))
    assert "result0: f32[200]" in text and "hidden: f32[200, 32]" in text and "x_size0" not in text


RUN = """
k_push push = {.x_size0 = 200, .x_size1 = 48, .limit = 1.0f / 1024};
Buffer all[] = {make_buffer(200 * 48 * 4), make_buffer(k_result0_size(&push)), make_buffer(k_result1_size(&push)),
    make_buffer(k_scratch_size(&push)), make_buffer(K_CONSTANTS_SIZE), make_buffer(K_FLAGS_SIZE)};
for (int i = 0; i < 200 * 48; i++) ((float *)all[0].data)[i] = i % 7;
memset(all[3].data, 0xff, k_scratch_size(&push));
memcpy(all[4].data, k_constants, K_CONSTANTS_SIZE);
k_program program;
CHECK(k_create(&program, device, VK_NULL_HANDLE, NULL));
k_bind(&program, &(k_buffers){all[0].info, all[1].info, all[2].info, all[3].info, all[4].info,
    all[5].info, all[5].data});
for (int batch = 0; batch <= 3; batch += 3) {
    k_cursor cursor = k_start(&push);
    for (VkResult status = VK_INCOMPLETE; status == VK_INCOMPLETE; submit_and_wait())
        status = CHECK(k_record_batch(&program, begin_commands(), &cursor, batch));
    printf("%.9g %d ", ((float *)all[1].data)[199], *(int *)all[2].data);
}
k_destroy(&program);
for (int i = 0; i < 6; i++) free_buffer(all[i]);
"""


@pytest.mark.usefixtures("device")
def test_it_runs_from_c_under_synchronization_validation(tmp_path, module):
    printed = run_application(tmp_path, spvbin.embed(module, name="k", strip=True), RUN)
    assert printed == f"{SUMS[199]:.9g} {ROUNDS} " * 2
