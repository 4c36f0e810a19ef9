import os
import subprocess
import sys

import pytest

import spvbin
from spvbin import grammar
from spvbin.builder.rules import rule_for
from tests.builder.shaders import buffer, compute, refused
from tests.support import ROOT, tool


def x(b, type=None, lanes=1):
    type = type or b.f32
    return b.undef(type if lanes == 1 else b.vector_type(type, lanes))


def matrix(b, rows, columns):
    return b.undef(b.matrix_type(b.vector_type(b.f32, rows), columns))


@pytest.mark.parametrize(
    ("emit", "opname", "type"),
    [
        (lambda b: 1 - x(b, lanes=3), "OpFSub", "vector<f32, 3>"),
        (lambda b: x(b, b.i32) >> 1, "OpShiftRightArithmetic", "i32"),
        (lambda b: x(b, b.u32) >> 1, "OpShiftRightLogical", "u32"),
        (lambda b: 1 << x(b, b.u32), "OpShiftLeftLogical", "u32"),
        (lambda b: x(b, b.i32) < -1, "OpSLessThan", "bool"),
        (lambda b: x(b, b.u32, 2) >= 1, "OpUGreaterThanEqual", "vector<bool, 2>"),
        (lambda b: ~(x(b) < 1) & (x(b) > 0), "OpLogicalAnd", "bool"),
        (lambda b: x(b, b.i32) + x(b, b.u32), "OpIAdd", "i32"),
        (lambda b: b.op.UMulExtended(x(b, b.u32), 3), "OpUMulExtended", "struct<u32, u32>"),
        (lambda b: b.op.Dot(x(b, lanes=4), (1, 2, 3, 4)), "OpDot", "f32"),
        (lambda b: b.op.VectorShuffle(x(b, lanes=2), x(b, lanes=3), 4, 0, 1), "OpVectorShuffle", "vector<f32, 3>"),
        (
            lambda b: b.op.MatrixTimesMatrix(matrix(b, 2, 3), matrix(b, 3, 4)),
            "OpMatrixTimesMatrix",
            "matrix<vector<f32, 2>, 4>",
        ),
        (lambda b: b.op.Transpose(matrix(b, 2, 3)), "OpTranspose", "matrix<vector<f32, 3>, 2>"),
        (lambda b: b.op.VectorTimesMatrix(x(b, lanes=2), matrix(b, 2, 3)), "OpVectorTimesMatrix", "vector<f32, 3>"),
        (lambda b: b.op.OuterProduct(x(b, lanes=2), x(b, lanes=3)), "OpOuterProduct", "matrix<vector<f32, 2>, 3>"),
        (lambda b: b.op.CompositeInsert(1, matrix(b, 2, 2), 1, 0), "OpCompositeInsert", "matrix<vector<f32, 2>, 2>"),
        (lambda b: b.extract(b.null(b.struct_type({"a": b.f32, "b": b.i32})), "b"), "OpCompositeExtract", "i32"),
        (lambda b: b.select(x(b, b.boolean), x(b, lanes=2), 0), "OpSelect", "vector<f32, 2>"),
        (lambda b: b.op.GroupNonUniformBallot("Subgroup", True), "OpGroupNonUniformBallot", "vector<u32, 4>"),
        (lambda b: b.glsl.Length(x(b, lanes=3)), "OpExtInst", "f32"),
        (lambda b: b.glsl.Ldexp(x(b, lanes=2), -3), "OpExtInst", "vector<f32, 2>"),
        (lambda b: x(b) * x(b, lanes=3), "OpFMul", "vector<f32, 3>"),
        (lambda b: x(b, b.u32, 2) < x(b, b.u32), "OpULessThan", "vector<bool, 2>"),
        (lambda b: matrix(b, 2, 3) @ x(b, lanes=3), "OpMatrixTimesVector", "vector<f32, 2>"),
        (lambda b: x(b, lanes=2) @ matrix(b, 2, 3), "OpVectorTimesMatrix", "vector<f32, 3>"),
        (lambda b: x(b, lanes=3) @ (0, 0, 1), "OpDot", "f32"),
        (lambda b: b.glsl.UnpackUnorm4x8(b.glsl.PackHalf2x16(x(b, lanes=2))), "OpExtInst", "vector<f32, 4>"),
        (
            lambda b: b.constant(b.struct_type({"a": b.f32, "b": b.u32}), {"b": 1, "a": 0.5}),
            "OpConstantComposite",
            "struct<f32, u32>",
        ),
        (lambda b: b.op.IAdd(operand_2=1, operand_1=x(b, b.i32)), "OpIAdd", "i32"),
    ],
)
def test_the_instruction_and_its_type_follow_from_the_operands(emit, opname, type):
    made = []
    module = compute(lambda b: made.append(emit(b)))
    assert (module.definition(made[0].id).opname, str(made[0].type)) == (opname, type)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda b: b.op.FAdd(x(b)), "needs its operand operand_2"),
        (lambda b: b.op.FAdd(1, 2, 3), "1 too many operands"),
        (lambda b: b.op.FAdd(1, 2, colour=3), "no operand colour"),
        (lambda b: b.op.FAd(1, 2), "did you mean OpFAdd"),
        (lambda b: x(b) + x(b, b.u32), "operand_2 must be f32, not u32"),
        (lambda b: x(b, lanes=3) + x(b, lanes=2), "must be vector<f32, 3>, not vector<f32, 2>"),
        (lambda b: x(b, b.i32) < x(b, b.u32), "in two ways"),
        (lambda b: x(b) @ x(b), "multiplies vectors and matrices"),
        (lambda b: b.op.UDiv(x(b, b.i32), 2), "works on unsigned integers"),
        (lambda b: b.op.ConvertFToU(x(b), result_type=b.i32), "must be an unsigned integer"),
        (lambda b: b.glsl.Cross(x(b, lanes=2), x(b, lanes=2)), "vectors of three floats"),
        (lambda b: b.glsl.Sin(x(b, b.float_type(64))), "16 or 32 bits"),
        (lambda b: b.name(b.op.Store(b.variable(b.f32), 1), "x"), "without a result"),
        (lambda b: b.decorate(b.variable(b.f32), Block=True), "decorates a type"),
        (lambda b: b.access_chain(b.variable(b.array_type(b.f32, 2)), -1), "0 or more"),
        (lambda b: b.load(b.undef(b.pointer_type(b.array_type(b.f32), "StorageBuffer"))), "size is not fixed"),
        (lambda b: b.constant(b.struct_type({"a": b.f32}), {"b": 1}), "the members of"),
        (lambda b: x(b) + "1", "cannot hold '1'"),
        (lambda b: x(b) + b.f32, "takes a value as operand_2"),
        (lambda b: x(b, b.u32) / 2, "not defined on u32"),
        (lambda b: b.op.IAdd(x(b), x(b)), "works on integers, not f32"),
        (lambda b: b.op.FAdd(x(b), 1, result_type=b.u32), "the result must be f32"),
        (lambda b: b.op.ConvertFToS(x(b)), "needs a result_type"),
        (lambda b: b.op.ConvertFToS(x(b, lanes=2), result_type=b.i32), "an integer for each component"),
        (lambda b: b.op.SConvert(x(b, b.u32), result_type=b.i32), "must change the width"),
        (lambda b: b.op.Bitcast(x(b, lanes=2), result_type=b.u32), "as many bits"),
        (lambda b: b.load(x(b)), "must be a pointer"),
        (lambda b: b.store(b.variable(b.f32), x(b, b.u32)), "object must be f32, not u32"),
        (lambda b: b.store(b.built_in("SubgroupId"), 1), "cannot write to Input"),
        (lambda b: x(b) + b.op.Store(b.variable(b.f32), 1), "without a result"),
        (lambda b: b.access_chain(b.variable(b.struct_type([b.f32])), x(b, b.u32)), "must be a constant"),
        (lambda b: b.access_chain(b.variable(b.struct_type([b.f32])), 1), "index 1 is outside"),
        (lambda b: b.access_chain(b.variable(b.struct_type([b.f32])), "y"), "no member named 'y'"),
        (lambda b: b.access_chain(b.variable(b.f32), 0), "cannot be indexed"),
        (lambda b: b.extract(x(b, lanes=2), x(b, b.u32)), "takes a literal"),
        (lambda b: b.construct(b.vector_type(b.f32, 4), x(b, lanes=2), 1), "4 constituents, but 3"),
        (lambda b: b.op.VectorShuffle(x(b, lanes=2), x(b, lanes=2), 0, 4), "less than 4"),
        (lambda b: b.op.MatrixTimesMatrix(matrix(b, 2, 3), matrix(b, 2, 3)), "with 3 rows"),
        (lambda b: b.op.AtomicIAdd(buffer(b, b.f32), "Device", "Relaxed", 1), "works on integers"),
        (lambda b: b.op.MemoryBarrier("Galaxy", "Relaxed"), "Scope has no enumerant"),
        (lambda b: b.op.MemoryBarrier(x(b), "Relaxed"), "memory must be a 32-bit integer"),
        (lambda b: b.call(b.function("f", [b.f32])), "takes 1 arguments, but 0"),
        (lambda b: b.call(b.function("f", [b.f32]), x(b, b.u32)), "argument 0 of function f must be f32"),
        (lambda b: b.return_(1), "returns void"),
        (lambda b: x(b) + x(spvbin.Builder()), "another Builder"),
        (lambda b: b.op.Variable("Function"), "Builder.variable"),
        (lambda b: b.extended("Nothing.std"), "is not known"),
        (lambda b: b.built_in("TessCoord"), "needs its type given"),
        (lambda b: (x(b) < 1) and 0, "known only when the shader runs"),
    ],
)
def test_misuse_raises_at_the_call(b, misuse, message):
    with refused(message):
        misuse(b)


def test_hasattr_tells_whether_there_is_an_instruction(b):
    assert hasattr(b.op, "FAdd") and not hasattr(b.op, "FAd")


def test_a_refused_instruction_leaves_the_function_as_it_was():
    def body(b):
        with refused("must be f32"):
            x(b) + x(b, b.u32)

    assert not compute(body).find("OpFAdd")


def sample_operand(b, kind):
    if kind.bases:
        return tuple(sample_operand(b, base) for base in kind.bases)
    if kind.is_enum:
        return next(one.name for one in kind if not one.parameters)
    return {"Id": b.constant(b.u32, 1)}.get(kind.category, "text" if kind.name == "LiteralString" else 1)


def unruled(instructions):
    """Those that take any operands: the rest have tests of their own."""
    control = ("OpBranch", "OpReturnValue", "OpLoopMerge", "OpSelectionMerge", "OpSpecConstantOp")
    return [info for info in instructions if not rule_for(info.opname) and info.opname not in control]


def test_every_instruction_of_the_grammar_can_be_emitted_or_names_its_method():
    for info in unruled(grammar.core()):
        b = spvbin.Builder(target_env="spv1.6")
        try:
            with b.function("main"):
                required = info.operands[info.has_result + info.has_result_type :]
                operands = [sample_operand(b, one.kind) for one in required if not one.quantifier]
                if info.opname.startswith("OpType") and info.has_result:
                    b.declare_type(info.opname, *operands)
                else:
                    b.emit(info.opname, *operands, result_type=b.u32 if info.has_result_type else None)
        except spvbin.SpvbinError as error:
            assert hasattr(b, str(error).partition(" by Builder.")[2]), error
        else:
            assert b.build().find(info.opname)


@pytest.mark.parametrize(
    "name", ["GLSL.std.450", "OpenCL.std", "NonSemantic.Shader.DebugInfo.100", "SPV_AMD_gcn_shader"]
)
def test_every_extended_instruction_can_be_emitted(name):
    b, infos = spvbin.Builder(target_env="spv1.6"), unruled(grammar.extended_set(name))
    with b.function("main"):
        for info in infos:
            operands = [sample_operand(b, one.kind) for one in info.operands if not one.quantifier]
            b.extended(name)[info.opname](*operands, result_type=b.u32)
    assert [one.extended.opname for one in b.build().find("OpExtInst")] == [info.opname for info in infos]


def test_mask_keywords_put_their_parameters_in_bit_order():
    module = compute(lambda b: b.load(buffer(b, b.f32), NonPrivatePointer=True, MakePointerVisible="Device", Aligned=4))
    text = tool("spirv-dis", "-", stdin=bytes(module)).stdout.decode()
    assert "Aligned|MakePointerVisible|NonPrivatePointer 4 %uint_1" in text
    assert "VulkanMemoryModelDeviceScope" in text


def test_a_line_holds_until_the_next_and_is_restated_in_each_block():
    def body(b):
        b.line("a.mlir", 3, 1)
        condition = x(b) < 1
        b.line("a.mlir", 3, 1)
        with b.if_(condition):
            b.line(None)
        b.line("a.mlir", 4, 2)

    assert [(one.line, one.column) for one in compute(body).find("OpLine")] == [(3, 1), (4, 2)]


def test_editing_a_built_module_leaves_the_builder_as_it_was():
    b = spvbin.Builder(target_env="spv1.0")
    b.variable(b.f32, "Input", Location=1)
    before = bytes(module := b.build())
    module.find("OpDecorate")[0].location = 2
    assert bytes(b.build()) == before


def test_the_bytes_do_not_depend_on_hash_order():
    script = (
        "from tests.builder.shaders import compute; from tests.builder.test_requirements import USES; import sys;"
        "sys.stdout.buffer.write(bytes(compute(lambda b: [use(b) for use, _ in USES[:6] + USES[12:32]])))"
    )
    runs = [
        subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": seed},
            cwd=ROOT,
            capture_output=True,
            check=True,
        )
        for seed in "12"
    ]
    assert runs[0].stdout == runs[1].stdout
