"""`spvbin build --checked`: a built Python kernel reports what a call of it would raise."""

import numpy as np
import pytest

import spvbin
from tests.host.application import run_application
from tests.support import spvbin_cli

SOURCE = """
import numpy as np
import spvbin
from spvbin.gpu import Array1D

@spvbin.kernel
def gather(table: Array1D[np.int32], at: Array1D[np.int32], out: Array1D[np.int32]):
    for i in range(len(at)):
        out[i] = table[at[i]]

@spvbin.kernel
def chase(following: Array1D[np.int32], start: int):
    assert start >= 0
    while following[start] != -1:
        start = int(following[start])
    return start

@spvbin.kernel
def ratios(x: Array1D[np.float32], at: Array1D[np.int32]):
    return x[at] / x.sum()

@spvbin.kernel(workgroup_size=4)
def explicit(x: Array1D[np.int32]):
    x[0] = 1
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    (source := tmp_path_factory.mktemp("checked") / "kernels.py").write_text(SOURCE)
    done = spvbin_cli("build", source, "--checked", "--validate", "-o", "-")
    assert done.returncode == 0 and b"explicit is built without checks" in done.stderr
    return spvbin.load(done.stdout)


def test_it_gives_the_result_or_the_exception_and_its_line(device, built):
    x = np.float32([1, 3, 4])
    assert device.run(built, np.int32([2, -1, 1]), 0, entry="chase") == 1
    assert device.run(built, x, np.int32([-1, 0]), entry="ratios").tolist() == [0.5, 0.125]
    for entry, arguments, message in [
        ("chase", (np.int32([1, 7]), 0), "kernels.py:14: IndexError"),
        ("chase", (np.int32([-1]), -1), "kernels.py:13: AssertionError.*start >= 0"),
        ("ratios", (x, np.int32([0, 3])), "kernels.py:20: IndexError"),
    ]:
        with pytest.raises(spvbin.SpvbinError, match=message):
            device.run(built, *arguments, entry=entry)


@pytest.mark.usefixtures("device")
def test_the_run_command_checks_a_python_file(tmp_path):
    (tmp_path / "kernels.py").write_text(SOURCE)
    np.save(tmp_path / "following.npy", np.int32([5]))
    done = spvbin_cli("run", tmp_path / "kernels.py", "--entry", "chase", tmp_path / "following.npy", "0")
    assert done.returncode == 1 and b"kernels.py:14: IndexError" in done.stderr and b"without checks" not in done.stderr


GATHER = """
Buffer all[] = {make_buffer(12), make_buffer(8), make_buffer(8), make_buffer(4)};
memcpy(all[0].data, (int[]){10, 20, 30}, 12);
k_program program;
CHECK(k_create(&program, device, VK_NULL_HANDLE, NULL));
k_bind(&program, &(k_buffers){.table = all[0].info, .at = all[1].info, .out = all[2].info, .failure = all[3].info});
for (int last = 3; last >= 2; last--) {
    memcpy(all[1].data, (int[]){0, last}, 8);
    CHECK(k_record(&program, begin_commands(), &(k_push){.table_size0 = 3, .at_size0 = 2, .out_size0 = 2}));
    submit_and_wait();
    const char *message = k_failures[*(int32_t *)all[3].data];
    if (message) puts(message); else printf("%d\\n", ((int *)all[2].data)[1]);
}
k_destroy(&program);
for (int i = 0; i < 4; i++) free_buffer(all[i]);
"""


@pytest.mark.usefixtures("device")
def test_a_c_application_finds_the_message(tmp_path, built):
    header = spvbin.embed(spvbin.edit(built, keep_entry="gather"), name="k")
    assert run_application(tmp_path, header, GATHER).splitlines() == [
        "kernels.py:9: IndexError: index ? is out of bounds for axis 0 with size ?",
        "30",
    ]
