"""`spvbin reflect`, `embed`, `edit` and `run`, as users type them."""

import io
import json
import sys

import numpy as np
import pytest

import spvbin
from spvbin.cli import main
from tests.host.samples import sample
from tests.host.shaders import AXPY, axpy, glsl
from tests.support import FIXTURES

DOUBLE = """
import numpy as np
import spvbin
from numpy.typing import NDArray

@spvbin.kernel
def double(x: NDArray[np.float32]) -> None:
    for i in range(len(x)):
        x[i] *= 2
"""
COUNT = """gpu.module @m { gpu.func @count(%n: memref<1xi32>) kernel {
  %first = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %old = memref.atomic_rmw addi %one, %n[%first] : (i32, memref<1xi32>) -> i32
  gpu.return
} }"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command, which must end with `status`, in a folder of modules and arrays."""
    axpy().save(tmp_path / "axpy.spv")
    (tmp_path / "plain.spv").write_bytes(glsl(AXPY))
    (tmp_path / "blocks.spv").write_bytes(sample("blocks"))
    np.save(tmp_path / "x.npy", np.arange(5, dtype=np.float32))
    np.save(tmp_path / "y.npy", np.ones(5, np.float32))
    np.save(tmp_path / "objects.npy", np.array([{}]))
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            sys.exit(main([*line.split(), *map(str, more)]))
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


def test_reflect_prints_a_table_or_json(cli):
    assert "best grid (x_size0 ceildiv 4, 1, 1)" in cli("reflect axpy.spv")
    assert json.loads(cli("reflect - --json", stdin=bytes(axpy()))) == spvbin.reflect(axpy()).as_dict()


def test_reflect_takes_a_folder_and_goes_on_past_a_bad_file(cli, tmp_path):
    assert [json.loads(line)["file"] for line in cli("reflect --json axpy.spv plain.spv").splitlines()] == [
        "axpy.spv",
        "plain.spv",
    ]
    (tmp_path / "bad.spv").write_bytes(b"nothing")
    assert "bad.spv: error" in cli("reflect . --json -o out", status=1)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["axpy.json", "blocks.json", "plain.json"]


def test_embed_takes_language_and_name_from_the_output(cli, tmp_path):
    cli("embed axpy.spv -o my-kernel.comp.h")
    cli("embed axpy.spv -o kernel.rs --name other")
    assert "uint32_t my_kernel_comp_words[]" in (tmp_path / "my-kernel.comp.h").read_text()
    assert "pub mod other {" in (tmp_path / "kernel.rs").read_text()
    assert "--format" in cli("embed axpy.spv -o axpy.spv", status=2)


def test_embed_writes_many_modules_to_one_file_or_to_a_folder(cli, tmp_path):
    cli("embed axpy.spv blocks.spv -o all.h --strip")
    assert all(f"uint32_t all_{name}_words[]" in (tmp_path / "all.h").read_text() for name in ("axpy", "blocks"))
    cli("embed . -o source --format rust")
    assert sorted(path.name for path in (tmp_path / "source").iterdir()) == ["axpy.rs", "blocks.rs", "plain.rs"]
    assert "for one output" in cli("embed . -o source --name k", status=2)


def test_edit_takes_every_change_at_once_and_may_replace_its_input(cli, tmp_path):
    cli(
        "edit blocks.spv -o blocks.spv --strip --rebind 0:1=2:0 --rebind 1=3 --compact-bindings"
        " --specialize 7=-1.5 --specialize fast=false --specialize 11=0xff --rename-entry main=blur"
    )
    changes = {
        "rebind": {(0, 1): (2, 0), 1: 3},
        "specialize": {7: -1.5, 9: 0, 11: 255},
        "rename_entry": {"main": "blur"},
    }
    expected = spvbin.edit(sample("blocks"), strip=True, compact_bindings=True, **changes)
    assert (tmp_path / "blocks.spv").read_bytes() == bytes(expected)


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--rebind 0:0=0:1", 1),
        ("--rebind 0:0=1", 2),
        ("--rebind a=b", 2),
        ("--rebind 0:0=5:5 --rebind 0:0=6:6", 2),
        ("--specialize 7=x", 2),
        ("--specialize 7=1e999", 2),
        ("--rename-entry main", 2),
    ],
)
def test_a_failed_edit_writes_nothing(cli, tmp_path, flags, status):
    cli(f"edit blocks.spv -o out.spv {flags}", status=status)
    assert not (tmp_path / "out.spv").exists()


@pytest.mark.usefixtures("device")
class TestRun:
    def test_what_is_written_is_saved_by_name_and_the_inputs_stay(self, cli, tmp_path):
        cli("run axpy.spv -2e0 x.npy y.npy -o out.npz --time --device 0")
        assert {name: array.tolist() for name, array in np.load(tmp_path / "out.npz").items()} == {
            "y": [1, -1, -3, -5, -7]
        }
        assert np.load(tmp_path / "y.npy").tolist() == [1] * 5

    def test_mlir_is_compiled_from_a_file_or_from_standard_input(self, cli):
        path = FIXTURES / "kernels/loops_scale_tail.mlir"
        expected = "y =\n[1. 3. 5. 7. 9.]\n"
        assert cli("run", path, 2, "x.npy", "y.npy") == expected
        assert cli("run - 2 x.npy y.npy", stdin=path.read_bytes()) == expected
        assert cli("run - 2 x.npy y.npy", stdin=bytes(axpy())) == expected

    def test_python_is_compiled_and_a_workgroup_size_can_be_given(self, cli, tmp_path):
        (tmp_path / "double.py").write_text(DOUBLE)
        (tmp_path / "count.mlir").write_text(COUNT)
        np.save("n.npy", np.zeros(1, np.int32))
        assert cli("run double.py x.npy") == "x =\n[0. 2. 4. 6. 8.]\n"
        assert cli("run count.mlir n.npy --workgroup-size 3,2 --groups 5") == "n =\n[30]\n"

    def test_another_module_takes_bindings_and_is_saved_by_slot(self, cli, tmp_path):
        cli("run plain.spv --bind 0:1=x.npy --bind Y=y.npy --push a=0.5 --push n=3 --groups 2,1 -o out.npz")
        assert {name: array.tolist() for name, array in np.load(tmp_path / "out.npz").items()} == {
            "0:2": [1, 1.5, 2, 1, 1]
        }

    @pytest.mark.parametrize(
        ("line", "status", "message"),
        [
            ("axpy.spv two x.npy y.npy", 1, "`two` is neither a number nor a .npy file"),
            ("axpy.spv 2 absent.npy y.npy", 1, "absent.npy: error: No such file"),
            ("axpy.spv 2 axpy.spv y.npy", 1, "axpy.spv is not a .npy file"),
            ("axpy.spv 2 objects.npy y.npy", 1, "objects.npy is not a .npy file of numbers"),
            ("axpy.spv 2 x.npy y.npy --device abacus", 1, "no Vulkan device matches"),
            ("plain.spv 2 x.npy y.npy", 1, "no kernel description"),
            ("axpy.spv --workgroup-size 8", 2, "a binary has its own"),
            ("plain.spv --groups 1x1", 2, "one to three counts"),
            ("plain.spv x.npy --bind 1=x.npy", 2, "not both"),
        ],
    )
    def test_a_fault_is_explained(self, cli, line, status, message):
        assert message in cli(f"run {line}", status=status)
