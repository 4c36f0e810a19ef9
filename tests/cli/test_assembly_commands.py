import os
import pty
import subprocess
import sys

import pytest

from tests.assembly.support import binary, sample, spirv_as, spirv_dis
from tests.support import FIXTURES, assert_valid, spvbin_cli

SOURCE = FIXTURES / "assembly/scale.spvasm"


def test_dis_reads_standard_input_by_default_and_takes_the_flags_of_spirv_dis():
    flags = ["raw_id", "no_indent", "no_header", "offsets", "comment", "nested_indent", "reorder_blocks", "color"]
    done = spvbin_cli("dis", *(f"--{flag.replace('_', '-')}" for flag in flags), stdin=sample("control_flow"))
    assert done.stdout.decode() == spirv_dis(sample("control_flow"), **dict.fromkeys(flags))


@pytest.mark.parametrize(("flags", "coloured"), [([], True), (["--no-color"], False), (["-o", "/dev/stdout"], False)])
def test_dis_colours_a_terminal(flags, coloured):
    ours, terminal = pty.openpty()
    command = [sys.executable, "-m", "spvbin", "dis", *flags]
    subprocess.run(command, input=binary(("OpTypeVoid", 1)), stdout=terminal, check=True)
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(terminal)


@pytest.mark.parametrize("data", [binary(("OpNop",), ("OpName", 1, 2))[:-4], binary(("OpNop",), ("OpName", 1))])
def test_a_damaged_file_gives_the_listing_so_far_and_keeps_the_output(data, tmp_path):
    (tmp_path / "out").write_text("old")
    done = spvbin_cli("dis", "-o", tmp_path / "out", stdin=data)
    assert (done.returncode, (tmp_path / "out").read_text()) == (1, "old")
    assert done.stdout.endswith(b" OpNop\n")
    assert done.stderr.startswith(b"<stdin>: error: word 6: OpName ")


def test_an_unknown_opcode_is_a_warning():
    done = spvbin_cli("dis", stdin=binary((65000,)))
    assert (done.returncode, done.stderr) == (0, b"<stdin>: warning: word 5: opcode 65000 is unknown\n")


def test_as_writes_out_spv_by_default(tmp_path):
    assert spvbin_cli("as", SOURCE, "--target-env=vulkan1.2", cwd=tmp_path).returncode == 0
    assert (tmp_path / "out.spv").read_bytes() == spirv_as(SOURCE.read_text(), "--target-env", "vulkan1.2")


def test_as_writes_a_broken_binary_if_raw_words_ask_for_one():
    assert spvbin_cli("as", "-o", "-", stdin=b"!0x50011 !1").stdout == spirv_as("!0x50011 !1")


def test_folders_go_to_text_and_back_past_a_bad_file(tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/bad.spv").write_bytes(sample("scale")[:-2])
    (tmp_path / "in/sub/good.spv").write_bytes(sample("strings"))
    done = spvbin_cli("dis", "--lossless", "in", "-o", "text", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, b"")
    assert spvbin_cli("as", "text", "-o", "back", cwd=tmp_path).returncode == 0
    assert [path.read_bytes() for path in (tmp_path / "back").rglob("*.spv")] == [sample("strings")]


@pytest.mark.parametrize(
    "args",
    [["dis", "--lossless", "--no-header"], ["as", "--target-env", "vulkan9"], ["as", SOURCE, SOURCE], ["val", "-x"]],
)
def test_bad_usage_has_status_2(args):
    assert spvbin_cli(*args).returncode == 2


def test_val_passes_on_the_verdict_of_spirv_val():
    assert_valid(sample("scale"))
    assert spvbin_cli("val", "--target-env", "vulkan1.1", stdin=sample("scale")).returncode == 0
    done = spvbin_cli("val", "--target-env", "vulkan1.0", stdin=sample("scale"))
    assert done.returncode == 1
    assert b"version 1.3" in done.stderr


def test_version_is_shown():
    assert spvbin_cli("dis", "--version").stdout.startswith(b"spvbin ")
