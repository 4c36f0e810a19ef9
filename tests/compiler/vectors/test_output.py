"""What the SPIR-V looks like, since a GPU's speed depends on it."""

from collections import Counter

import pytest

import spvbin
from tests.compiler.kernels import build, opnames
from tests.compiler.vectors.kernels import checked
from tests.kernel_cases import source

PRELUDE = """%pad = arith.constant 0.0 : f32
%at = arith.muli %i, %c4 : index
"""


def accesses(module):
    """How many loads and stores of buffers there are, by the lanes that each moves."""
    found = Counter()
    for instruction in module.find("OpLoad") + module.find("OpStore"):
        pointer = module.type_of(instruction.pointer)
        if pointer.storage_class == spvbin.grammar.StorageClass.StorageBuffer:
            pointee = module.definition(pointer.type)
            lanes = pointee.component_count if pointee.opname == "OpTypeVector" else 1
            found[f"{instruction.opname[2:].lower()}{lanes}"] += 1
    return found


def counts(module):
    return Counter(opnames(module))


def copying(type, read, write, *, vector="vector<8xf32>", more=""):
    body = f"{PRELUDE}{more}\n%v = {read} : {type}, {vector}\n{write} : "
    types = f"{vector}, {type}" if "transfer" in write else f"{type}, {vector}"
    return checked(f"%a: {type}, %b: {type}, %n: index", body + types)


def test_an_aligned_transfer_is_only_vec4_accesses():
    inside = "{in_bounds = [true, true]}"
    read, write = f"vector.transfer_read %a[%i, %at], %pad {inside}", f"vector.transfer_write %v, %b[%i, %at] {inside}"
    module = copying("memref<64x64xf32>", read, write, vector="vector<2x8xf32>")
    assert accesses(module) == {"load4": 4, "store4": 4}
    assert not {"OpBranchConditional", "OpCompositeConstruct", "OpVectorShuffle"} & counts(module).keys()


def test_a_transposing_transfer_reads_rows_and_permutes_in_registers():
    turned = "{in_bounds = [true, true], permutation_map = affine_map<(x, y) -> (y, x)>}"
    read = f"vector.transfer_read %a[%i, %at], %pad {turned}"
    write = "vector.transfer_write %v, %b[%i, %at] {in_bounds = [true, true]}"
    assert accesses(copying("memref<64x64xf32>", read, write, vector="vector<4x4xf32>")) == {"load4": 4, "store4": 4}


def test_constant_indices_need_no_guard_even_at_the_edge():
    module = copying("memref<14xf32>", "vector.transfer_read %a[%c4], %pad", "vector.transfer_write %v, %b[%c8]")
    assert "OpBranchConditional" not in counts(module)
    assert sum(int(name[-1]) * count for name, count in accesses(module).items() if "store" in name) == 6


def test_an_aligned_piece_is_never_guarded_lane_by_lane():
    module = copying("memref<64xf32>", "vector.transfer_read %a[%at], %pad", "vector.transfer_write %v, %b[%at]")
    assert accesses(module).keys() == {"load4", "store4"}


@pytest.mark.parametrize("mask", ["", ", %mask"])
def test_a_transfer_that_may_overrun_has_a_fast_path_under_one_test(mask):
    module = copying(
        "memref<?xf32>",
        "vector.transfer_read %a[%at], %pad {in_bounds = [true]}",
        f"vector.transfer_write %v, %b[%at]{mask}",
        more="%mask = vector.create_mask %n : vector<8xi1>",
    )
    names = opnames(module)
    start = names.index("OpBranchConditional")
    assert names[start : names.index("OpBranch", start)].count("OpStore") == 2
    assert accesses(module)["store4"] >= 2


@pytest.mark.parametrize(
    "around",
    [
        "scf.for %at = %c0 to %c60 step %c3 { BODY }",
        "%at = gpu.thread_id x  BODY",
        "%at = arith.remui %i, %c59 : index  BODY",
        "%at = arith.muli %i, %c3 : index  %ok = arith.cmpi ult, %i, %c20 : index  scf.if %ok { BODY }",
    ],
)
def test_a_proven_range_needs_no_guard(around):
    body = """%v = vector.load %a[%at] : memref<62xf32>, vector<4xf32>
    vector.transfer_write %v, %b[%at] : vector<4xf32>, memref<62xf32>"""
    module = checked("%a: memref<62xf32>, %b: memref<62xf32>", around.replace("BODY", body), size=32)
    assert counts(module)["OpBranchConditional"] == around.count("scf.")


def test_a_test_against_a_dynamic_size_needs_no_second_guard():
    body = f"""{PRELUDE}%size = memref.dim %a, %c0 : memref<?xf32>
    %end = arith.addi %at, %c4 : index
    %fits = arith.cmpi sle, %end, %size : index
    scf.if %fits {{
      %v = vector.load %a[%at] : memref<?xf32>, vector<4xf32>
      %w = arith.addf %v, %v : vector<4xf32>
      vector.store %w, %a[%at] : memref<?xf32>, vector<4xf32>
    }}"""
    assert accesses(checked("%a: memref<?xf32>", body)) == {"load4": 1, "store4": 1}


def test_a_promised_alignment_gives_vec4_accesses():
    module = copying(
        "memref<?x8xf32, strided<[?, 1]>>",
        "vector.load %a[%i, %c0] {alignment = 16}",
        "vector.store %v, %b[%i, %c0] {alignment = 16}",
    )
    assert accesses(module) == {"load4": 2, "store4": 2}


def test_a_contraction_is_vec4_multiply_adds_of_broadcast_lanes():
    module = build(source("vector_contract"))
    assert counts(module)["OpExtInst"] == 2 * 3
    assert {module.definition(i.result_type).component_count for i in module.find("OpExtInst")} == {4}
    assert (accesses(module)["load4"], accesses(module)["store4"]) == (2 + 3, 2)


def test_a_broadcast_is_read_and_built_once():
    module = build(source("vector_nd_broadcast"))
    assert accesses(module) == {"load4": 8 + 1 + 2, "store4": 8}
    assert counts(module)["OpVectorShuffle"] + counts(module)["OpCompositeConstruct"] == 4


@pytest.mark.parametrize(("flags", "additions"), [("", 15), ("fastmath<reassoc>", 3 + 3)])
def test_only_reassoc_lets_a_sum_add_whole_pieces(flags, additions):
    body = f"""%v = vector.load %a[%c0] : memref<16xf32>, vector<16xf32>
    %sum = vector.reduction <add>, %v {flags} : vector<16xf32> into f32
    memref.store %sum, %a[%c0] : memref<16xf32>"""
    assert counts(checked("%a: memref<16xf32>", body))["OpFAdd"] == additions


def test_masks_are_computed_in_32_bits():
    body = """%mask = vector.create_mask %i, %i : vector<2x8xi1>
    vector.store %mask, %a[%c0, %c0] : memref<2x8xi1>, vector<2x8xi1>"""
    assert max(instruction.width for instruction in checked("%a: memref<2x8xi1>", body).find("OpTypeInt")) == 32
