"""Writes one-invocation kernels around vector operations, and checks them against NumPy."""

import numpy as np

from tests.compiler.kernels import build, kernel
from tests.support import tool

DTYPES = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "index": np.int32,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}
_ELEMENTS = {np.dtype(dtype): name for name, dtype in DTYPES.items() if name != "index"}


def shaped(shape, element):
    return "".join(f"{size}x" for size in shape) + element


def vector(array, element=None):
    """The vector type that holds `array`."""
    return f"vector<{shaped(array.shape, element or _ELEMENTS[array.dtype])}>"


def numbers(rng, shape, element="f32"):
    """Small whole numbers, on which arithmetic is exact."""
    low, high = (0, 2) if element == "i1" else (-9, 10)
    return np.array(rng.integers(low, high, shape), DTYPES[element])


def affine_map(rank, results):
    dims = ", ".join(f"d{dim}" for dim in range(rank))
    return f"affine_map<({dims}) -> ({', '.join('0' if dim is None else f'd{dim}' for dim in results)})>"


def checked(parameters, body, **options):
    """The module for a kernel that mlir-opt accepts too."""
    text = kernel(parameters, body, **options)
    tool("mlir-opt", stdin=text)
    return build(text)


class Kernel:
    """Gathers operations and what they should give. Inputs come from memory, so nothing folds."""

    def __init__(self):
        self.parameters, self.arguments, self.lines, self.expected = [], [], [], []
        self.zero = self.index(0)

    def do(self, operation):
        self.lines.append(operation)

    def let(self, operation, results=1):
        name = f"%v{len(self.lines)}"
        self.do(f"{name}:{results} = {operation}")
        return name if results == 1 else [f"{name}#{number}" for number in range(results)]

    def index(self, number):
        return self.let(f"arith.constant {number} : index")

    def argument(self, value, type):
        self.parameters.append(f"%a{len(self.parameters)}: {type}")
        self.arguments.append(value)
        return f"%a{len(self.parameters) - 1}"

    def dynamic(self, number):
        return self.argument(int(number), "index")

    def buffer(self, array, element=None):
        """A memref argument, with the indices of its first element and its type."""
        type = vector(array, element).replace("vector", "memref")
        return f"{self.argument(array, type)}[{', '.join([self.zero] * array.ndim)}]", type

    def vector(self, array, element=None):
        place, type = self.buffer(np.array(array, order="C"), element)
        return self.let(f"vector.load {place} : {type}, {vector(array, element)}")

    def scalar(self, number, element=None):
        place, type = self.buffer(np.array(number), element)
        return self.let(f"memref.load {place} : {type}")

    def expect(self, value, expected, element=None, scalar=False):
        actual = np.ones(np.shape(expected), expected.dtype)
        place, type = self.buffer(actual, element)
        self.expect_memory(actual, expected)
        if scalar:
            self.do(f"memref.store {value}, {place} : {type}")
        else:
            self.do(f"vector.store {value}, {place} : {type}, {vector(actual, element)}")

    def expect_memory(self, actual, expected):
        self.expected.append((actual, expected, self.lines[-1]))

    def build(self):
        return checked(", ".join(self.parameters), "\n".join(self.lines))

    def check(self, device):
        device.run(self.build(), *self.arguments, groups=(1, 1, 1))
        assert self.expected
        for actual, expected, line in self.expected:
            np.testing.assert_array_equal(actual, expected, err_msg=line)
