"""What is wrong is an error at its place. In each case, § marks that place."""

import pytest

from tests.compiler.mlir.reference import accepted_by_mlir_opt, read, refusal

ARGUMENTS = "%i: index, %n: i32, %x: f32, %c: i1, %m: memref<4x8xf32>, %v: vector<4xf32>, %w: vector<2x4xf32>"
M, V, W = "memref<4x8xf32>", "vector<4xf32>", "vector<2x4xf32>"

BODIES = {
    "%a = arith.addi %n, §%nn : i32": "%nn is not defined here; did you mean %n?",
    "%a = arith.addi %n, §%x : i32": "%x has type f32, but is used here as i32",
    "§%n = arith.addi %n, %n : i32": "%n is already defined",
    "§%a, %b = arith.addi %n, %n : i32": "gives 1 result, but the text names 2",
    "%a = arith.addi %n, §%n#1 : i32": "has only 1 value",
    "%a = arith.addi %n §%n : i32": "expected ','",
    "%a = §arith.adf %x, %x : f32": "did you mean arith.addf?",
    "%a = §addi %n, %n : i32": "did you mean arith.addi?",
    f"%a = §vector.splat %x : {V}": "use vector.broadcast",
    "%a = arith.cmpi §less, %n, %n : i32": "use eq, ne, slt",
    "%a = §arith.addf %n, %n : i32": "'lhs' must be float",
    "%a = §arith.addi %b, %n : i32 %b = arith.addi %n, %n : i32": "does not dominate",
    "%a = §arith.addi %a, %n : i32": "does not dominate",
    "scf.if %c { %a = arith.addi %n, %n : i32 } %b = arith.addi §%a, %n : i32": "%a is not defined",
    "cf.cond_br %c, ^a, ^b ^a: %k = arith.addi %n, %n : i32 cf.br ^b ^b: %l = §arith.addi %k, %n : i32": "dominate",
    "cf.br §^nowhere ^a:": "no block ^nowhere",
    "§cf.br ^a(%x : f32) ^a(%k: i32):": "must be i32, not f32",
    "§gpu.terminator %a = arith.addi %n, %n : i32": "must be the last operation",
    '%a = §"arith.addi"(%n) : (i32) -> i32': "expected 2 operands, found 1",
    '%a = §"arith.cmpi"(%n, %n) : (i32, i32) -> i1': "'predicate' is missing",
    '%a = "arith.cmpi"(%n, %n) <{§predicate = 77}> : (i32, i32) -> i1': "77 is no value",
    '%a = §"memref.alloc"(%i) : (index) -> memref<?xf32>': "operandSegmentSizes",
    "%a = §arith.extsi %n : i32 to i16": "must be wider",
    "%a = §arith.bitcast %x : f32 to i16": "differ in width",
    "%a = §arith.index_cast %n : i32 to i64": "to or from index",
    f"%a = §arith.fptosi %v : {V} to i32": "one shape",
    "%a = §arith.constant 1 : ui32": "signless",
    f"%a = §memref.load %m[%i] : {M}": "takes 2 indices, not 1",
    f"%a = memref.load %m[%i, §%n] : {M}": "used here as index",
    f"%a = §affine.load %m[%i] : {M}": "expected 2 indices",
    f"%a = affine.load %m[%i §* %i, 0] : {M}": "not affine",
    "%a = §memref.alloc() : memref<?xf32>": "1 dynamic size",
    f"%a = §memref.atomic_rmw addi %x, %m[%i, %i] : (f32, {M}) -> f32": "addi does not apply to f32",
    f"%a = §memref.cast %m : {M} to memref<4x8xf32, strided<[9, 1]>>": "differ in strides",
    f"%a = §memref.subview %m[1, 0] [2, 8] [1, 1] : {M} to memref<2x8xf32>": "strided<[8, 1], offset: 8>",
    f"%a = §memref.subview %m[3, 0] [2, 8] [1, 1] : {M} to memref<2x8xf32>": "reaches index 4",
    f"%a = §memref.collapse_shape %m [[0, 1]] : {M} into memref<30xf32>": "do not make one of size 30",
    f"%a = §memref.transpose %m (a, b) -> (b, a) : {M} to memref<8x4xf32>": "strided<[1, 8]>",
    "%a = §memref.get_global @nothing : memref<4xf32>": "@nothing is not defined",
    "%a = §scf.if %c -> i32 { scf.yield %n : i32 }": "needs an else region",
    "%a = scf.for %k = %i to %i step %i iter_args(%b = %n) -> i32 { §scf.yield %x : f32 }": "must be i32, not f32",
    "%a = §scf.for %k = %i to %i step %i iter_args(%b = %n) -> i32 { }": "must be i32, not ()",
    "scf.if %c { §func.return }": "must end with scf.yield",
    "scf.while : () -> () { §scf.yield } do { scf.yield }": "must end with scf.condition",
    "§scf.index_switch %i case 1 { scf.yield } case 1 { scf.yield } default { }": "given twice",
    "§affine.for %k = 0 to 4 step -1 { }": "must be positive",
    "affine.for %k = 0 to §affine_map<() -> (1, 2)>() { }": "needs 'min'",
    "§func.call @f() : () -> ()": "the arguments of @f must be",
    "%a = §gpu.subgroup_reduce and %x : (f32) -> f32": "and does not apply to f32",
    f"%a = §vector.broadcast %v : {V} to vector<4x2xf32>": "cannot be broadcast",
    f"%a = §vector.extract %w[2] : {V} from {W}": "no position [2]",
    f"%a = §vector.shuffle %v, %v [8] : {V}, {V}": "from 0 to 7",
    f"%a = §vector.transpose %w, [0, 0] : {W} to vector<2x2xf32>": "not distinct",
    f"%a = §vector.multi_reduction <add>, %w, %v [1] : {W} to {V}": "must be vector<2xf32>",
    f"%a = §vector.transfer_read %m[%i, %i], %x {{in_bounds = [true]}} : {M}, {W}": "2 'in_bounds' flags",
    f"%k = vector.create_mask %i : vector<3xi1> %a = vector.mask %k {{ §vector.reduction <add>, %v : {V} into f32 }}"
    " : vector<3xi1> -> f32": "must be vector<4xi1>",
}

FILES = {
    **{f"func.func @f({ARGUMENTS}) {{ {body} return }}": problem for body, problem in BODIES.items()},
    "func.func @f() { return §": "found the end of the text",
    "func.func @f(%n: i32) { %a = §arith.addi %n, %n : i32 }": "must end with a terminator",
    "func.func @f(%n: i32) -> f32 { §return %n : i32 }": "what @f returns must be f32, not i32",
    "func.func private @f() §func.func private @f()": "@f is already defined",
    "§func.func @f()": "must be private",
    "func.func @f() { §func.func private @g() return }": "directly inside a module",
    "func.func private @f(memref<4xf32, §#mop>)": "#mop is not defined",
    "%n = arith.constant 1 : i32 func.func @f() -> i32 { return §%n : i32 }": "%n is not defined",
    'module attributes {a.b = §"open} {}': "does not end",
    "module attributes {a.b, §a.b} {}": "given twice",
    "gpu.module @m { §gpu.func @k() -> i32 kernel { gpu.return } }": "cannot return anything",
    "gpu.module @m { §gpu.func @k() kernel attributes {known_block_size = array<i32: 4>} { gpu.return } }": "three",
    "module attributes {a.b = #spirv.entry_point_abi<§local_size = [1, 1, 1]>} {}": "workgroup_size",
    "module attributes {a.b = #spirv.vce<v1.3, [§Shadre], []>} {}": "did you mean Shader?",
    'spirv.func @f(%n: i32) "None" { §spirv.ReturnValue %n : i32 }': "what @f returns",
    'spirv.func @f() "None" { §spirv.mlir.loop { spirv.mlir.merge } spirv.Return }': "continue block",
    'spirv.func @f(%v: vector<2xf32>) "None" { %a = §spirv.CompositeExtract %v[2 : i32] : vector<2xf32> }': "bounds",
    **{
        f'spirv.func @f({arguments}) "None" {{ %r = §spirv.{op} spirv.Return }}': problem
        for arguments, op, problem in [
            ("%n: i32", "SDot %n, %n : i32 -> i32", "packed vector format"),
            ("%x: f32", "GL.FrexpStruct %x : f32 -> !spirv.struct<(f64, i32)>", "constituents"),
            (
                "%p: !spirv.ptr<f32, Input>",
                "PtrCastToGeneric %p : !spirv.ptr<f32, Input> to !spirv.ptr<f32, Generic>",
                "Workgroup",
            ),
            (
                "%n: i32",
                "GroupNonUniformIAdd <Subgroup> <ClusteredReduce> %n cluster_size(%n) : i32, i32 -> i32",
                "constant power",
            ),
            ("", "Constant [1 : i32, 2.0 : f32] : !spirv.array<2 x i32>", "no value of i32"),
        ]
    },
    'spirv.module Logical GLSL450 { §spirv.EntryPoint "GLCompute" @main }': "@main is not defined",
}


@pytest.mark.parametrize("marked", FILES, ids=FILES.values())
def test_the_error_names_the_fault_at_its_place(marked):
    error = refusal(marked.replace("§", ""))
    assert FILES[marked] in error.problem
    assert error.location.offset == marked.index("§")


def test_mlir_opt_refuses_the_same():
    texts = [marked.replace("§", "") for marked in FILES]
    assert [text for text, accepted in zip(texts, accepted_by_mlir_opt(texts), strict=True) if accepted] == []


def test_a_step_of_zero_is_refused_though_mlir_opt_takes_it():
    assert "must be positive" in refusal("func.func @f() { affine.for %i = 0 to 4 step 0 { } return }").problem


def test_an_error_shows_its_line_with_a_caret():
    assert str(refusal("func.func @f() {\n  return %x : i32\n}")) == (
        "in.mlir:2:10: error: %x is not defined here\n  return %x : i32\n         ^"
    )


@pytest.mark.parametrize(
    ("opening", "inner", "closing"),
    [
        ("module {", "", "}"),
        ("scf.if %c {", "", "}"),
        ("scf.index_switch %i case 0 {", "", "} default {}"),
        ('"a.b"() ({', "", "}) : () -> ()"),
        ("tuple<", "f32", ">"),
        ("!spirv.struct<(", "f32", ")>"),
        ("!spirv.ptr<", "f32", ", Uniform>"),
        ("() -> (", "", ")"),
        ("[", "", "]"),
        ("{a = ", "1", "}"),
    ],
)
def test_deep_nesting_is_refused_before_the_stack_runs_out(opening, inner, closing):
    nest = opening * 10_000 + inner + closing * 10_000
    assert "nested deeper" in refusal(nest if opening.endswith("{") else f"#a = {nest}").problem


def test_aliases_cannot_multiply_without_bound():
    doubling = "!t0 = f32\n" + "".join(f"!t{n + 1} = tuple<!t{n}, !t{n}>\n" for n in range(60))
    chain = "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(100))
    assert "expands past the limit" in refusal(doubling).problem
    assert "nested deeper" in refusal(chain).problem


def test_a_long_chain_of_blocks_is_no_deep_nesting():
    blocks = "".join(f"cf.br ^b{n} ^b{n}: " for n in range(3000))
    assert len(read(f"func.func @f() {{ {blocks} return }}").body.operations[0].regions[0]) == 3001


@pytest.mark.parametrize(("text", "cause"), [("ML\udcefR\x0d", "bytecode"), ("\x03\x02#\x07\x00", "SPIR-V binary")])
def test_a_binary_file_is_named_as_one(text, cause):
    assert cause in refusal(text).problem
