"""Integers of 8 and 16 bits are computed in 32, and narrowed only on their way to a buffer or an image."""

import numpy as np
import pytest

from tests.compiler.arithmetic import integers
from tests.compiler.arithmetic.harness import DTYPES, Case, binary, cast, run, source, unary
from tests.compiler.kernels import build, kernel

narrow = pytest.mark.parametrize("type", ["i8", "i16"])


def build_without_narrow_arithmetic(text):
    module = build(text)
    assert not {"Int8", "Int16"} & {one.capability.name for one in module.find("OpCapability")}
    return module


@narrow
@pytest.mark.parametrize("lanes", [1, 4])
def test_no_operation_needs_narrow_arithmetic(type, lanes):
    cases = [*(binary(name, type) for name in integers.BINARY), *(unary(name, type) for name in integers.UNARY)]
    cases += [Case(f"%r = arith.cmpi {name}, %a, %b : !{type}", "i1") for name in integers.PREDICATES]
    cases += [cast("arith.sitofp", type, "f32"), Case(f"%r = arith.constant [[-3]] : !{type}", type)]
    build_without_narrow_arithmetic(source(cases, [type, type], lanes))


@narrow
@pytest.mark.parametrize("lanes", [1, 4])
def test_what_overflowed_is_not_seen_by_a_conversion(device, type, lanes):
    a = np.array(integers.edges(type)).astype(DTYPES[type])
    square = f"%s = arith.muli %a, %a : !{type}\n%t = arith.subi %a, %s : !{type}\n"
    signed = a - a * a
    unsigned = signed.view(f"u{a.itemsize}")
    expected = {("sitofp", "f32"): signed, ("uitofp", "f32"): unsigned, ("extsi", "i64"): signed}
    expected |= {("extui", "i64"): unsigned, ("index_cast", "index"): signed, ("index_castui", "index"): unsigned}
    cases = [Case(f"{square}%r = arith.{name} %t : !{type} to !{target}", target) for name, target in expected]
    for case, actual, wanted in zip(cases, run(device, cases, [(type, a)], lanes), expected.values(), strict=True):
        np.testing.assert_array_equal(actual, wanted, case.text)


@narrow
def test_arguments_counters_and_a_kernels_own_memory_need_no_narrow_arithmetic(device, type):
    shared = f"memref<4x{type}, #gpu.address_space<workgroup>>"
    body = f"""
    %shared = memref.alloc() : {shared}
    %private = memref.alloca() : memref<4x{type}>
    %table = memref.get_global @table : memref<4x{type}>
    %entry = memref.load %table[%i] : memref<4x{type}>
    %total = scf.for %k = %from to %to step %by iter_args(%sum = %entry) -> {type} : {type} {{
      %next = arith.addi %sum, %k : {type}
      scf.yield %next : {type}
    }}
    memref.store %total, %private[%i] : memref<4x{type}>
    %own = memref.load %private[%i] : memref<4x{type}>
    memref.store %own, %shared[%i] : {shared}
    gpu.barrier
    %mirror = arith.subi %c3, %i : index
    %other = memref.load %shared[%mirror] : {shared}
    %half = arith.divsi %other, %by : {type}
    gpu.printf "%d %u", %half, %other : {type}, {type}
    memref.store %half, %out[%i] : memref<4x{type}>"""
    table = f"memref.global constant @table : memref<4x{type}> = dense<[-128, -1, 100, 127]>"
    arguments = f"%from: {type}, %to: {type}, %by: {type}, %out: memref<4x{type}>"
    module = build_without_narrow_arithmetic(kernel(arguments, body, size=4, before=table))

    device.run(module, -100, 127, 7, out := np.zeros(4, DTYPES[type]), groups=1)

    totals = (np.array([127, 100, -1, -128]) + sum(range(-100, 127, 7))).astype(DTYPES[type])
    assert out.tolist() == [int(total / 7) for total in totals.tolist()]


def test_workgroup_memory_stays_packed_where_words_would_pass_what_every_device_has(device):
    shared = "memref<16384xi8, #gpu.address_space<workgroup>>"
    body = f"""
    %shared = memref.alloc() : {shared}
    %a = memref.load %x[%i] : memref<4xi8>
    %twice = arith.addi %a, %a : i8
    memref.store %twice, %shared[%i] : {shared}
    gpu.barrier
    %mirror = arith.subi %c3, %i : index
    %b = memref.load %shared[%mirror] : {shared}
    memref.store %b, %x[%i] : memref<4xi8>"""
    module = build(kernel("%x: memref<4xi8>", body, size=4))
    assert "Int8" in {one.capability.name for one in module.find("OpCapability")}
    device.run(module, x := np.int8([1, -2, 100, -128]), groups=1)
    assert x.tolist() == [0, -56, -4, 2]
