"""Make, Ninja and CMake rebuild a kernel when, and only when, one of its files has changed."""

import os
import shlex
import shutil
import sys

import pytest

from spvbin.cli.depfile import Depfile
from tests.support import ROOT, spvbin_cli, tool

KERNEL = """
import numpy as np
import spvbin
from numpy.typing import NDArray
from helper import FACTOR

@spvbin.kernel
def scale(x: NDArray[np.float32]) -> None:
    for i in range(len(x)):
        x[i] *= FACTOR
"""
PAST, FUTURE = (1e9, 1e9), (4e9, 4e9)


def builds(folder, *command):
    """Whether the command ran the recipe, which leaves a mark."""
    (folder / "mark").unlink(missing_ok=True)
    tool(*command, "-C", folder)
    return (folder / "mark").exists()


@pytest.mark.parametrize("program", ["make", "ninja"])
@pytest.mark.parametrize("name", ["plain", "a=b", "a += b", "my $kernel #1", "50%", "a:b", "café (copy)"])
@pytest.mark.parametrize("place", ["only source", "second source", "target"])
def test_any_name_can_be_changed_or_deleted(tmp_path, monkeypatch, program, name, place):
    monkeypatch.chdir(tmp_path)
    target = f"{name}.spv" if place == "target" else "k.spv"
    sources = {"only source": [f"{name}.py"], "second source": ["k.py", f"{name}.py"], "target": ["k.py"]}[place]
    depfile = Depfile("written.d", [])
    depfile.add(target, sources)
    depfile.write()
    for source in sources:
        (tmp_path / source).touch()
        os.utime(source, PAST)
    (tmp_path / "recipe").write_text(f"touch mark {shlex.quote(target)}; cp written.d k.d")
    (tmp_path / "Makefile").write_text("include written.d\n%.spv:\n\tsh recipe\n")
    output = target.replace("$", "$$").replace(" ", "$ ").replace(":", "$:")
    (tmp_path / "build.ninja").write_text(
        f"rule r\n command = sh recipe\n depfile = k.d\n deps = gcc\nbuild {output}: r\n"
    )
    if "%" in target:  # Such a name cannot be Make's default goal.
        (tmp_path / "Makefile").write_text(f"all: {target}\n" + (tmp_path / "Makefile").read_text())

    assert [builds(tmp_path, program), builds(tmp_path, program)] == [True, False]
    os.utime(sources[-1], FUTURE)
    assert builds(tmp_path, program)
    os.remove(sources[-1])
    assert builds(tmp_path, program)


def test_make_goes_on_when_an_imported_file_is_no_longer_needed(tmp_path):
    (project := tmp_path / "os=linux").mkdir()
    (project / "k.py").write_text(KERNEL)
    (project / "helper.py").write_text("FACTOR = 2\n")
    recipe = f"{shlex.quote(sys.executable)} -m spvbin build $< -o $@ --depfile $@.d && touch mark"
    (project / "Makefile").write_text(f"$(CURDIR)/k.spv: k.py\n\t{recipe}\n-include k.spv.d\n")
    assert [builds(project, "make"), builds(project, "make")] == [True, False]
    os.utime(project / "helper.py", FUTURE)
    assert builds(project, "make")
    (project / "helper.py").unlink()
    (project / "k.py").write_text(KERNEL.replace("from helper import FACTOR", "FACTOR = 3"))
    assert builds(project, "make")


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_cmake_follows_an_import(tmp_path, generator):
    (project := tmp_path / "os=linux").mkdir()
    (project / "k.py").write_text(KERNEL)
    (project / "helper.py").write_text("FACTOR = 2\n")
    (project / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(k NONE)
        set(out "${{CMAKE_BINARY_DIR}}/k.spv")
        add_custom_command(OUTPUT "${{out}}" DEPFILE "${{out}}.d" VERBATIM
          COMMAND "{sys.executable}" -m spvbin build "${{CMAKE_SOURCE_DIR}}/k.py" -o "${{out}}" --depfile "${{out}}.d")
        add_custom_target(k ALL DEPENDS "${{out}}")""")
    tool("cmake", "-G", generator, "-S", project, "-B", project / "build")

    def generates():
        return b"Generating" in tool("cmake", "--build", project / "build").stdout

    assert [generates(), generates()] == [True, False]
    os.utime(project / "helper.py", FUTURE)
    assert generates()


def test_a_name_that_no_depfile_can_hold_is_refused_before_anything_is_written(tmp_path):
    shutil.copy(ROOT / "examples/saxpy/saxpy.mlir", tmp_path / "a;b.mlir")
    done = spvbin_cli("build", "a;b.mlir", "-o", "k.spv", "--depfile", "k.d", cwd=tmp_path)
    assert (done.returncode, os.listdir(tmp_path)) == (1, ["a;b.mlir"])
    assert b"would misread its ';'" in done.stderr


@pytest.mark.parametrize("flags", [["-o", "helper.py"], ["-o", "k.spv", "--depfile", "helper.py"]])
def test_an_imported_file_is_an_input_too(tmp_path, flags):
    (tmp_path / "k.py").write_text(KERNEL)
    (tmp_path / "helper.py").write_text("FACTOR = 2\n")
    assert spvbin_cli("build", "k.py", *flags, cwd=tmp_path).returncode
    assert (tmp_path / "helper.py").read_text() == "FACTOR = 2\n"
