"""Programs whose steps are written in GLSL, so that the runtime is tested apart from the compiler."""

from functools import cache

import spvbin
from spvbin.abi.constants import key_of, write_constants
from spvbin.abi.description import write_description
from spvbin.abi.expr import Variable
from spvbin.abi.integers import apply
from spvbin.abi.kernel import KernelArgument, KernelDescription
from spvbin.abi.memref import MemRefType
from spvbin.abi.program import ConstantsBuffer, DispatchStep, KernelResult, ScratchBuffer
from spvbin.abi.types import I32
from tests.host.shaders import glsl

WORDS = MemRefType((None,), I32)
N, LENGTH = Variable("s", 0), Variable("s", 1)
OUTER, INNER = Variable("d", 0), Variable("d", 1)
ARRAY_RESULT = KernelResult("result", WORDS, (0, 2), (LENGTH,))
SCALAR_RESULT = KernelResult("total", I32, (0, 3))

DECLARATIONS = """
layout(binding = 1) buffer X { int x[]; };
layout(binding = 2) buffer R { int result[]; };
layout(binding = 3) buffer T { int total[]; };
layout(binding = 4) buffer S { int scratch[]; };
layout(binding = 5) readonly buffer C { int constants[]; };
#define at gl_WorkGroupID.x
"""


def step(name, groups=1, **options):
    return DispatchStep(name, (1, 1, 1), (groups, 1, 1), **options)


def program(steps, counters=0, constants=None, results=(), assertions=(), **bodies):
    """The binary of `f(n: i32, x: memref<?xi32>)`. Each body is one entry point's; they may name `d0` and `d1`."""
    members = "".join(f"int d{depth};" for depth in range(counters))
    module = spvbin.link([_entry_point(name, members, body) for name, body in bodies.items()])
    kernel = KernelDescription(
        "f",
        (KernelArgument("n", I32), KernelArgument("x", WORDS, (0, 1), True)),
        assertions=assertions,
        results=results,
        scratch=ScratchBuffer((0, 4), apply("mul", apply("add", LENGTH, 1), 16)),
        constants=constants and ConstantsBuffer((0, 5), len(constants), key_of(constants)),
        steps=tuple(steps),
    )
    for text in [write_description([kernel]), *write_constants(constants or b"")]:
        string = spvbin.Instruction("OpString", result=module.new_id(), string=text)
        module.instructions.insert(module.instructions.index(module.find("OpSource")[0]), string)
    return bytes(module)


@cache
def _entry_point(name, counters, body):
    push = f"layout(push_constant) uniform P {{ int n; int size; {counters} }};"
    head = "#extension GL_KHR_shader_subgroup_basic : require\n"
    return glsl(f"{head}{DECLARATIONS}{push} void main() {{ {body} }}", flags=("-e", name, "--sep", "main"))
