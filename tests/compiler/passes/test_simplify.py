"""The listing holds no more than a person would have written."""

import numpy as np

from tests.compiler.kernels import build, kernel, opnames

M = "memref<64xindex>"


def code(body):
    names = opnames(build(kernel(f"%n: index, %in: {M}, %out: {M}", body)))
    return names[names.index("OpLabel") + 1 : names.index("OpReturn")]


def test_constants_fold_and_what_they_decide_is_inlined():
    body = f"""%six = arith.muli %c2, %c3 : index
        %big = arith.cmpi sgt, %six, %c5 : index
        scf.if %big {{
          scf.for %k = %c4 to %six step %c2 {{ memref.store %k, %out[%six] : {M} }}
          scf.for %k = %six to %c4 step %c1 {{ memref.store %k, %out[%k] : {M} }}
        }}"""
    assert code(body) == ["OpAccessChain", "OpStore"]


def test_equal_expressions_and_loads_of_unwritten_memory_are_merged():
    body = f"""%a = memref.load %in[%n] : {M}
        %b = memref.load %in[%n] : {M}
        %x = arith.muli %a, %n : index
        %y = arith.muli %b, %n : index
        memref.store %x, %out[%y] : {M}"""
    assert code(body) == ["OpAccessChain", "OpLoad"] * 2 + ["OpIMul", "OpAccessChain", "OpStore"]


def test_loads_of_written_memory_are_not_merged(device):
    body = f"""%a = memref.load %out[%c0] : {M}
        memref.store %c7, %out[%i] : {M}
        %b = memref.load %out[%c0] : {M}
        %sum = arith.addi %a, %b : index
        memref.store %sum, %out[%c1] : {M}"""
    out = np.ones(64, np.int32)
    device.run(build(kernel(f"%out: {M}", body)), out, groups=1)
    assert out[:2].tolist() == [7, 8]


def test_an_unused_carried_value_goes_with_all_that_feeds_it():
    body = f"""%r:2 = scf.for %k = %c0 to %n step %c1 iter_args(%a = %c0, %b = %c1) -> (index, index) {{
          %v = memref.load %in[%k] : {M}
          %product = arith.muli %b, %v : index
          %sum = arith.addi %a, %k : index
          scf.yield %sum, %product : index, index
        }}
        memref.store %r#0, %out[%c0] : {M}"""
    names = code(body)
    assert (names.count("OpPhi"), names.count("OpLoad"), names.count("OpIMul")) == (2, 1, 0)


def test_what_a_loop_does_not_change_is_hoisted_unless_it_could_be_undefined():
    body = f"""scf.for %k = %c0 to %n step %c1 {{
          %square = arith.muli %n, %n : index
          %share = arith.divui %square, %n : index
          memref.store %share, %out[%k] : {M}
        }}"""
    names = code(body)
    assert names.index("OpIMul") < names.index("OpLoopMerge") < names.index("OpUDiv")


def test_accesses_to_one_element_share_a_pointer():
    body = f"""%old = memref.load %out[%n] : {M}
        %new = arith.addi %old, %old : index
        memref.store %new, %out[%n] : {M}"""
    assert code(body) == ["OpAccessChain", "OpLoad"] * 2 + ["OpIAdd", "OpStore"]


def test_every_constant_is_used():
    body = f"""%ones = arith.constant -1 : index
        %flipped = arith.xori %n, %ones : index
        memref.store %flipped, %out[%n] : {M}"""
    module = build(kernel(f"%n: index, %out: {M}", body))
    assert [constant.value for constant in module.find("OpConstant")] == [0]


def test_no_arm_of_a_branch_is_empty(device):
    body = f"""%first = arith.cmpi eq, %i, %c0 : index
        %r = scf.if %first -> index {{ scf.yield %c5 : index }} else {{ scf.yield %c7 : index }}
        %s = scf.if %first -> index {{ scf.yield %r : index }} else {{
          %product = arith.muli %r, %i : index
          scf.yield %product : index
        }}
        memref.store %s, %out[%i] : {M}"""
    module, out = build(kernel(f"%out: {M}", body)), np.zeros(64, np.int32)
    device.run(module, out, groups=3)
    assert out[:3].tolist() == [5, 7, 14]
    assert opnames(module).count("OpLabel") == 3
