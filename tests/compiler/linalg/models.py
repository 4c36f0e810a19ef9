"""What each model of fixtures/models computes, in NumPy.

The models are our own. Those from ONNX, Torch and StableHLO are as iree-opt lowered them, by the commands that spvbin's
errors name. Those in TOSA are lowered by the test.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.compiler.mlir.reference import lowered
from tests.support import FIXTURES

MODELS = {}
"""By name: the function, and for each input a shape of floats, or a shape with a dtype and a range of integers."""


def model(*inputs):
    return lambda meaning: MODELS.setdefault(meaning.__name__, (meaning, inputs))


def text_of(name):
    text = (FIXTURES / f"models/{name}.mlir").read_text()
    return lowered(text) if name.startswith("tosa") else text


def inputs_of(name):
    random = np.random.default_rng(0)

    def integers(shape, dtype, low, high):
        return random.integers(low, high, shape, dtype)

    return [
        integers(*each) if isinstance(each[0], tuple) else (random.standard_normal(each) / 2).astype(np.float32)
        for each in MODELS[name][1]
    ]


def windows(x, axes, size, *, stride=1, dilation=1, pad=0, fill=0):
    """With the two axes of a window last."""
    padded = np.pad(x, [(pad * (axis in axes),) * 2 for axis in range(x.ndim)], constant_values=fill)
    every = sliding_window_view(padded, [(size - 1) * dilation + 1] * 2, axes)[..., ::dilation, ::dilation]
    return every[tuple(slice(None, None, stride if axis in axes else 1) for axis in range(x.ndim))]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@model((2, 3, 16, 16), (8, 3, 3, 3), (8,), (8, 1, 3, 3), (12, 8, 1, 1), (5, 12), (5,))
def onnx_mobile(x, strided, bias, depthwise, pointwise, dense, last_bias):
    x = np.einsum("nchwij,fcij->nfhw", windows(x, (2, 3), 3, stride=2, pad=1), strided) + bias[:, None, None]
    x = np.maximum(x, 0)
    y = np.einsum("nchwij,cij->nchw", windows(x, (2, 3), 3, pad=1), depthwise[:, 0])
    x = windows(x + y * np.clip(y / 6 + 0.5, 0, 1), (2, 3), 3, stride=2, pad=1, fill=-np.inf).max((4, 5))
    return np.einsum("nchw,fc->nfhw", x, pointwise[..., 0, 0]).mean((2, 3)) @ dense.T + last_bias


@model((50, 16), ((3, 7), np.int64, -50, 50), (16,), (16,), (16, 9))
def onnx_embedding(table, tokens, gain, bias, weights):
    scores = np.log(softmax((normalized(table[tokens], -1) * gain + bias) @ weights))
    return scores, scores.argmax(-1)


@model((11, 16), (16, 48))
def onnx_heads(x, weights):
    queries, keys, values = (x @ weights).reshape(-1, 3, 2, 8).transpose(1, 2, 0, 3)
    return x + (softmax(queries @ keys.swapaxes(1, 2)) @ values).swapaxes(0, 1).reshape(-1, 16)


@model(((6, 32), np.uint8, 0, 256), ((32, 10), np.int8, -128, 128), ((), np.uint8, 90, 99), ((), np.int8, -9, -1))
def onnx_quantized(a, b, zero_a, zero_b):
    return (a.astype(int) - zero_a) @ (b.astype(int) - zero_b)


@model((5, 2, 4), (1, 12, 4), (1, 12, 3), (1, 24))
def onnx_lstm(xs, weights, recurrent, biases):
    hidden, cell = [np.zeros((2, 3))], 0
    for x in xs:
        gates = x @ weights[0].T + hidden[-1] @ recurrent[0].T + biases.reshape(2, 12).sum(0)
        enter, leave, keep, new = np.split(gates, 4, 1)
        cell = sigmoid(keep) * cell + sigmoid(enter) * np.tanh(new)
        hidden.append(sigmoid(leave) * np.tanh(cell))
    return np.stack(hidden[1:])[:, None], hidden[-1][None]


@model((1, 4, 5, 5), (4, 3, 2, 2), (3,), (3,))
def onnx_decoder(x, weights, gain, bias):
    x = np.einsum("nchw,cfij->nfhiwj", x, weights).reshape(1, 3, 10, 10)
    x = sigmoid(normalized(x, (2, 3)) * gain[:, None, None] + bias[:, None, None])
    return np.nanmean(windows(x, (2, 3), 3, stride=2, pad=1, fill=np.nan), (4, 5))


@model((4, 6), (3, 6))
def torch_linear(x, weights):
    return x @ weights.T * (1 + np.vectorize(math.erf)(x @ weights.T / math.sqrt(2))) / 2


@model((6, 2, 8), (8, 8))
def jax_rnn(xs, weights):
    hidden = [np.zeros((2, 8))]
    for x in xs:
        hidden.append(np.tanh(hidden[-1] @ weights + x))
    return np.stack(hidden[1:]), hidden[-1].argmax(1)


@model((2, 9, 9, 4), (3, 3, 1, 4), (10, 4), ((2, 1), np.int32, 0, 10))
def jax_windows(x, depthwise, table, rows):
    x = np.einsum("nhwcij,ijc->nhwc", windows(x, (1, 2), 3, stride=2, pad=1), depthwise[:, :, 0])
    return (windows(x, (1, 2), 3, stride=2).max((4, 5)) + table[rows][:, None])[:, ::-1]


@model(((1, 8, 8, 4), np.int8, -20, 20), ((6, 3, 3, 4), np.int8, -50, 50), ((6,), np.int32, -99, 99))
def tosa_quantized(x, weights, bias):
    sums = np.einsum("nhwcij,fijc->nhwf", windows(x.astype(int) - 3, (1, 2), 3), weights) + bias
    scaled = (sums * (2**30 + 10**8 * np.arange(6)) + 2**35) >> 36
    pooled = windows(np.clip(scaled + 3, -128, 127), (1, 2), 2, stride=2).max((4, 5))
    return pooled, pooled.argmax(3)


@model((2, 8, 8, 3), (3, 3, 3, 2), (6,))
def tosa_depthwise(x, weights, bias):
    x = np.einsum("nhwcij,ijcm->nhwcm", windows(x, (1, 2), 3, dilation=2, pad=2), weights).reshape(-1, 8, 8, 6)
    return windows(np.clip(x + bias, 0, 6), (1, 2), 2, stride=2).mean((4, 5))


@model((5, 1), (5, 7))
def tosa_dynamic(x, y):
    return sigmoid(x + y).sum(1, keepdims=True)


_BUFFERIZE = "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
_BUFFERS = f"{_BUFFERIZE} function-boundary-type-conversion=identity-layout-map"
_PARALLEL = [_BUFFERS, "--convert-linalg-to-parallel-loops"]
STAGES = {
    "generics": ["--linalg-generalize-named-ops", "--linalg-fold-unit-extent-dims", "--linalg-fuse-elementwise-ops"],
    "buffers": [_BUFFERS],
    "strided": [_BUFFERIZE, "--ownership-based-buffer-deallocation"],
    "loops": [_BUFFERS, "--convert-linalg-to-loops"],
    "parallel": _PARALLEL,
    "outlined": [*_PARALLEL, "--gpu-map-parallel-loops", "--convert-parallel-loops-to-gpu", "--gpu-kernel-outlining"],
}
"""The flags of mlir-opt that take a model part of the way."""
