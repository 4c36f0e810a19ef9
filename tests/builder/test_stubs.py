"""Editors and mypy know the names that come from the grammar."""

import runpy

from tests.support import ROOT, mypy

RIGHT = [
    "grammar.StorageClass.Workgroup",
    "grammar.ImageOperands.Lod | grammar.ImageOperands.Bias",
    "grammar.Dim['2D'].name",
    "b.op.IAdd(1, 2).xyz.r + 1",
    "b.op.IAdd(operand_2=1, operand_1=2, result_type=b.u32)[0]",
    "b.op.ReportIntersectionNV(1.0, 0)",
    "b.op.ImageSampleExplicitLod(x, x, Lod=0)",
    "b.op.Load(x, 'Aligned', 4)",
    "b.op.VectorShuffle(*[x, x], *range(2))",
    "b.op.SpecConstantOp('IMul', x, 2, result_type=b.u32)",
    "b.op['IAdd'](1, 2)",
    "b.glsl.FMix(x, x, 0.5)",
]
WRONG = [
    "grammar.StorageClass.Workgruop",
    "grammar.StorageClas",
    "b.op.IAddd(1, 2)",
    "b.op.IAdd(1)",
    "b.op.IAdd(1, 2, 3)",
    "b.op.IAdd(1, 2, resulttype=b.u32)",
    "b.op.Store(x, 1, result_type=b.u32)",
    "b.op.ImageSampleExplicitLod(x, x, Lodd=0)",
    "b.op.Variable('Function')",
    "b.glsl.Sqrtt(1.0)",
    "b.glsl.Pow(x)",
    "x.xyr",
    "x.tpye",
]


def test_the_stubs_are_current():
    stubs = runpy.run_path(str(ROOT / "scripts/generate_stubs.py"))["stubs"]()
    stale = [path.name for path, text in stubs.items() if path.read_text() != text]
    assert stubs and not stale, "run scripts/generate_stubs.py"


def test_mypy_finds_each_misspelling_and_nothing_else(tmp_path):
    lines = ["from spvbin import Builder, grammar", "b = Builder()", "x = b.undef(b.f32)", *RIGHT, *WRONG]
    (tmp_path / "user.py").write_text("\n".join(lines))
    assert {lines[int(error.split(":")[1]) - 1] for error in mypy(tmp_path)} == set(WRONG)
