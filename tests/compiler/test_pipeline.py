"""The passes can be watched, and what each leaves is MLIR that reads back."""

import re
import warnings

import pytest

import spvbin
from spvbin.compiler import driver, mlir, pipeline
from spvbin.compiler.ir import private
from spvbin.compiler.mlir.signatures import find
from spvbin.errors import Source
from tests.compiler.loops.nests import Program
from tests.support import FIXTURES, ROOT, spvbin_cli

SOURCES = {path.stem: path.read_text() for path in sorted((FIXTURES / "kernels").glob("*.mlir"))}
SOURCES |= {f"nest {seed}": Program(seed).text for seed in range(4)}
AXPY = FIXTURES / "kernels" / "basic_axpy.mlir"


def stages(text):
    """Each pass's name, the module that it left, and that module's text at the time."""
    seen = []
    options = driver.Options(after_pass=lambda name, module: seen.append((name, module, mlir.to_text(module))))
    with warnings.catch_warnings(action="ignore", category=spvbin.SpvbinWarning):
        driver.compile_ir(driver.read(Source("kernel.mlir", text)), options)
    return seen


def without_names(text):
    return re.sub(r"%[\w$.]+", "%", text)


@pytest.mark.parametrize("name", SOURCES)
def test_every_stage_reads_back_and_no_later_pass_changes_it(name):
    declared = {value for key, value in vars(private).items() if key.isupper() and isinstance(value, str)}
    for stage, module, text in {seen[2]: seen for seen in stages(SOURCES[name])}.values():
        assert without_names(mlir.to_text(module)) == without_names(text), stage
        assert without_names(mlir.to_text(driver.read(Source(stage, text)))) == without_names(text)
        for op in module.walk():
            unlisted = op.attributes.keys() - find(op.name).attributes.keys() - declared
            assert all(key.startswith(("gpu.", "spirv.")) for key in unlisted), (stage, op)


def test_print_after_shows_one_pass_or_all_and_changes_no_output():
    plain = spvbin_cli("build", AXPY, "-o", "-")
    one, every = (spvbin_cli("build", AXPY, "-o", "-", "--print-after", name) for name in ("flatten", "all"))
    assert plain.stdout == one.stdout == every.stdout != b""
    assert one.stderr.startswith(b"// ----- after flatten\n") and one.stderr.count(b"// -----") == 1
    assert b'"spvbin.load"' in one.stderr and b"memref.load" not in one.stderr
    assert re.findall(r"// ----- after (.*)", every.stderr.decode()) == list(pipeline.PASSES)


def test_a_misspelt_pass_is_bad_usage():
    done = spvbin_cli("build", AXPY, "-o", "-", "--print-after", "flaten")
    assert done.returncode == 2 and b"flatten" in done.stderr


def test_a_late_stage_is_refused_as_input():
    with pytest.raises(spvbin.SourceError, match="comes from a late pass"):
        spvbin.compile(stages(AXPY.read_text())[-1][2])


def test_the_manual_lists_the_passes_in_order():
    table = (ROOT / "docs/development.md").read_text().partition("| Pass | Leaves |")[2].partition("\n\n")[0]
    cells = re.findall(r"^\|([^|]*)", table, re.MULTILINE)
    assert re.findall(r"`(.*?)`", " ".join(cells)) == list(pipeline.PASSES)
