"""Golden files of the ops that move elements."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from golden_file import DTYPES, EVERY, FLOATS, NUMBERS, Array, Golden, is_float
from values import Sampler, narrowed, rounded, widened
from variants import paired

Shape = tuple[int, ...]
Given = dict[str, Any]


def wheres() -> Iterator[Golden]:
    variants: list[tuple[Shape, Shape, Shape]] = [
        ((5, 9), (5, 9), (5, 9)),
        ((3, 1, 7), (6, 7), (3, 6, 1)),
        ((4, 11), (), (11,)),
    ]
    for name, sampler, (cond_shape, a_shape, b_shape) in paired("where", EVERY, variants):
        cond, a, b = Sampler("where", "bool").plain(*cond_shape), sampler.mixed(*a_shape), sampler.mixed(*b_shape)
        yield Golden("where", sampler.dtype, name, {}, {"cond": cond, "a": a, "b": b, "out": np.where(cond, a, b)})


def gathers() -> Iterator[Golden]:
    variants: list[tuple[Shape, Array, Given]] = [
        ((5, 9), np.array([4, 0, -1, 2, 2, -5, 3]), {}),
        ((3, 4, 5), np.array([[3, -4, 1], [1, 0, -2]], np.int32), {"axis": 1}),
        ((6, 7), np.array([6, -7, 3]), {"axis": -1}),
        ((3, 4, 5), np.array(-2), {"axis": -2}),
        ((47,), np.arange(-47, 47, 3, dtype=np.int32), {"axis": 0}),
    ]
    for name, sampler, (shape, index, given) in paired("gather", EVERY, variants):
        x = sampler.mixed(*shape)
        out = np.take(x, index, given.get("axis", 0))
        yield Golden("gather", sampler.dtype, name, given, {"x": x, "index": index, "out": out})


def scatters() -> Iterator[Golden]:
    """No index repeats, since which of two updates wins is open."""
    variants: list[tuple[Shape, Array, Given]] = [
        ((7, 9), np.array([4, 0, -1, 2]), {}),
        ((3, 8, 5), np.array([[3, -8, 1], [7, 5, -2]], np.int32), {"axis": 1}),
        ((6, 7), np.array([6, -7, 3]), {"axis": -1}),
        ((3, 4, 5), np.array(-2), {"axis": -2}),
    ]
    for name, sampler, (shape, index, given) in paired("scatter", EVERY, variants):
        x = sampler.mixed(*shape)
        places = (slice(None),) * (given.get("axis", 0) % x.ndim) + (index,)
        updates, out = sampler.mixed(*x[places].shape), x.copy()
        out[places] = updates
        yield Golden("scatter", sampler.dtype, name, given, {"x": x, "index": index, "updates": updates, "out": out})


def scatter_add(name: str, dtype: str, given: Given, x: Array, index: Array, updates: Array) -> Golden:
    out = widened(x).copy()
    np.add.at(out, (slice(None),) * (given.get("axis", 0) % x.ndim) + (index,), widened(updates))
    tensors = {"x": x, "index": index, "updates": updates, "out": narrowed(out, dtype)}
    return Golden("scatter_add", dtype, name, given, tensors)


def scatter_adds() -> Iterator[Golden]:
    variants: list[tuple[Shape, Array, Given]] = [
        ((7, 9), np.array([4, 0, -1, 4, 6, -3]), {}),
        ((3, 8, 5), np.array([[3, -8, 3], [0, 3, -2]], np.int32), {"axis": 1}),
        ((6, 7), np.array([2] * 40 + [-7]), {"axis": -1}),
    ]
    for name, sampler, (shape, index, given) in paired("scatter_add", NUMBERS, variants):
        x = sampler.plain(*shape)
        updates = sampler.plain(*np.take(x, index, given.get("axis", 0)).shape)
        yield scatter_add(name, sampler.dtype, given, x, index, updates)
    for dtype in FLOATS:
        sampler = Sampler("scatter_add special", dtype)
        x, updates = sampler.special_rows(), sampler.special_rows()
        yield scatter_add(f"{dtype}-special", dtype, {"axis": 1}, x, np.array([0, 2, 2, 3, 2, 5, 5, -7, 8]), updates)


def rolls() -> Iterator[Golden]:
    variants: list[tuple[Shape, Given]] = [
        ((5, 9), {"shifts": 7}),
        ((3, 4, 5), {"shifts": (1, -2), "axes": (0, 2)}),
        ((3, 4, 5), {"shifts": -9, "axes": -2}),
        ((6, 7), {"shifts": (3, 15), "axes": (1, -1)}),
        ((6, 7), {"shifts": (-50, 3)}),
    ]
    for name, sampler, (shape, given) in paired("roll", EVERY, variants):
        x = sampler.mixed(*shape)
        yield Golden(
            "roll", sampler.dtype, name, given, {"x": x, "out": np.roll(x, given["shifts"], given.get("axes"))}
        )


def transposes() -> Iterator[Golden]:
    variants: list[tuple[Shape, Given]] = [
        ((3, 4, 5), {}),
        ((3, 4, 5), {"perm": (1, 2, 0)}),
        ((2, 3, 1, 2, 1, 3, 2, 2), {"perm": (5, 0, 7, 2, 1, 6, 4, 3)}),
        ((5, 9), {"perm": (1, 0)}),
    ]
    for name, sampler, (shape, given) in paired("transpose", EVERY, variants):
        x = sampler.mixed(*shape)
        yield Golden("transpose", sampler.dtype, name, given, {"x": x, "out": np.transpose(x, given.get("perm"))})


def reshapes() -> Iterator[Golden]:
    variants: list[tuple[Shape, Shape]] = [((3, 4, 5), (2, -1)), ((6, 8), (4, 1, 3, 4)), ((5, 9), (-1,))]
    for name, sampler, (shape, new_shape) in paired("reshape", EVERY, variants):
        x = sampler.mixed(*shape)
        yield Golden("reshape", sampler.dtype, name, {"shape": new_shape}, {"x": x, "out": x.reshape(new_shape)})


def pads() -> Iterator[Golden]:
    variants: list[tuple[Shape, Given]] = [
        ((5, 9), {"before": (1, 2), "after": (3, 0), "value": -0.1}),
        ((3, 4, 5), {"before": (0, 2, 0), "after": (1, 1, 0), "value": 2.7}),
        ((47,), {"before": (3,)}),
        ((6, 7), {"after": (2, 1), "value": 100}),
    ]
    for name, sampler, (shape, given) in paired("pad", EVERY, variants):
        x, dtype, value = sampler.mixed(*shape), sampler.dtype, np.float64(given.get("value", 0))
        widths = list(zip(given.get("before", [0] * x.ndim), given.get("after", [0] * x.ndim), strict=True))
        out = np.pad(
            x, widths, constant_values=rounded(value, dtype) if is_float(dtype) else value.astype(DTYPES[dtype])
        )
        yield Golden("pad", dtype, name, given, {"x": x, "out": out})


def concats() -> Iterator[Golden]:
    variants: list[tuple[Shape, Shape, Given]] = [
        ((5, 9), (2, 9), {}),
        ((3, 2, 5), (3, 4, 5), {"axis": 1}),
        ((6, 7), (6, 1), {"axis": -1}),
        ((5, 0), (5, 9), {"axis": 1}),
    ]
    for name, sampler, (a_shape, b_shape, given) in paired("concat", EVERY, variants):
        a, b = sampler.mixed(*a_shape), sampler.mixed(*b_shape)
        out = np.concatenate([a, b], given.get("axis", 0))
        yield Golden("concat", sampler.dtype, name, given, {"a": a, "b": b, "out": out})


FAMILIES = (wheres, gathers, scatters, scatter_adds, rolls, transposes, reshapes, pads, concats)
