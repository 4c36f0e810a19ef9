"""Faults in linalg, tensor and bufferization operations. In each case, § marks the place of the error."""

import pytest

from tests.compiler.mlir.reference import accepted_by_mlir_opt, refusal

A, B, V, N, M = "tensor<4x8xf32>", "tensor<8x4xf32>", "tensor<4xf32>", "tensor<4xi32>", "memref<4xf32>"
ARGUMENTS = f"%a: {A}, %b: {B}, %v: {V}, %n: {N}, %m: {M}, %x: f32, %i: index, %c: tensor<4x4x4xf32>"
COPY = "^b(%in: f32, %out: f32): linalg.yield %in : f32"


def generic(*results, loops="i", body=COPY, outs=f"%v : {V}", gives=f"-> {V}"):
    maps = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in results)
    iterators = ", ".join(['"parallel"'] * len(loops.split(",")))
    traits = f"{{indexing_maps = [{maps}], iterator_types = [{iterators}]}}"
    mark = "§" * ("§" not in body)
    return f"{'%r = ' * bool(gives)}{mark}linalg.generic {traits} ins(%v : {V}) outs({outs}) {{ {body} }} {gives}"


def convolution(strides):
    c = "tensor<4x4x4xf32>"
    return f"%r = §linalg.conv_1d_nwc_wcf {{strides = {strides}}} ins(%c, %c : {c}, {c}) outs(%c : {c}) -> {c}"


BODIES = {
    generic("i"): "expected 2 indexing maps, found 1",
    generic("i, i", "i"): "does not fit the rank of tensor<4xf32>",
    generic("i", "i", loops="i, j"): "no operand gives the size of the loop d1",
    generic("i + 1", "i"): "runs from 1 to 4, but dimension 0 of operand 0 has the size 4",
    generic("2 - i", "i"): "runs from -1 to 2",
    generic("j", "i, j", loops="i, j", outs=f"%a : {A}", gives=f"-> {A}"): "the shapes disagree",
    generic("i", "i", gives=f"-> {N}"): "its results must be tensor<4xf32>",
    generic("i", "i", outs=f"%m : {M}", gives=""): "tensors or memrefs, but not both",
    generic("i", "i", body="^b(%in: f32): linalg.yield %in : f32"): "the arguments of its region must be (f32, f32)",
    generic("i", "i", body="^b(%in: f32, %out: f32): §linalg.yield %i : index"): "must be f32, not index",
    generic("i", "i", body=COPY.replace(": linalg", ": %j = §linalg.index 1 : index linalg")): "there is no loop 1",
    "%r = §linalg.index 0 : index": "inside the body of a linalg operation",
    f"%r = §linalg.matmul ins(%a, %b : {A}, {B}) outs(%a : {A}) -> {A}": "the shapes disagree",
    f"%r = §linalg.matmul ins(%a : {A}) outs(%a : {A}) -> {A}": "takes 2 inputs and 1 output",
    f"%r = §linalg.matmull ins(%a : {A}) outs(%a : {A}) -> {A}": "did you mean linalg.matmul?",
    f"%r = §linalg.add ins(%v, %n : {V}, {N}) outs(%v : {V}) -> {V}": "one element type",
    f"%r = §linalg.fill ins(%v : {V}) outs(%v : {V}) -> {V}": "fills with a scalar",
    convolution("dense<1> : tensor<2xi64>"): "'strides' needs 1 number, but has 2",
    convolution("dense<2> : tensor<1xi64>"): "runs from 0 to 9",
    f"%r = §linalg.transpose ins(%a : {A}) outs(%b : {B}) permutation = [1, 1]": "not a permutation",
    f"%r = §linalg.transpose ins(%a : {A}) outs(%b : {B}) permutation = [0, 1]": "the shapes disagree",
    f"%r = §linalg.broadcast ins(%v : {V}) outs(%a : {A}) dimensions = [2]": "distinct axes",
    f"%r = §linalg.reduce {{ arith.addf }} ins(%a : {A}) outs(%v : {V}) dimensions = [0]": "the shapes disagree",
    f"%r = linalg.map {{ §arith.addi }} ins(%v, %v : {V}, {V}) outs(%v : {V})": "'lhs' must be",
    f"%r = §linalg.softmax dimension(1) ins(%v : {V}) outs(%v : {V}) -> {V}": "has no dimension 1",
    f"%r = §linalg.pack %v inner_dims_pos = [0] inner_tiles = [2] into %a : {V} -> {A}": "must be tensor<2x2xf32>",
    "%r = §tensor.empty() : tensor<?xf32>": "expected 1 dynamic size",
    f"%r = §tensor.cast %a : {A} to {B}": "differ in shape",
    f"%r = §tensor.extract %a[%i] : {A}": "takes 2 indices",
    f"%r = §tensor.extract_slice %a[0, 6] [1, 4] [1, 1] : {A} to {V}": "reaches index 9",
    f"%r = §tensor.insert_slice %v into %a[0, 0] [1, 3] [1, 1] : {V} into {A}": "sizes of the",
    f"%r = §tensor.collapse_shape %a [[0, 1]] : {A} into {V}": "do not make one of size 4",
    f"%r = §tensor.concat dim(0) %v, %v : ({V}, {V}) -> {V}": "must be tensor<8xf32>",
    f"%r = §tensor.concat dim(0) %a, %b : ({A}, {B}) -> tensor<12x?xf32>": "differ in the size of dimension 1",
    f"%r = §tensor.pad %v low[1] high[0] {{ ^b(%j: index): tensor.yield %x : f32 }} : {V} to {V}": "tensor<5xf32>",
    f"%r = tensor.generate {{ ^b(%j: index): §tensor.yield %j : index }} : {V}": "must be f32, not index",
    f"%r = §tensor.from_elements %x, %x : {V}": "expected 4 operands",
    f"%r = §bufferization.to_tensor %m : {M} to {N}": "differ in element type",
}


def function(body):
    return f"func.func @f({ARGUMENTS}) {{ {body} return }}"


@pytest.mark.parametrize("body", BODIES, ids=BODIES.values())
def test_the_error_names_the_fault_at_its_place(body):
    error = refusal(function(body).replace("§", ""))
    assert BODIES[body] in error.problem
    assert error.location.offset == function(body).index("§")


def test_mlir_opt_refuses_the_same():
    texts = [function(body).replace("§", "") for body in BODIES]
    assert [text for text, accepted in zip(texts, accepted_by_mlir_opt(texts), strict=True) if accepted] == []


def test_the_number_of_loops_has_a_limit():
    loops = ", ".join(f"d{loop}" for loop in range(1000))
    assert "past the limit of 32" in refusal(function(generic("d0", "d0", loops=loops)).replace("§", "")).problem


def test_a_float_function_of_integers_is_refused():
    assert "exp does not apply to i32" in refusal(function(f"linalg.exp ins(%n : {N}) outs(%n : {N}) -> {N}")).problem
