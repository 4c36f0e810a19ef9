"""Plain Python that accumulates. Each takes `a`, a matrix, and writes `out` (of the same shape) and `at` (integers)."""

import numpy as np

import spvbin


def several_at_once(a, out, at):
    for i in range(a.shape[0]):
        total, bits, seen, sign = np.float32(1), np.int32(0), False, np.float32(1)
        for j in range(1, a.shape[1]):
            if a[i, j] > 2:
                total += a[i, j] * a[0, j]
            bits ^= np.int32(j)
            seen = seen or a[i, j] == 9
            sign *= -1 if a[i, j] < 0 else 1
        out[i, 0], at[i] = total * sign, 2 * bits + seen


def centred(a, out, at):
    for i in range(a.shape[0]):
        top = a[i, 0]
        for j in range(a.shape[1]):
            top = max(top, a[i, j])
        total = np.float32(0)
        for j in range(a.shape[1]):
            total += a[i, j] - top
        for j in range(a.shape[1]):
            out[i, j] = a[i, j] - top + total


def through_a_private_row(a, out, at):
    for i in range(a.shape[0]):
        row = np.empty(40, np.float32)
        for j in range(40):
            row[j] = a[i, j % a.shape[1]] + 1
        total = np.float32(0)
        for j in range(40):
            total += row[39 - j] * j
        for j in range(a.shape[1]):
            out[i, j] = total + a[i, j] + row[j % 40]


def triangle(a, out, at):
    for i in range(a.shape[0]):
        total = np.float32(0)
        for j in range(min(i, a.shape[1]), a.shape[1]):
            total += a[i, j]
        out[i, 0] = total


def last_greatest(a, out, at):
    for i in range(a.shape[0]):
        best, where = a[i, 0], 0
        for j in range(a.shape[1]):
            if j % 3 != 1 and a[i, j] >= best:
                best, where = a[i, j], j
        out[i, 0], at[i] = best, where


def as_numpy_argmax(a, out, at):
    for i in range(a.shape[0]):
        best, where = a[i, 0], 0
        for j in range(a.shape[1]):
            if a[i, j] > best or (np.isnan(a[i, j]) and not np.isnan(best)):
                best, where = a[i, j], j
        out[i, 0], at[i] = best, where


def first_match(a, out, at):
    for i in range(a.shape[0]):
        where = -1
        for j in range(a.shape[1]):
            if where < 0 and a[i, j] == 0:
                where = j
        at[i] = where


def row_scans(a, out, at):
    for i in range(a.shape[0]):
        total = np.int32(2)
        for j in range(a.shape[1]):
            out[i, j] = total
            total += np.int32(a[i, j] > 0)
        at[i] = total > 0


def running_minima(a, out, at):
    for i in range(a.shape[0]):
        low = a[i, 0]
        for j in range(a.shape[1]):
            low = min(low, a[i, j])
            out[i, j] = low


def compacted_rows(a, out, at):
    for i in range(a.shape[0]):
        count = 0
        for j in range(a.shape[1]):
            if a[i, j] > 0:
                out[i, count] = a[i, j]
                count += 1
        at[i] = count


def column_sums(a, out, at):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[0, j] += a[i, j]


def column_scans(a, out, at):
    for j in range(a.shape[1]):
        total = np.int32(0)
        for i in range(a.shape[0]):
            total -= np.int32(a[i, j] > 0)
            out[i, j] = total


def whole_last_least(a, out, at):
    best, row, column = np.float32(-8), -1, -1
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] <= best:
                best, row, column = a[i, j], i, j
    out[0, 0], at[0] = column, row


def in_a_parallel_loop(a, out, at):
    total = np.float32(0)
    for j in spvbin.prange(a.shape[1]):
        out[0, a.shape[1] - 1 - j] = a[0, j]
        total += a[0, j]
    at[0] = total < 0


SUMS = several_at_once, centred, through_a_private_row, triangle, row_scans, compacted_rows
SUMS += column_sums, column_scans, in_a_parallel_loop
SELECTIONS = last_greatest, as_numpy_argmax, first_match, running_minima, whole_last_least
