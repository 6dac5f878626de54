"""The operands and attributes of each op, and how they meet the parameters of a function."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .abi import Dtype
from .errors import ModuleError


@dataclass(frozen=True)
class Attribute:
    kind: type  # tuple, int, bool, float, str, or Dtype for the name of one or a text
    is_default: Callable[[Any, int], bool]  # of a value, given the rank of the first input
    shown_by_out: bool = False

    def value(self, raw: Any) -> Any:
        return self.kind(raw[0]) if self.kind in (int, bool) else raw


@dataclass(frozen=True)
class Signature:
    operands: str  # an optional one is in brackets
    attributes: dict[str, Attribute] = field(default_factory=dict)


def plain(default: Any) -> Attribute:
    return Attribute(type(default), lambda value, rank: bool(value == default))


def each(default: int) -> Attribute:
    return Attribute(tuple, lambda values, rank: all(value == default for value in values))


def from_front(axes: tuple[int, ...], rank: int) -> list[int]:
    return [axis + rank if axis < 0 else axis for axis in axes]


def axis(default: int) -> Attribute:
    return Attribute(int, lambda value, rank: from_front((value,), rank) == from_front((default,), rank))


def required(kind: type, shown_by_out: bool = False) -> Attribute:
    return Attribute(kind, lambda value, rank: False, shown_by_out)


ALL_AXES = Attribute(tuple, lambda axes, rank: sorted(from_front(axes, rank)) == list(range(rank)))
REVERSED = Attribute(tuple, lambda axes, rank: from_front(axes, rank) == list(reversed(range(rank))))
FAMILIES = {
    "add sub mul div pow minimum maximum matmul": Signature("a b"),
    "weighted_add": Signature("a b", {"alpha": plain(0.5), "beta": plain(0.5)}),
    "neg abs square relu sqrt reciprocal exp log sin cos tanh erf sigmoid gelu": Signature("x"),
    "cast": Signature("x", {"to": required(Dtype, shown_by_out=True)}),
    "where": Signature("cond a b"),
    "fused": Signature("a [b] [c] [d] [e] [f] [g] [h]", {"expr": required(str)}),
    "gather take": Signature("x index", {"axis": axis(0)}),
    "scatter scatter_add": Signature("x index updates", {"axis": axis(0)}),
    "roll": Signature("x", {"shifts": required(tuple), "axes": required(tuple)}),
    "transpose": Signature("x", {"perm": REVERSED}),
    "reshape": Signature("x", {"shape": required(tuple, shown_by_out=True)}),
    "pad": Signature("x", {"before": each(0), "after": each(0), "value": plain(0.0)}),
    "concat": Signature("a b", {"axis": axis(0)}),
    "sum mean max min": Signature("x", {"axes": ALL_AXES, "keepdims": plain(False)}),
    "argmax": Signature("x", {"axis": axis(0), "keepdims": plain(False)}),
    "softmax": Signature("x", {"axis": axis(-1)}),
    "layernorm": Signature("x [weight] [bias]", {"eps": plain(1e-5)}),
    "conv2d": Signature("x w [bias]", {"stride": each(1), "dilation": each(1), "pad": each(0), "groups": plain(1)}),
}
BUILT_IN = {op: signature for ops, signature in FAMILIES.items() for op in ops.split()}


@dataclass(frozen=True)
class Parameters:
    """What a function takes of a call."""

    operands: int
    keywords: frozenset[str]


def parameters_of(function: Callable[..., Any], what: str, signature: Signature, extras: set[str]) -> Parameters:
    """`extras` are the keywords that the function may name beside the op's attributes."""
    operands = signature.operands.split()
    needed = sum(not operand.startswith("[") for operand in operands)
    try:
        own = inspect.signature(function)
    except ValueError:  # a built-in function that does not say
        return Parameters(needed, frozenset())
    kinds = [parameter.kind for parameter in own.parameters.values()]
    keywords = (extras | set(signature.attributes)) & set(own.parameters)
    if inspect.Parameter.VAR_KEYWORD in kinds:
        keywords |= set(signature.attributes)
    count = 0
    for parameter in own.parameters.values():
        if parameter.name in keywords or parameter.kind > parameter.VAR_POSITIONAL:
            break
        count += len(operands) if parameter.kind == parameter.VAR_POSITIONAL else 1
    count = min(max(count, needed), len(operands))
    try:
        own.bind(*operands[:count], **dict.fromkeys(keywords))
    except TypeError as mismatch:
        offered = ", ".join([*signature.attributes, *sorted(extras)]) or "nothing"
        raise ModuleError(
            f"{what} cannot be called: {mismatch}. It gets {signature.operands} by position, and may name {offered}"
        ) from None
    return Parameters(count, frozenset(keywords))
