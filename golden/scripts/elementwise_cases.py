"""Golden files of the elementwise ops and of cast."""

from collections.abc import Callable, Iterator
from typing import Any

import mpmath  # type: ignore[import-untyped]
import numpy as np
from golden_file import DTYPES, EVERY, FLOATS, FP8, NUMBERS, Array, Attributes, Golden, is_float
from values import Sampler, each, limits, narrowed, rounded, widened

EXACT_BINARY: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
    "add": (NUMBERS, np.add),
    "sub": (NUMBERS, np.subtract),
    "mul": (NUMBERS, np.multiply),
    "div": (FLOATS, np.divide),
    "minimum": (NUMBERS, np.minimum),
    "maximum": (NUMBERS, np.maximum),
}
EXACT_UNARY: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
    "neg": (NUMBERS, np.negative),
    "abs": (NUMBERS, np.abs),
    "square": (NUMBERS, np.square),
    "relu": (NUMBERS, lambda x: np.where(x <= 0, np.zeros_like(x), x)),
    "sqrt": (FLOATS, np.sqrt),
    "reciprocal": (FLOATS, np.reciprocal),
}
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "exp": mpmath.exp,
    "log": lambda x: mpmath.log(x) if x >= 0 else mpmath.nan,
    "sin": mpmath.sin,
    "cos": mpmath.cos,
    "tanh": mpmath.tanh,
    "erf": mpmath.erf,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    # mpmath's erfc cannot take the largest doubles, and past 100 it is 0 or 2 to far more digits than f64 has.
    "gelu": lambda x: x / 2 * mpmath.erfc(np.clip(-x, -100, 100) / mpmath.sqrt(2)),
}
# Around these, exp overflows, turns subnormal or vanishes in f16, f32 and f64.
EXP_THRESHOLDS = [11.08, 11.1, -9.8, -17.3, 88.5, 89, -87.5, -103.5, -104, 709.7, 709.8, -708.5, -745, -746]


def exact(function: Callable[..., Any], dtype: str, *operands: Array) -> Array:
    if dtype not in FLOATS:
        return np.asarray(function(*operands))
    return rounded(function(*(operand.astype(np.float64) for operand in operands)), dtype)


def arguments(sampler: Sampler, count: int) -> Array:
    """The special values, `count` of moderate size, and half as many from every binade."""
    lowest, highest = (0, 0)
    if is_float(sampler.dtype):
        info = limits(sampler.dtype)
        lowest, highest = info.minexp - info.nmant, info.maxexp - 1
    return np.concatenate(
        [sampler.specials(), sampler.spread(count, -3, 4), sampler.spread(count // 2, lowest, highest)]
    )


def binary() -> Iterator[Golden]:
    """A column against a row, so that every two special values meet."""
    for op, (dtypes, function) in EXACT_BINARY.items():
        for dtype in dtypes:
            sampler = Sampler(op, dtype)
            a, b = arguments(sampler, 8)[:, np.newaxis], arguments(sampler, 6)
            if op in ("minimum", "maximum") and dtype in FLOATS:
                b = b[b != 0]  # which of +0 and -0 wins is open
            yield Golden(op, dtype, dtype, {}, {"a": a, "b": b, "out": exact(function, dtype, a, b)})


def unary() -> Iterator[Golden]:
    for op, (dtypes, function) in EXACT_UNARY.items():
        for dtype in dtypes:
            x = arguments(Sampler(op, dtype), 96)
            yield Golden(op, dtype, dtype, {}, {"x": x, "out": exact(function, dtype, x)})


def functions() -> Iterator[Golden]:
    for op, function in FUNCTIONS.items():
        for dtype in FLOATS:
            x = np.concatenate([arguments(Sampler(op, dtype), 128), rounded(EXP_THRESHOLDS, dtype)])
            if op == "gelu":
                x = x[x != -np.inf]
            out = np.full(x.shape, np.nan)
            out[~np.isnan(x)] = narrowed(each(function, widened(x[~np.isnan(x)])), dtype)
            yield Golden(op, dtype, dtype, {}, {"x": x, "out": out})


def power(base: float, exponent: float) -> float:
    """IEEE 754 fixes the results that are not finite or are zero, and those of such arguments."""
    ieee = float(np.float_power(base, exponent))  # np.power turns an exponent of 0.5 into sqrt, which differs at -inf
    if not all(np.isfinite(number) and number != 0 for number in (base, exponent, ieee)):
        return ieee
    return float(mpmath.power(base, exponent))


def powers() -> Iterator[Golden]:
    for dtype in FLOATS:
        sampler = Sampler("pow", dtype)
        a = np.concatenate([sampler.specials(), np.abs(sampler.spread(10, -3, 4))])[:, np.newaxis]
        b = np.concatenate([sampler.specials(), sampler.spread(8, -1, 5)])
        out = narrowed(each(power, a.astype(np.float64), b.astype(np.float64)), dtype)
        yield Golden("pow", dtype, dtype, {}, {"a": a, "b": b, "out": out})


def weighted_adds() -> Iterator[Golden]:
    weights: list[dict[str, float]] = [{"alpha": 0.1, "beta": -1.7}, {"alpha": -0.3, "beta": 3}, {}, {"beta": 0}]
    for dtype, given in zip(FLOATS, weights, strict=True):
        sampler = Sampler("weighted_add", dtype)
        specials = sampler.specials()
        specials = specials[np.abs(specials) != limits(dtype).max]  # a sum whose scale overflows is open
        a = np.concatenate([specials, sampler.plain(8)])[:, np.newaxis]
        b = np.concatenate([specials, sampler.plain(6)])
        out = narrowed(widened(a) * given.get("alpha", 0.5) + widened(b) * given.get("beta", 0.5), dtype)
        yield Golden("weighted_add", dtype, dtype, given, {"a": a, "b": b, "out": out})


def cast_arguments(source: str, target: str) -> Array:
    """Every value of a one-byte dtype; of the others, a sample and the values on and beside the target's ties."""
    if DTYPES[source].itemsize == 1:
        return np.arange(2 if source == "bool" else 256, dtype=np.uint8).view(DTYPES[source])
    x = arguments(Sampler(f"cast {target}", source), 64)
    if target == "bool":
        return x
    info = limits(target)
    if not is_float(source):
        digits = info.nmant + 1 if is_float(target) else info.bits
        tops = [top for top in (digits, digits + 1, 30, 62) if digits <= top < limits(source).bits - 1]
        ties = [2**top + odd * 2 ** (top - digits) + step for top in tops for odd in (1, 3) for step in (-1, 0, 1)]
        ties = [tie for tie in ties if tie <= limits(source).max]
        return np.concatenate([x, np.array(ties + [-tie for tie in ties], DTYPES[source])])
    if is_float(target):
        eps, tiny = float(info.eps), float(info.smallest_subnormal)
        overflow = float(info.max) + 2.0 ** (info.maxexp - 2) * eps
        edges = np.array([1 + eps / 2, 1 + 3 * eps / 2, tiny / 2, 3 * tiny / 2, float(info.max), overflow])
    else:
        edges = np.array([0.999, 1.5, 2.5, info.max, info.max + 0.75, info.min - 0.75])
    near = np.outer(edges, [1 + step * float(limits(dtype).eps) for dtype in (source, "f32") for step in (-1, 0, 1)])
    return np.concatenate([x, rounded(near.ravel(), source), rounded(-near.ravel(), source)])


def cast(x: Array, source: str, target: str) -> tuple[Array, Array]:
    """The result, and a mask of the elements for which it is the only right one."""
    wide = x.astype(np.float64) if is_float(source) else x
    settled = np.ones(x.shape, bool)
    if target == "bool":
        return wide != 0, settled
    if not is_float(target):
        if is_float(source):
            settled = (np.trunc(wide) >= limits(target).min) & (np.trunc(wide) < float(limits(target).max + 1))
        return np.where(settled, wide, 0).astype(DTYPES[target]), settled
    out = rounded(wide, target)
    if DTYPES[target].itemsize < 4:
        settled = out == rounded(rounded(wide, "f32"), target)
    if target in FP8:
        settled &= np.isfinite(out)
    return out, settled | np.isnan(wide)


def casts() -> Iterator[Golden]:
    """Every dtype to and from f32, from f64 and i64, which are the hardest to round, and to its neighbour."""
    pairs = {pair for dtype in EVERY for pair in (("f32", dtype), (dtype, "f32"), ("f64", dtype), ("i64", dtype))}
    for source, target in sorted(pairs | set(zip(EVERY, EVERY[1:] + EVERY[:1], strict=True))):
        x = cast_arguments(source, target)
        out, settled = cast(x, source, target)
        attributes: Attributes = {"to": target}
        yield Golden("cast", source, f"{source}-{target}", attributes, {"x": x[settled], "out": out[settled]})


FAMILIES = (binary, unary, functions, powers, weighted_adds, casts)
