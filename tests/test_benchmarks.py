"""The benchmark compares like with like, and fails on a wrong result."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "fixtures" / "programs"


@pytest.mark.parametrize("path", sorted(PROGRAMS.glob("*.py")), ids=lambda path: path.stem)
def test_the_two_spellings_agree_in_cpython(path):
    program, generator = runpy.run_path(str(path)), np.random.default_rng(1)
    inputs = program["inputs"](lambda *shape: generator.random(shape, np.float32), program["SIZES"][0])
    np.testing.assert_allclose(program["loops"](*inputs), program["arrays"](*inputs), rtol=2e-3, atol=1e-4)


@pytest.mark.usefixtures("device")
def test_a_wrong_result_fails_the_run(tmp_path):
    wrong, chart = tmp_path / "wrong.py", tmp_path / "chart.svg"
    wrong.write_text((PROGRAMS / "symmetrize.py").read_text().replace("row]) / 2", "row]) / 3"))
    options = ["--size", "small", "--seconds", "0", "--peers", "NumPy", "--builds", "--chart", chart]
    done = subprocess.run([sys.executable, ROOT / "scripts/bench_programs.py", *options, wrong], capture_output=True)
    assert done.returncode == 1
    assert b"wrong, loops: ValueError: the result is off by 3.3e-01" in done.stdout
    assert b"wrong, loops, dynamic: ValueError" in done.stdout
    assert b"wrong, arrays" not in done.stdout
    assert "wrong" in chart.read_text(encoding="utf-8")
