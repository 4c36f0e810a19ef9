"""Solves a x = b by conjugate gradients. Each round is several dispatches, and the device decides when to stop."""

import numpy as np

import spvbin
from spvbin.gpu import Array1D, Array2D


@spvbin.kernel
def solver(a: Array2D[np.float32], b: Array1D[np.float32], tolerance: np.float32) -> Array1D[np.float32]:
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    error = residual @ residual
    while error > tolerance * tolerance:
        image = a @ direction
        length = error / (direction @ image)
        x += length * direction
        residual -= length * image
        previous, error = error, residual @ residual
        direction[:] = residual + error / previous * direction
    return x
