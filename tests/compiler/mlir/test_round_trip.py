"""Text keeps the meaning that mlir-opt gives it, in every form and in both directions."""

import pytest

from spvbin.abi.types import I32
from spvbin.compiler import mlir
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.mlir.signatures import DIALECTS, dialect
from tests.compiler.mlir.reference import CASES, generic, mlir_opt, only, read

FORMS = {
    "as written": lambda text: text,
    "generic": lambda text: mlir_opt(text, "--mlir-print-op-generic", "--mlir-print-debuginfo"),
    "custom": lambda text: mlir_opt(text, "--mlir-print-debuginfo", "--mlir-print-elementsattrs-with-hex-if-larger=1"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", CASES)
def test_printed_text_means_what_was_read(case, form):
    text = FORMS[form](CASES[case])
    if case in ("host", "other_operations") and form == "custom":  # Unread text would name aliases that are gone.
        text = mlir_opt(CASES[case], "--mlir-print-local-scope")
    expected = generic(CASES[case])
    if (case, form) == ("spirv_misprinted", "custom"):
        expected = expected.replace(" {relaxed_precision}", "")
    assert generic(mlir.to_text(read(text))) == expected


def structure(root):
    numbers = {}

    def numbered(things):
        return [numbers.setdefault(thing, len(numbers)) for thing in things]

    return [
        (
            op.name,
            op.attributes,
            op.segments,
            numbered([*op.operands, *op.results, *op.successors]),
            [value.type for value in op.results],
            [[(numbered([b, *b.arguments]), len(b.operations)) for b in region] for region in op.regions],
        )
        for op in root.walk()
    ]


@pytest.mark.parametrize(
    "case", ["gpu", "loops", "memrefs", "scalars", "spirv", "spirv_operations", "tensors", "vectors"]
)
def test_custom_and_generic_forms_give_the_same_ir(case):
    text = mlir_opt(CASES[case])
    for custom, plain in zip(structure(read(text)), structure(read(generic(text))), strict=True):
        assert custom == plain


def test_every_operation_has_a_case():
    known = {name for each in DIALECTS for name in dialect(each).rows if ".ARM." not in name}
    named = {name for name, row in dialect("linalg").rows.items() if "definition" in row}  # test_linalg.py has these.
    assert known - named - {op.name for text in CASES.values() for op in read(text).walk()} == set()


def test_text_gets_defaults_and_terminators():
    root = read(CASES["vectors"])
    transfer = next(op for op in root.walk() if op.name == "vector.transfer_read")
    assert (str(transfer["permutation_map"]), transfer["in_bounds"]) == ("(d0, d1) -> (d1)", (False,))
    assert list(transfer.segments) == [1, 2, 1, 0]
    assert {op["kind"] for op in root.walk() if op.name == "vector.contract"} == {"add"}
    assert {op.body.terminator.name for op in root.walk() if op.name == "vector.mask"} == {"vector.yield"}


def test_attributes_are_plain_values():
    scalars, kernel = read(CASES["scalars"]), only(read(CASES["gpu"]), "gpu.func")
    assert only(scalars, "arith.cmpi")["predicate"] == "ult"
    assert only(scalars, "arith.mulf")["fastmath"] == {"reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn"}
    assert only(scalars, "arith.cmpf").attributes == {"predicate": "une"}
    assert only(read(CASES["loops"]), "affine.linearize_index")["static_basis"] == (4, None)
    assert kernel["spirv.entry_point_abi"].fields == {"workgroup_size": (8, 2, 1)}
    assert kernel["arg_attrs"][0]["spirv.interface_var_abi"].fields == {"descriptor_set": 1, "binding": 2}
    assert [value.name for value in kernel.body.arguments] == ["m", "x", "w", "p"]


def test_target_env_has_its_fields():
    fields = read(CASES["gpu"])["spirv.target_env"].fields
    assert (fields["version"], fields["capabilities"]) == ((1, 3), ("Shader",))
    assert (fields["extensions"], fields["limits"]["subgroup_size"]) == (("SPV_KHR_8bit_storage",), 64)


def test_attributes_without_entries_keep_their_brackets():
    target = "#spirv.target_env<#spirv.vce<v1.0, [Shader], []>, #spirv.resource_limits<>>"
    text = f"module attributes {{spirv.target_env = {target}, spirv.entry_point_abi = #spirv.entry_point_abi<>}} {{}}"
    assert generic(mlir.to_text(read(text))) == generic(text)


def test_names_that_clash_or_are_no_identifiers_print_as_unique_ones():
    location = read("").location
    emit = Emitter(location, Block(Value(I32, name) for name in ["x", "x", "x_1", "", "0", "größe", "a b"]))
    for argument in list(emit.block.arguments):
        emit.arith("addi", argument, argument).name = "x"
    emit.op("func.return")
    attributes = {"sym_name": "a b", "function_type": FunctionType((I32,) * 7)}
    text = mlir.to_text(Operation("func.func", location, attributes=attributes, regions=[[emit.block]]))
    body = only(read(mlir_opt(text)), "func.func").body
    assert [op.operands[0] for op in body.operations[:-1]] == body.arguments


def test_a_test_file_with_several_parts_is_one_module():
    part = "#map = affine_map<(d0) -> (d0 + {0})>\nmodule {{ func.func private @f(memref<4xf32, #map>) }}\n"
    root = read("// RUN: mlir-opt %s\n" + "\n// -----\n".join(part.format(offset) for offset in (1, 2)))
    types = [op["function_type"].inputs[0] for op in root.walk() if op.name == "func.func"]
    assert [type.strides_and_offset() for type in types] == [((1,), 1), ((1,), 2)]


def test_a_ruled_comment_does_not_end_an_alias():
    assert "@f(i8)" in mlir.to_text(read("!byte = i8\n// ----------\nfunc.func private @f(!byte)"))


@pytest.mark.parametrize("case", CASES)
def test_crlf_reads_the_same(case):
    printed = mlir.to_text(read(CASES[case].replace("\n", "\r\n")))
    assert printed.replace("\r", "") == mlir.to_text(read(CASES[case]))
