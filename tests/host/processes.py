"""Scripts that run in a Python process of their own."""

import os
import subprocess
import sys

from tests.support import ROOT

COLLATZ = """
import multiprocessing, signal, sys, threading, time
import numpy as np, spvbin

@spvbin.kernel
def collatz(x):
    for i in range(len(x)):
        while x[i] != 1:
            x[i] = x[i] // 2 if x[i] % 2 == 0 else 3 * x[i] + 1

def works():
    collatz(x := np.int32([6]))
    return x[0] == 1
"""


def python(*arguments, **environment):
    """The finished process, with its output as text."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])} | environment
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=900)


def script(folder, text, *arguments, **environment):
    """Run `text` after the definitions of `COLLATZ`, whose kernel never ends for 0."""
    (folder / "script.py").write_text(COLLATZ + text)
    return python(folder / "script.py", *arguments, **environment)
