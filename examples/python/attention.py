"""A new op in Triton: attention with an online softmax, on tensors of heads x positions x features."""

# mypy: disable-error-code="import-not-found, untyped-decorator"
import torch
import triton
import triton.language as tl
from torch import Tensor

framework = "torch"
devices = ["cuda"]
limits = {"attention": {"contiguous": True}}

BLOCK = 64
PADDING_SCORE = float("-inf")  # of the keys that fill up the last block


def reference(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), float("-inf"))
    return scores.softmax(-1) @ v


def inputs(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With values in (-1, 1) every key would get much the same weight."""
    return 2 * q, 2 * k, v


def flops(q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...], causal: bool) -> int:
    return (2 if causal else 4) * q[0] * q[1] * k[1] * q[2]


ops = {
    "attention": {
        "reference": reference,
        "inputs": inputs,
        "flops": flops,
        "dtypes": "f16 bf16",
        "cases": [
            "q=2x5x64 k=2x130x64 v=2x130x64",
            "let n={1,63,64,200}",
            "q=3x${n}x64 k=3x${n}x64 v=3x${n}x64 causal={0,1}",
            "q=8x512x64 k=8x512x64 v=8x512x64 timed",
        ],
    }
}


@triton.jit
def kernel(  # type: ignore[no-untyped-def]
    q, k, v, out, queries, keys, scale, padding_score, CAUSAL: tl.constexpr, FEATURES: tl.constexpr, BLOCK: tl.constexpr
):
    head = tl.program_id(1).to(tl.int64)
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    features = tl.arange(0, FEATURES)
    at_rows = (head * queries + rows[:, None]) * FEATURES + features[None, :]
    query = tl.load(q + at_rows, rows[:, None] < queries, 0.0)
    peak = tl.full((BLOCK,), float("-inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    result = tl.zeros((BLOCK, FEATURES), tl.float32)
    for first in range(0, keys, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        at_columns = (head * keys + columns[:, None]) * FEATURES + features[None, :]
        key = tl.load(k + at_columns, columns[:, None] < keys, 0.0)
        value = tl.load(v + at_columns, columns[:, None] < keys, 0.0)
        scores = tl.where(columns[None, :] < keys, tl.dot(query, tl.trans(key)) * scale, padding_score)
        if CAUSAL:
            scores = tl.where(columns[None, :] <= rows[:, None], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        result = tl.dot(weights.to(value.dtype), value, result * decay[:, None])
        peak = new_peak
    tl.store(out + at_rows, result / total[:, None], rows[:, None] < queries)


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, out: Tensor) -> None:
    if q.ndim != 3 or k.shape != v.shape or k.shape[::2] != q.shape[::2] or not k.numel():
        raise NotImplementedError("it takes heads x positions x features, with the same heads and features throughout")
    heads, queries, features = q.shape
    if features not in (16, 32, 64, 128):
        raise NotImplementedError("it takes 16, 32, 64 or 128 features")
    kernel[triton.cdiv(queries, BLOCK), heads](
        q, k, v, out, queries, k.shape[1], features**-0.5, PADDING_SCORE, CAUSAL=causal, FEATURES=features, BLOCK=BLOCK
    )
