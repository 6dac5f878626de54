"""Golden files of fused expressions. Each formula is written a second time here, so no parser of ours takes part."""

from collections.abc import Callable, Iterator
from typing import Any

import mpmath  # type: ignore[import-untyped]
import numpy as np
from elementwise_cases import FUNCTIONS
from golden_file import FLOATS, Golden
from values import Sampler, each, narrowed, widened

sigmoid, gelu = FUNCTIONS["sigmoid"], FUNCTIONS["gelu"]

FORMULAS: dict[str, tuple[str, Callable[..., Any]]] = {
    "relu": ("relu((a+b)*c)", lambda a, b, c: max((a + b) * c, 0)),
    "precedence": ("a-b-c*-a/b/2.5e-1+-(c-.5)", lambda a, b, c: a - b + 4 * c * a / b - c + 0.5),
    "arithmetic": (
        "sub(mul(a,b),div(neg(c),add(abs(a),1)))*minimum(a,b)+maximum(square(b),c)-weighted_add(a,c,0.25,-3)",
        lambda a, b, c: (a * b + c / (abs(a) + 1)) * min(a, b) + max(b * b, c) - (a / 4 - 3 * c),
    ),
    "powers": (
        "pow(abs(a),b)+sqrt(exp(c))*log(square(b))-reciprocal(a+2)",
        lambda a, b, c: abs(a) ** b + mpmath.exp(c / 2) * mpmath.log(b * b) - 1 / (a + 2),
    ),
    "waves": (
        "sin(7*a)-cos(b+c)*tanh(a*c)+erf(b-a)*sigmoid(9*c)/gelu(2+b)",
        lambda a, b, c: (
            mpmath.sin(7 * a)
            - mpmath.cos(b + c) * mpmath.tanh(a * c)
            + mpmath.erf(b - a) * sigmoid(9 * c) / gelu(2 + b)
        ),
    ),
}


def formulas() -> Iterator[Golden]:
    for name, (expression, function) in FORMULAS.items():
        for dtype in FLOATS:
            sampler = Sampler(f"fused {name}", dtype)
            inputs = {"a": sampler.plain(3, 1, 11), "b": sampler.plain(2, 11), "c": sampler.plain(3, 2, 1)}
            out = narrowed(each(function, *map(widened, inputs.values())), dtype)
            yield Golden("fused", dtype, f"{dtype}-{name}", {"expr": expression}, inputs | {"out": out})


def specials() -> Iterator[Golden]:
    """Every three of the values that IEEE 754 treats apart. All steps are exact."""
    for dtype in FLOATS:
        values = Sampler("fused", dtype).specials()
        values = values[~np.isfinite(values) | np.isin(np.abs(values), [0, 1, 3])]
        inputs = {"a": values[:, np.newaxis, np.newaxis], "b": values[:, np.newaxis], "c": values}
        a, b, c = (tensor.astype(np.float64) for tensor in inputs.values())
        out = np.maximum((a + b) * c, 0)
        yield Golden("fused", dtype, f"{dtype}-special", {"expr": "relu((a+b)*c)"}, inputs | {"out": out})


FAMILIES = (formulas, specials)
