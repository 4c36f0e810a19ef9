import os
import pty
import subprocess
import sys

import pytest

import spvbin
from tests import kernel_cases
from tests.support import spvbin_cli

KERNEL = kernel_cases.source("basic_axpy")


@pytest.mark.parametrize(
    "saved",
    [
        KERNEL.encode(),
        KERNEL.encode("utf-8-sig"),
        KERNEL.encode("utf-16"),
        KERNEL.replace("\n", "\r\n").encode(),
        KERNEL.replace("\n", "\r").encode(),
        f"// na\xefve\n{KERNEL}".encode("latin-1"),
    ],
    ids=["clean", "BOM", "UTF-16", "CRLF", "CR", "Latin-1"],
)
def test_a_file_gives_the_same_binary_however_it_was_saved(saved):
    assert spvbin_cli("build", "-", "-o", "-", "--validate", stdin=saved).stdout == bytes(spvbin.compile(KERNEL))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (KERNEL.replace("%yv : f32", "%yw : f32").encode(), b"k.mlir:16:29: error: "),
        (b"\x03\x02\x23\x07" + bytes(16), b"k.mlir: error: this is a SPIR-V binary"),
        (b"ML\xefR\x0d", b"k.mlir: error: this is MLIR bytecode"),
        (b"// A shader.\n#version 450\n", b"k.mlir: error: this is GLSL"),
        (b"; SPIR-V\nOpCapability Shader\n", b"k.mlir: error: this is SPIR-V assembly text"),
        (b"", b"k.mlir:1:1: error: this file has no kernel"),
    ],
    ids=["typo", "binary", "bytecode", "glsl", "assembly", "empty"],
)
def test_a_failure_keeps_the_earlier_output(tmp_path, data, message):
    (tmp_path / "k.mlir").write_bytes(data)
    (tmp_path / "k.spv").write_bytes(b"old")
    done = spvbin_cli("build", "k.mlir", "-o", "k.spv", cwd=tmp_path)
    assert (done.returncode, done.stderr[: len(message)]) == (1, message)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"k.mlir": data, "k.spv": b"old"}


def test_the_input_is_never_overwritten(tmp_path):
    (tmp_path / "k.mlir").write_text(KERNEL)
    assert spvbin_cli("build", ".", "-o", ".", "--format", "mlir", cwd=tmp_path).returncode == 1
    assert (tmp_path / "k.mlir").read_text() == KERNEL


def test_the_depfile_never_replaces_the_input(tmp_path):
    (tmp_path / "k.mlir").write_text(KERNEL)
    assert spvbin_cli("build", "k.mlir", "-o", "k.spv", "--depfile", "./k.mlir", cwd=tmp_path).returncode == 2
    assert (tmp_path / "k.mlir").read_text() == KERNEL


def test_the_name_of_the_output_implies_its_format(tmp_path):
    spvbin_cli("build", "-", "-o", "k.h", stdin=KERNEL.encode(), cwd=tmp_path)
    assert "0x07230203" in (tmp_path / "k.h").read_text()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    for name, text in {"a.mlir": KERNEL, "bad.mlir": "nonsense", "deep/z.mlir": KERNEL, "notes.txt": ""}.items():
        (tmp_path / "in" / name).write_text(text)
    return tmp_path


def test_a_folder_is_mirrored_and_a_bad_file_does_not_stop_it(folder):
    done = spvbin_cli("build", "in", "-o", "out", cwd=folder)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, b"2 done, 1 failed")
    assert sorted(str(path.relative_to(folder)) for path in folder.glob("out/**/*.*")) == [
        "out/a.spv",
        "out/deep/z.spv",
    ]


def test_a_terminal_shows_progress(folder):
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-m", "spvbin", "build", "in", "-o", "out"], cwd=folder, stderr=terminal)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"[3/3] in/deep/z.mlir" in shown.read(4096)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-o", "-", "--workgroup-size", "0"],
        ["-o", "-", "--target-env", "metal"],
        ["-o", "-", "--depfile", "d"],
        ["-o", "x", "-"],
    ],
)
def test_bad_usage_ends_with_status_2(flags):
    assert spvbin_cli("build", "k.mlir", *flags).returncode == 2


def test_text_goes_to_standard_output_by_default():
    assert b"gpu.func @basic_axpy" in spvbin_cli("build", "-", "--format", "mlir", stdin=KERNEL.encode()).stdout


def test_a_missing_file_is_named():
    done = spvbin_cli("build", "absent.mlir", "-o", "-")
    assert (done.returncode, done.stderr) == (1, b"absent.mlir: error: No such file or directory\n")


def test_help_lists_the_commands_or_the_flags_of_one():
    bare, everything, one = spvbin_cli(), spvbin_cli("help"), spvbin_cli("help", "build")
    assert (bare.returncode, everything.returncode, one.returncode) == (2, 0, 0)
    assert b"reflect" in everything.stdout and bare.stderr == everything.stdout and b"--one-dispatch" in one.stdout
