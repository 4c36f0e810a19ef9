"""Writes host functions briefly, and builds them."""

import re

import spvbin
from spvbin.compiler import driver, mlir
from spvbin.errors import Source
from spvbin.host.interface import Interface
from spvbin.module import validate

ROW = "memref<?xf32>"


def function(arguments, body, results="", returned=""):
    """%c0, %c1, ... are index constants, and `ROW` is a type."""
    constants = (f"%c{n} = arith.constant {n} : index" for n in dict.fromkeys(re.findall(r"%c(\d+)\b", body)))
    ending = f"return {returned} : {results}" if results else "return"
    text = f"func.func @main({arguments}) -> ({results}) {{ {' '.join(constants)}\n{body}\n{ending} }}"
    return text.replace("ROW", ROW)


def launch(blocks, body, threads="%c2"):
    """%i counts the threads of the whole grid."""
    return f"""gpu.launch blocks(%bx, %by, %bz) in (%gx = {blocks}, %gy = %c1, %gz = %c1)
      threads(%tx, %ty, %tz) in (%sx = {threads}, %sy = %c1, %sz = %c1) {{
      %i = gpu.global_id x\n{body}\ngpu.terminator }}\n"""


def for_each(count, body):
    """A launch that runs `body` for each %i below `count`."""
    return launch(count, f"%in = arith.cmpi slt, %i, {count} : index\nscf.if %in {{ {body} }}")


def build(text, **options):
    module = spvbin.compile(text, **options)
    validate(module, target_env="vulkan1.1")
    return module


def described(module):
    (kernel,) = Interface(module).kernels.values()
    return kernel


def shown(text, **options):
    """What `--format mlir` prints."""
    root = driver.read(Source("kernel.mlir", text), options.get("entry"))
    return mlir.to_text(driver.transform(root, driver.Options(**options)))
