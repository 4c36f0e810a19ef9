"""Smooths a signal in place. Each element needs the new value of the one before it, so the loop stays in order."""

import numpy as np

import spvbin
from spvbin.gpu import Array1D


@spvbin.kernel
def smooth(x: Array1D[np.float32]) -> None:
    for i in range(1, len(x)):
        x[i] = 0.9 * x[i - 1] + 0.1 * x[i]
