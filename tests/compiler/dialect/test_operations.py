"""A case for every operation of the table, compared with mlir-translate in both directions."""

import re
from functools import cache
from pathlib import Path

import pytest

import spvbin
from spvbin.compiler.mlir.signatures import dialect
from tests.compiler.dialect.reference import module_text, three_meanings
from tests.support import FIXTURES, need_current_spirv_tools, tool

IMAGE = "!spirv.image<f32, Dim2D, NoDepth, NonArrayed, SingleSampled, {}>"

# In a case, `%x` is a parameter whose type is `$x`. So is `%x_`, another of the same type.
TYPES = {
    "b": "i1",
    "i": "i32",
    "s": "si32",
    "short": "i16",
    "long": "i64",
    "f": "f32",
    "half": "f16",
    "i2": "vector<2xi32>",
    "i4": "vector<4xi32>",
    "bytes": "vector<4xi8>",
    "f2": "vector<2xf32>",
    "f3": "vector<3xf32>",
    "f4": "vector<4xf32>",
    "m": "!spirv.matrix<2 x vector<3xf32>>",
    "mt": "!spirv.matrix<3 x vector<2xf32>>",
    "pair": "!spirv.struct<(i32, i32)>",
    "pi": "!spirv.ptr<i32, Workgroup>",
    "pf": "!spirv.ptr<f32, Workgroup>",
    "pa": "!spirv.ptr<!spirv.array<4 x f32>, Workgroup>",
    "global": "!spirv.ptr<i32, CrossWorkgroup>",
    "generic": "!spirv.ptr<i32, Generic>",
    "text": "!spirv.ptr<i8, UniformConstant>",
    "storage": IMAGE.format("NoSampler, Rgba32f"),
    "texture": IMAGE.format("NeedSampler, Unknown"),
    "both": f"!spirv.sampled_image<{IMAGE.format('NeedSampler, Unknown')}>",
    **{name.lower(): f"!spirv.coopmatrix<8x8xf32, Subgroup, Matrix{name}>" for name in ("A", "Acc")},
    "mb": "!spirv.coopmatrix<8x8xf32, Subgroup, MatrixB>",
}

COMPARISONS = "LessThan GreaterThan LessThanEqual GreaterThanEqual"


def each(prefixes, names):
    return " ".join(prefix + name for prefix in prefixes.split() for name in names.split())


# What follows the operation's name. A leading `=` says that it has a result.
SHADER = {
    "= %f : $f": "FNegate IsNan IsInf "
    + each("GL.", "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Exp2 FAbs FSign Floor Fract InverseSqrt Log")
    + " GL.Log2 GL.Normalize GL.Round GL.RoundEven GL.Sin GL.Sinh GL.Sqrt GL.Tan GL.Tanh",
    "= %i : $i": "BitCount BitReverse Not SNegate " + each("GL.", "FindILsb FindSMsb FindUMsb SAbs SSign"),
    "= %b : $b": "LogicalNot",
    "= %b, %b_ : $b": each("Logical", "And Or Equal NotEqual"),
    "= %f3, %f3_ : $f3": "FAdd FDiv FMod FMul FRem FSub GL.Cross GL.FMax GL.FMin GL.Pow GL.Reflect "
    + each("FOrd FUnord", f"Equal NotEqual {COMPARISONS}"),
    "= %i2, %i2_ : $i2": "BitwiseAnd BitwiseOr BitwiseXor IAdd IMul ISub SDiv SMod SRem UDiv UMod IEqual INotEqual "
    + f"{each('GL.S GL.U', 'Max Min')} {each('S U', COMPARISONS)}",
    "= %f, %f_, %f : $f": "GL.FClamp GL.Fma",
    "= %i, %i_, %i : $i": "GL.SClamp GL.UClamp",
    "= %i, %i_ : $pair": "IAddCarry ISubBorrow SMulExtended UMulExtended",
    "= %i, %short : $i, $short": "ShiftLeftLogical ShiftRightArithmetic ShiftRightLogical",
    "= %i2, %i2_, %i, %short : $i2, $i, $short": "BitFieldInsert",
    "= %i2, %i, %short : $i2, $i, $short": "BitFieldSExtract BitFieldUExtract",
    "= %f : $f to $i": "Bitcast ConvertFToS ConvertFToU",
    "= %i : $i to $f": "ConvertSToF ConvertUToF",
    "= %i : $i to $long": "SConvert UConvert",
    "= %f {fp_rounding_mode = #spirv.fp_rounding_mode<RTZ>} : $f to $half": "FConvert",
    "= %short : $short to $f": "INTEL.ConvertBF16ToF",
    "= %f : $f to $short": "INTEL.ConvertFToBF16",
    "= %f : $f to $f": "INTEL.RoundFToTF32",
    "= %b, %f2, %f2_ : $b, $f2": "Select",
    "= : $f3": "Undef",
    "= %f3, %f3_ : $f3 -> $f": "Dot",
    "= %f3, %f3_ : $f3, $f3 -> $f": "GL.Distance",
    "= %f3 : $f3 -> $f": "GL.Length",
    "= %f : $f, %f_ : $f, %f : $f -> $f": "GL.FMix",
    "= %f : $f -> !spirv.struct<(f32, i32)>": "GL.FrexpStruct",
    "= %f2 : $f2, %i2 : $i2 -> $f2": "GL.Ldexp",
    "= %f2 : $f2 -> $i": "GL.PackHalf2x16",
    "= %f4 : $f4 -> $i": "GL.PackSnorm4x8",
    "= %i : $i -> $f2": "GL.UnpackHalf2x16",
    "= %i : $i -> $f4": "GL.UnpackSnorm4x8",
    "= %i, %i_, <PackedVectorFormat4x8Bit> : $i -> $i": "SDot SUDot UDot",
    "= %bytes, %bytes_, %long : $bytes -> $long": "SDotAccSat SUDotAccSat UDotAccSat",
    "= %f2, %f : ($f2, $f) -> $f3": "CompositeConstruct",
    "= %m[1 : i32, 2 : i32] : $m": "CompositeExtract",
    "= %f3, %m[1 : i32] : $f3 into $m": "CompositeInsert",
    "= %f3[%i] : $f3, $i": "VectorExtractDynamic",
    "= %f, %f3[%i] : $f3, $i": "VectorInsertDynamic",
    "= [4 : i32, -1 : i32] %f2, %f3 : $f2, $f3 -> $f2": "VectorShuffle",
    "= %f3, %f : ($f3, $f) -> $f3": "VectorTimesScalar",
    "= %f3, %m : $f3, $m -> $f2": "VectorTimesMatrix",
    "= %m, %f : $m, $f": "MatrixTimesScalar",
    "= %m, %f2 : $m, $f2 -> $f3": "MatrixTimesVector",
    "= %m, %mt : $m, $mt -> !spirv.matrix<3 x vector<3xf32>>": "MatrixTimesMatrix",
    "= %m : $m -> $mt": "Transpose",
    "= : !spirv.ptr<f32, Function>": "Variable",
    "= %pa[%i] : $pa, $i -> $pf": "AccessChain",
    '= "Workgroup" %pf ["Volatile|Aligned", 4] : $f': "Load",
    '"Workgroup" %pf, %f ["Aligned", 8] : $f': "Store",
    '"Workgroup" %pf, "Workgroup" %pf_ ["Aligned", 4], ["Volatile"] : $f': "CopyMemory",
    "= <Workgroup> <AcquireRelease|WorkgroupMemory> %pi, %i : $pi": each(
        "Atomic", "And Exchange IAdd ISub Or SMax SMin UMax UMin Xor"
    ),
    "= <Device> <None> %pi : $pi": "AtomicIDecrement AtomicIIncrement",
    "= <Workgroup> <Acquire|WorkgroupMemory> <None> %pi, %i, %i_ : $pi": "AtomicCompareExchange",
    "= <Workgroup> <None> %pf, %f : $pf": "EXT.AtomicFAdd",
    "<Workgroup>, <Workgroup>, <Acquire|UniformMemory>": "ControlBarrier",
    "<Workgroup>, <Release|ImageMemory>": "MemoryBarrier",
    "<Workgroup> <Workgroup> <None>": "INTEL.ControlBarrierArrive INTEL.ControlBarrierWait",
    "= <Subgroup> : $b": "GroupNonUniformElect",
    "= <Subgroup> %b : $b": "GroupNonUniformAll GroupNonUniformAny",
    "= <Subgroup> %f : $f, $b": "GroupNonUniformAllEqual",
    "= <Subgroup> %b : $i4": "GroupNonUniformBallot",
    "= <Subgroup> %i4 : $i4, $i": "GroupNonUniformBallotFindLSB GroupNonUniformBallotFindMSB",
    "= <Subgroup> <InclusiveScan> %i4 : $i4 -> $i": "GroupNonUniformBallotBitCount",
    "= <Subgroup> <Reduce> %f : $f -> $f": each("GroupNonUniformF", "Add Max Min Mul"),
    "= <Subgroup> <ExclusiveScan> %b : $b -> $b": each("GroupNonUniformLogical", "And Or Xor"),
    "= <Subgroup> <ClusteredReduce> %i cluster_size(%two) : $i, $i -> $i": each(
        "GroupNonUniform", "BitwiseAnd BitwiseOr BitwiseXor IAdd IMul SMax SMin UMax UMin"
    ),
    "= <Subgroup> %f, %two : $f, $i": each("GroupNonUniform", "Broadcast Shuffle ShuffleDown ShuffleUp ShuffleXor"),
    "= <Subgroup> %f %two : $f, $i": "GroupNonUniformQuadSwap",
    "= <Subgroup> %f, %i, cluster_size(%two) : $f, $i, $i -> $f": "GroupNonUniformRotateKHR",
    "= %b : $i4": "KHR.SubgroupBallot",
    "%b": "KHR.AssumeTrue",
    "= %both : $both": "Image",
    "= %storage : $storage -> $i2": "ImageQuerySize",
    "= %texture, %i2 : $texture, $i2 -> $f4": "ImageFetch",
    '= %storage, %i2 ["Nontemporal"] : $storage, $i2 -> $f4': "ImageRead",
    "%storage, %i2, %f4 : $storage, $i2, $f4": "ImageWrite",
    "= %both, %f2, %f : $both, $f2, $f -> $f4": "ImageDrefGather",
    '= %both, %f2 ["Grad"], %f2, %f2_ : $both, $f2, $f2, $f2 -> $f4': "ImageSampleExplicitLod",
    '= %both, %f2 ["Bias"], %f : $both, $f2, $f -> $f4': "ImageSampleImplicitLod",
    "= %both, %f3, %f : $both, $f3, $f -> $f": "ImageSampleProjDrefImplicitLod",
    "= : $a": "KHR.CooperativeMatrixLength",
    "= %pf, %i, <ColumnMajor>, <Aligned>, 16 : $pf, $i -> $a": "KHR.CooperativeMatrixLoad",
    "%pf, %acc, %i, <RowMajor> : $pf, $acc, $i": "KHR.CooperativeMatrixStore",
    "= %a, %mb, %acc : $a, $mb -> $acc": "KHR.CooperativeMatrixMulAdd",
    "%i, %i_ : $i, $i": "EXT.SetMeshOutputs",
    "%i, %i_, %i : $i, $i, $i\n^next:": "EXT.EmitMeshTasks",
    "": "EmitVertex EndPrimitive",
    "\n^next:": "Kill",
}

KERNEL = {
    "= %f : $f": "IsFinite "
    + each("CL.", "acos acosh asin asinh atan atanh ceil cos cosh erf exp fabs floor log rint round rsqrt sin sinh")
    + " CL.sqrt CL.tan CL.tanh",
    "= %f, %f_ : $f": "Ordered Unordered " + each("CL.", "atan2 fmax fmin pow"),
    "= %f, %f_, %f : $f": "CL.fma CL.mix",
    "= %i : $i": "CL.s_abs",
    "= %i, %i_ : $i": each("CL.s_ CL.u_", "max min"),
    "= %text %i, %f : $text, $i, $f -> $i": "CL.printf",
    "= <Workgroup> <Acquire|WorkgroupMemory> <None> %pi, %i, %i_ : $pi": "AtomicCompareExchangeWeak",
    "= %global : $global to $long": "ConvertPtrToU",
    "= %long : $long to $global": "ConvertUToPtr",
    "= %global : $global to $generic": "PtrCastToGeneric",
    "= %generic : $generic to $global": "GenericCastToPtr GenericCastToPtrExplicit",
    "= %pa[%long %i] : $pa, $long, $i -> $pf": "PtrAccessChain InBoundsPtrAccessChain",
    "= <Workgroup> %f, %i : $f, $i": "GroupBroadcast",
    "= <Workgroup> <Reduce> %f : $f": "GroupFAdd GroupFMax GroupFMin KHR.GroupFMul",
    "= <Subgroup> <InclusiveScan> %i : $i": "GroupIAdd GroupSMax GroupSMin GroupUMax GroupUMin KHR.GroupIMul",
    "= %global : $global -> $i": "INTEL.SubgroupBlockRead",
    '"CrossWorkgroup" %global, %i : $i': "INTEL.SubgroupBlockWrite",
}

MODELS = {"Logical GLSL450": SHADER, "Physical64 OpenCL": KERNEL}
CASES = [(models, name) for models, cases in MODELS.items() for names in cases.values() for name in names.split()]


def function(name, case):
    parameters = dict.fromkeys(found for found in re.findall(r"%(\w+)", case) if found != "two")
    head = ", ".join(f"%{parameter}: ${parameter.rstrip('_')}" for parameter in parameters)
    line = f"%0 = spirv.{name} {case[1:]}" if case.startswith("=") else f"spirv.{name} {case}"
    text = f'spirv.func @{name}({head}) "None" {{\n%two = spirv.Constant 2 : i32\n{line}\nspirv.Return\n}}'
    return re.sub(r"\$(\w+)", lambda found: TYPES[found[1]], text)


def functions(models):
    return "\n".join(function(name, case) for case, names in MODELS[models].items() for name in names.split())


@cache
def meanings(models):
    """Each of the three, by function."""
    text = module_text(functions(models), f"{models} requires #spirv.vce<v1.3, [Linkage], []>")
    return [dict(re.findall(r"(?s)spirv.func @([\w.]+)(.*?\n  })", one)) for one in three_meanings(text)]


@pytest.mark.parametrize(("models", "name"), CASES)
def test_an_operation_means_what_it_does_to_mlir_translate(models, name):
    theirs, built, printed = (by_function[name] for by_function in meanings(models))
    assert f"spirv.{name}" in theirs or name == "Undef"
    assert built == theirs
    assert printed == theirs


@pytest.mark.parametrize("models", MODELS)
def test_the_requirements_derived_for_all_operations_are_valid(models):
    need_current_spirv_tools()
    text = module_text(functions(models), models.replace("GLSL450", "Vulkan"))
    tool("spirv-val", "-", stdin=bytes(spvbin.compile(text)))


def test_every_operation_of_the_table_has_a_case():
    """Those that only make sense among others are in the fixtures, which test_modules.py compares."""
    in_fixtures = re.findall(r"spirv\.([\w.]+)", "".join(map(Path.read_text, (FIXTURES / "dialect").glob("*.mlir"))))
    covered = {name for _, name in CASES} | {*in_fixtures, "mlir.yield"}  # A yield is implied by `wraps`.
    uncovered = {name.removeprefix("spirv.") for name in dialect("spirv").rows} - covered
    assert uncovered == {"ARM.Graph", "ARM.GraphConstant", "ARM.GraphEntryPoint", "ARM.GraphOutputs"}
