"""The C applications in examples/, and the depfile under each build system."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.host.application import validated_output
from tests.support import ROOT, tool

KERNEL = """
import spvbin
import numpy as np
from numpy.typing import NDArray
from helper import scaled

@spvbin.kernel
def saxpy(a: np.float32, x: NDArray[np.float32], y: NDArray[np.float32]) -> None:
    for i in range(len(x)):
        y[i] = scaled(a, x[i]) + y[i]
"""


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "my project") / "saxpy"


def configure(project, generator):
    spvbin = Path(sys.executable).with_name("spvbin")
    flags = "-DCMAKE_C_FLAGS=-Wall -Wextra -Wpedantic -Werror"
    tool("cmake", "-S", project, "-B", project / "build", "-G", generator, f"-DSPVBIN={spvbin}", flags)


def rebuilds(project):
    return b"Generating saxpy.h" in tool("cmake", "--build", project / "build").stdout


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(
    ("name", "count"), [("saxpy", b"100003 of 100003 elements"), ("solver", b"300 of 300 unknowns")]
)
def test_an_example_builds_and_is_right_under_synchronization_validation(project, name, count):
    configure(project := project.with_name(name), "Ninja")
    tool("cmake", "--build", project / "build")
    assert validated_output(project / "build" / name) == count + b" are right\n"


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_change_to_what_a_kernel_imports_builds_it_again(project, generator):
    (project / "saxpy.py").write_text(KERNEL)
    (project / "helper.py").write_text("def scaled(a, x):\n    return a * x\n")
    lists = project / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("saxpy.mlir", "saxpy.py"))
    configure(project, generator)
    assert rebuilds(project)
    assert not rebuilds(project)

    built = (project / "build/saxpy.h").stat().st_mtime
    os.utime(project / "helper.py", (built + 0.01, built + 0.01))
    assert rebuilds(project)
