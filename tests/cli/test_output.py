"""No command loses a file, and a fault in writing names the place that the user gave."""

import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

import spvbin
from spvbin.files import write_together
from tests.support import ROOT


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    (folder / "d").mkdir()
    source = (ROOT / "examples/saxpy/saxpy.mlir").read_text()
    module = spvbin.compile(source)
    for place in (folder, folder / "d"):
        (place / "k.mlir").write_text(source)
        (place / "k.spvasm").write_text("; Mine\n" + spvbin.disassemble(module))
        (place / "k.json").write_text("{}")
        module.save(place / "k.spv")
    np.save(folder / "x.npy", np.ones(3, np.float32))
    np.save(folder / "y.npy", np.ones(3, np.float32))
    (folder / "link.h").symlink_to("k.spv")
    return folder


@pytest.fixture
def shell(original, tmp_path):
    shutil.copytree(original, tmp_path, symlinks=True, dirs_exist_ok=True)

    def run(line):
        script = f'spvbin() {{ {shlex.quote(sys.executable)} -m spvbin "$@"; }}; {line}'
        done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert "Traceback" not in done.stderr and "Exception" not in done.stderr, done.stderr
        return done

    return run


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "dis k.spv -o k.spv",
        "dis k.spv -o d/../link.h",
        "dis -o k.spv < k.spv",
        "dis k.spv >> k.spv",
        "dis k.spv -o /dev/stdout >> k.spv",
        "dis d --format mlir -o d",
        "dis d -o d/",
        "dis k.spv -o .",
        "as k.spvasm -o k.spvasm",
        "as k.spvasm k.spv -o .",
        "reflect k.spv -o k.spv",
        "reflect d --json -o d",
        "embed k.spv -o link.h",
        "build k.mlir -o k.mlir",
        "run k.spv 2 x.npy y.npy -o y.npy",
        "run k.mlir 2 x.npy y.npy -o k.mlir",
        "run k.spv --bind 1=x.npy --bind 2=y.npy -o x.npy",
        "run k.spv --push a=x.npy -o x.npy",
    ],
)
def test_no_input_or_source_is_replaced(shell, original, tmp_path, line):
    done = shell(f"spvbin {line}")
    assert done.returncode and "would" in done.stderr
    assert contents(tmp_path) == contents(original)


def test_what_is_generated_beside_its_source_can_be_made_again(shell, tmp_path):
    (tmp_path / "d/k.json").unlink()
    steps = "spvbin reflect d --json -o d && spvbin reflect d -o d && spvbin build d --format c -o d"
    assert shell(f"{steps} && sed -i s/saxpy/other/ d/k.mlir && spvbin build d -o d && {steps}").returncode == 0
    assert all("other" in (tmp_path / f"d/k.{suffix}").read_text() for suffix in ("json", "txt", "h"))


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/dev/fd/5", "alias"])
def test_an_open_descriptor_is_written_where_it_stands(shell, tmp_path, name):
    (tmp_path / "alias").symlink_to("/dev/stdout")
    shell(f"{{ echo first; spvbin dis k.spv -o {name} 5>&1; echo last; }} > log")
    lines = (tmp_path / "log").read_text().splitlines()
    assert (lines[0], lines[1], lines[-1]) == ("first", "; SPIR-V", "last")


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_a_reader_that_has_had_enough_is_no_fault(shell, tmp_path, name):
    (tmp_path / "long.spvasm").write_text("OpNop\n" * 50_000)
    done = shell(f"set -o pipefail; spvbin as long.spvasm -o {name} | head -c 1 > /dev/null")
    assert (done.returncode, done.stderr) == (0, "")


def test_an_output_that_is_spelt_as_a_folder_is_one(shell, tmp_path):
    assert shell("spvbin dis k.spv -o new/ && spvbin as new/k.spvasm -o new").returncode == 0
    assert sorted(os.listdir(tmp_path / "new")) == ["k.spv", "k.spvasm"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dis k.spv >&-", "<stdout>: error: Bad file descriptor"),
        ("dis <&-", "<stdin>: error: Bad file descriptor"),
        ("dis k.spv -o /dev/stdout >&-", "/dev/stdout: error: Bad file descriptor"),
        ("reflect k.spv > /dev/full", "<stdout>: error: No space left on device"),
        ("dis k.spv -o /dev/full", "/dev/full: error: No space left on device"),
        ("dis k.spv -o k.mlir/out", "k.mlir/out: error: Not a directory"),
        ("dis d -o k.spvasm", "k.spvasm: error: Not a directory"),
        ("dis k.spv -o absent/out", "absent/out: error: No such file or directory"),
        ("as k.spvasm -o ''", "'': error: No such file or directory"),
        ("run k.spv 2 x.npy y.npy -o new/", "new/: error: Is a directory"),
    ],
)
def test_a_fault_names_its_file(shell, original, tmp_path, line, message):
    done = shell(f"spvbin {line}")
    assert (done.returncode, done.stderr.splitlines()[0]) == (1, message)
    assert contents(tmp_path) == contents(original)


def test_messages_never_join_the_output_when_standard_error_is_closed(shell):
    done = shell("spvbin dis k.spv absent.spv 2>&-")
    assert (done.returncode, done.stdout) == (1, shell("spvbin dis k.spv").stdout)


def test_files_that_belong_together_are_replaced_together(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(spvbin.SpvbinError, match="absent/b"):
        write_together([(tmp_path / "a", b"new"), (tmp_path / "absent/b", b"new")])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
