#!/usr/bin/env python3
"""Show how compile time grows with a program's length: each kind of program at one length, and at ten times that.

A time is spvbin's own CPU time, from source text to module. The table is Markdown. Linear growth gives a ratio of 10.
"""

import argparse
import time

import spvbin
from spvbin.compiler import driver
from spvbin.errors import Source
from spvbin.jit import translate_file


def python_kernel(parameters, lines):
    head = "import numpy as np\nimport spvbin\nfrom spvbin.gpu import Array1D, Array2D\n@spvbin.kernel\n"
    text = f"{head}def main({parameters}):\n" + "".join(f"    {line}\n" for line in lines)
    return lambda: driver.compile_ir(translate_file(Source("generated.py", text))[0], driver.Options())


def repeated(lines, count):
    return [line.format(n=n + 2) for n in range(count) for line in lines]


def stencil_nests(count):
    """Each needs all of the one before, and so is a dispatch."""
    lines = []
    for n in range(count):
        old, new = "ab" if n % 2 else "ba"
        lines += ["for i in range(1, 511):", "    for j in range(1, 511):"]
        lines += [f"        {new}[i, j] = ({old}[i - 1, j] + {old}[i + 1, j] + {old}[i, j + 1]) * {n + 2}"]
    return python_kernel("a: Array2D[np.float32], b: Array2D[np.float32]", lines)


def fusible_nests(count):
    lines = repeated(["for i in range(len(a)):", "    a[i] = a[i] * {n} + b[i]"], count)
    return python_kernel("a: Array1D[np.float32], b: Array1D[np.float32]", lines)


def array_expressions(count):
    lines = repeated(["x = np.maximum(x * {n}, y) + x"], count)
    return python_kernel("x: Array2D[np.float32], y: Array2D[np.float32]", [*lines, "return x"])


def array_reductions(count):
    lines = repeated(["x = x / (x.sum(axis=1, keepdims=True) + {n})"], count)
    return python_kernel("x: Array2D[np.float32]", [*lines, "return x"])


def linalg_layers(count, width=256, weights=None):
    """Each is a product and a maximum. `weights` gives the first a constant."""
    rows, square = f"tensor<64x{width}xf32>", f"tensor<{width}x{width}xf32>"
    lines = [
        f"func.func @main(%x0: {rows}, %w: {square}) -> {rows} {{",
        f"%zero = arith.constant dense<0.0> : {rows}",
        f'%w0 = arith.constant dense<"0x{weights.hex()}"> : {square}' if weights else "",
    ]
    for n in range(count):
        right = "%w0" if weights else "%w"
        lines += [
            f"%y{n} = linalg.matmul ins(%x{n}, {right} : {rows}, {square}) outs(%zero : {rows}) -> {rows}",
            f"%x{n + 1} = arith.maximumf %y{n}, %zero : {rows}",
        ]
    text = "\n".join([*lines, f"return %x{count} : {rows}", "}"])
    return lambda: spvbin.compile(text)


def constant_weights(count):
    width = round(count**0.5 / 8) * 8
    return linalg_layers(1, width, b"".join(n.to_bytes(4, "little") for n in range(width * width)))


KINDS = {
    stencil_nests: 10,
    fusible_nests: 10,
    array_expressions: 10,
    array_reductions: 5,
    linalg_layers: 5,
    constant_weights: 400_000,
}


def seconds(compile):
    start = time.process_time()
    bytes(compile())
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="part of a kind's name (default: all)")
    words = parser.parse_args().words or [""]
    print("| Program | Length | Seconds | Ten times as long | Ratio |\n| --- | ---: | ---: | ---: | ---: |")
    for kind, count in KINDS.items():
        if any(word in kind.__name__ for word in words):
            _, short, long = (seconds(kind(n)) for n in (count, count, 10 * count))  # The first imports the passes.
            name = kind.__name__.replace("_", " ")
            print(f"| {name} | {count:,} | {short:.2f} | {long:.2f} | {long / short:.1f} |", flush=True)


if __name__ == "__main__":
    main()
