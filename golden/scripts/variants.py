"""Pairs an op's shapes and attributes with its dtypes, so that few files cover all of both."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from values import Sampler

Variant = TypeVar("Variant")


def paired(op: str, dtypes: Sequence[str], variants: Sequence[Variant]) -> Iterator[tuple[str, Sampler, Variant]]:
    """Goes round the shorter list until the longer one ends, and gives a file name, a sampler and a variant."""
    samplers = [Sampler(op, dtype) for dtype in dtypes]
    for position in range(max(len(dtypes), len(variants))):
        turn, which = divmod(position, len(dtypes))
        name = f"{dtypes[which]}-{turn + 1}" if turn else dtypes[which]
        yield name, samplers[which], variants[position % len(variants)]
