"""`spvbin diff`, `link`, and `edit` on many files, as users type them."""

import os
import pty
import subprocess
import sys

import pytest

import spvbin
from tests.host.shaders import glsl
from tests.support import assert_valid, shuffled, spvbin_cli

TINT = "layout(binding = 5) uniform Tint { vec4 tint; };"


@pytest.fixture
def cli(tmp_path):
    """Runs a command, which must end with `status`, beside the folder `quad` of two stages."""
    (tmp_path / "quad").mkdir()
    (tmp_path / "quad/a.spv").write_bytes(glsl(TINT + "void main() { gl_Position = tint; }", "vert"))
    picture = "layout(binding = 2) uniform sampler2D picture;"
    (tmp_path / "quad/b.spv").write_bytes(glsl(TINT + picture + "void main() {}", "frag"))

    def run(line, status=0, stdin=b""):
        done = spvbin_cli(*line.split(), cwd=tmp_path, stdin=stdin)
        assert done.returncode == status, done.stderr
        return (done.stdout + done.stderr).decode(errors="replace")

    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_diff_tells_sameness_difference_and_trouble_apart(cli, tmp_path):
    assert cli("diff quad/a.spv -", stdin=bytes(shuffled(tmp_path / "quad/a.spv"))) == ""
    report = cli("diff quad/a.spv quad/b.spv -U 0", status=1)
    assert report.startswith("--- quad/a.spv\n+++ quad/b.spv\n@@ ") and "\x1b" not in report and "\n " not in report
    assert "absent.spv: error" in cli("diff quad/a.spv absent.spv", status=2)


@pytest.mark.parametrize(("flags", "coloured"), [([], True), (["--no-color"], False)])
def test_diff_is_coloured_on_a_terminal(cli, tmp_path, flags, coloured):
    spvbin.edit(tmp_path / "quad/b.spv", rebind={(0, 2): (0, 3)}).save(tmp_path / "c.spv")
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "spvbin", "diff", "quad/b.spv", "c.spv", *flags]
    subprocess.run(command, cwd=tmp_path, stdout=terminal, env=os.environ | {"NO_COLOR": ""}, timeout=300)
    os.close(terminal)
    with open(reader, "rb", buffering=0) as screen:
        assert (b"\x1b[31m-" in screen.read(4096)) == coloured


def test_link_joins_a_folder_and_edit_takes_it_apart(cli, tmp_path):
    cli("link quad -o both.spv")
    assert_valid(spvbin.load(tmp_path / "both.spv"))
    cli("edit both.spv -o a.spv --keep-entry main:vert --strip-reflection --canonical-ids")
    cli("edit quad/a.spv -o lean.spv --remove-unused")
    cli("diff a.spv lean.spv")


def test_link_destroys_no_input_and_names_the_files(cli, tmp_path):
    before = contents(tmp_path)
    assert "would replace the input" in cli("link quad -o quad/a.spv", status=1)
    assert "quad/a.spv and quad/a.spv both have" in cli("link quad/a.spv quad/a.spv -o out.spv", status=1)
    assert contents(tmp_path) == before


def test_edit_compacts_a_folder_as_one_pipeline_in_place(cli, tmp_path):
    assert "warning" in cli("edit quad/a.spv --compact-bindings -o alone.spv")
    assert cli("edit quad --compact-bindings -o quad") == ""
    blocks = [spvbin.reflect(tmp_path / "quad" / name).as_dict()["ubos"][0] for name in ("a.spv", "b.spv")]
    assert [block["binding"] for block in blocks] == [1, 1]


def test_a_failed_edit_of_many_files_changes_none(cli, tmp_path):
    before = contents(tmp_path)
    assert "quad/b.spv: no entry point would be left" in cli("edit quad --keep-entry main:vert -o quad", status=1)
    cli("edit quad --strip -o -", status=2)
    (tmp_path / "quad/c.spv").write_bytes(b"nothing")
    assert "c.spv: error" in cli("edit quad --strip -o quad", status=1)
    (tmp_path / "quad/c.spv").unlink()
    (tmp_path / "out/b.spv").mkdir(parents=True)
    cli("edit quad --strip -o out", status=1)
    assert contents(tmp_path) == before
