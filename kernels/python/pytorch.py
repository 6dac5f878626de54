"""PyTorch's own ops as a backend, at full precision: assay check --plugin pytorch.py"""

# mypy: disable-error-code="import-not-found"
import builtins
from collections.abc import Callable

import torch
import torch.nn.functional as functional
from assay_pytorch import products, quantisation, sdpa, training
from torch import Tensor

framework = "torch"

torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

contracts = {
    # index_add_ rounds after each term, and on a GPU adds with atomics.
    "scatter_add f16": {"accumulator_bits": 11},
    "scatter_add bf16": {"accumulator_bits": 8},
    "scatter_add f64 f32 f16 bf16 cuda hip": {"nondeterministic": True},
    # NVIDIA's atomic addition of f32 to global memory takes subnormals for zeros, and gives none.
    "scatter_add f32 cuda": {"flushes_subnormals": True},
    # MKL's vector functions promise an error below one ulp, not a correct rounding.
    "sqrt f64 f32 cpu": {"ulps": 1},
    # oneDNN uses the bf16 dot products of x86, which take subnormals for zeros.
    "matmul conv2d bf16 cpu": {"flushes_subnormals": True},
    "grouped_matmul bf16 cpu": {"flushes_subnormals": True},
    # The fused kernels add the gradient of q with atomics.
    "attention_backward cuda hip": {"nondeterministic": True},
    # For one query and many keys, cuDNN now and then gives other bits.
    "attention f16 bf16 cuda": {"nondeterministic": True},
    "paged_attention f16 bf16 cuda": {"nondeterministic": True},
    # On a GPU a scan keeps its sums in the dtype, and CUB's groups them by the order in which its blocks finish.
    "cumsum f16 cuda hip": {"accumulator_bits": 11},
    "cumsum bf16 cuda hip": {"accumulator_bits": 8},
    "cumsum f64 f32 f16 bf16 cuda hip": {"nondeterministic": True},
    # Hopper's tensor cores keep about 14 bits of a sum of fp8 products, so cuBLASLt adds it into f32 at intervals.
    "scaled_matmul e4m3 e5m2 cuda": {"accumulator_bits": 14, "promotion_interval": 128},
}

limits = {
    "attention paged_attention": {"omits": "lse"},
    "cast": {"dtypes": "f64 f32 f16 bf16 i32 i64 bool i8 u8 e4m3 e5m2 e4m3fnuz e5m2fnuz e8m0"},
    "grouped_matmul": {"dtypes": "f32 f16 bf16"},
    # For the other dtypes, the host reads the offsets and multiplies each group by itself.
    "grouped_matmul cuda hip": {"dtypes": "bf16"},
}

Axes = tuple[int, ...]


def binary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, b, out: function(a, b, out=out)


def unary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, out: function(x, out=out)


def reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    # PyTorch takes an empty list for all axes.
    return lambda x, axes, keepdims: function(x, axes, keepdims) if axes else function(x.unsqueeze(0), 0)


add, sub, mul, div, pow = map(binary, (torch.add, torch.sub, torch.mul, torch.div, torch.pow))
minimum, maximum = map(binary, (torch.minimum, torch.maximum))
neg, abs, square, sqrt, reciprocal = map(unary, (torch.neg, torch.abs, torch.square, torch.sqrt, torch.reciprocal))
exp, log, sin, cos = map(unary, (torch.exp, torch.log, torch.sin, torch.cos))
tanh, erf, sigmoid = map(unary, (torch.tanh, torch.erf, torch.sigmoid))
relu, gelu = torch.relu, functional.gelu
mean, max, min = map(reduction, (torch.mean, torch.amax, torch.amin))
sum = reduction(lambda x, *options: torch.sum(x, *options, dtype=x.dtype))


def weighted_add(a: Tensor, b: Tensor, alpha: float, beta: float) -> Tensor:
    """PyTorch has no such op, and two of its ops would round twice in f16 and bf16."""
    wide = torch.promote_types(a.dtype, torch.float32)
    return torch.add(a.to(wide) * alpha, b.to(wide), alpha=beta).to(a.dtype)


def gelu_tanh(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


def gate(activation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Two of PyTorch's ops would round twice in f16 and bf16."""
    return lambda a, b, out: torch.mul(activation(training.widened(a)), b, out=out)


def silu(x: Tensor) -> Tensor:
    return functional.silu(x)


rsqrt = unary(torch.rsqrt)
swiglu, geglu = map(gate, (functional.silu, functional.gelu))


def cast(x: Tensor, out: Tensor) -> None:
    out.copy_(x)


def where(cond: Tensor, a: Tensor, b: Tensor, out: Tensor) -> None:
    torch.where(cond, a, b, out=out)


def along(x: Tensor, index: Tensor, axis: int) -> tuple[slice | Tensor, ...]:
    """A subscript with a flat index, since one of rank 0 would be read by the host."""
    return (*[slice(None)] * (axis % x.ndim), index.flatten())


def slices(x: Tensor, index: Tensor, updates: Tensor, axis: int) -> Tensor:
    """`updates` with the axes of the index as one."""
    return updates.reshape(*x.shape[: axis % x.ndim], index.numel(), *x.shape[axis % x.ndim + 1 :])


def gather(x: Tensor, index: Tensor, axis: int) -> Tensor:
    shape = (*x.shape[: axis % x.ndim], *index.shape, *x.shape[axis % x.ndim + 1 :])
    return x[along(x, index, axis)].reshape(shape)


def scatter(x: Tensor, index: Tensor, updates: Tensor, axis: int, out: Tensor) -> None:
    out.copy_(x)[along(x, index, axis)] = slices(x, index, updates, axis)


def scatter_add(x: Tensor, index: Tensor, updates: Tensor, axis: int, out: Tensor) -> None:
    from_front = index.flatten() % builtins.max(x.shape[axis], 1)
    out.copy_(x).index_add_(axis, from_front, slices(x, index, updates, axis))


def roll(x: Tensor, shifts: Axes, axes: Axes | None) -> Tensor:
    return torch.roll(x, shifts, axes or ()) if shifts else x.clone()


def transpose(x: Tensor, perm: Axes, out: Tensor) -> None:
    out.copy_(x.permute(perm))


def reshape(x: Tensor, out: Tensor) -> None:
    out.copy_(x.reshape(out.shape))


def pad(x: Tensor, before: Axes, after: Axes, value: float) -> Tensor:
    widths = [width for pair in zip(before[::-1], after[::-1], strict=True) for width in pair]
    return functional.pad(x, widths, value=value)


def concat(a: Tensor, b: Tensor, axis: int, out: Tensor) -> None:
    torch.cat((a, b), axis, out=out)


def argmax(x: Tensor, axis: int, keepdims: bool) -> Tensor:
    return torch.argmax(x, axis, keepdims)


def softmax(x: Tensor, axis: int) -> Tensor:
    return torch.softmax(x, axis)


def layernorm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weight, bias, eps)


def rmsnorm(x: Tensor, weight: Tensor | None, residual: Tensor | None, eps: float) -> tuple[Tensor, Tensor]:
    total = x if residual is None else x + residual
    return functional.rms_norm(total, x.shape[-1:], weight, eps), total


def matmul(a: Tensor, b: Tensor, out_dtype: torch.dtype) -> Tensor:
    if a.is_cuda and not a.is_floating_point():
        raise NotImplementedError("PyTorch has no integer matmul on a GPU")
    if out_dtype == a.dtype:
        return torch.matmul(a, b)
    if not a.is_cuda or a.ndim != 2 or b.ndim != 2:
        raise NotImplementedError("PyTorch gives a wider result only for two matrices on a GPU")
    return torch.mm(a, b, out_dtype=out_dtype)


def conv2d(x: Tensor, w: Tensor, bias: Tensor | None, stride: Axes, dilation: Axes, pad: Axes, groups: int) -> Tensor:
    if 0 in (w.shape[0], *x.shape[2:]):
        raise NotImplementedError("PyTorch takes neither an empty image nor an empty list of filters")
    top, left, bottom, right = pad
    if (top, left) != (bottom, right):
        x, top, left = functional.pad(x, (left, right, top, bottom)), 0, 0
    return functional.conv2d(x, w, bias, stride, (top, left), dilation, groups)


def log_softmax(x: Tensor, axis: int) -> Tensor:
    return torch.log_softmax(x, axis)


def cumsum(x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    sums = torch.cumsum(x.flip(axis) if reverse else x, axis, dtype=x.dtype)
    if exclusive and x.numel():
        sums = sums.roll(1, axis)
        sums.select(axis, 0).zero_()
    return sums.flip(axis) if reverse else sums


def topk(x: Tensor, k: int, axis: int) -> tuple[Tensor, Tensor]:
    values, index = torch.topk(x, k, axis)
    return values, index


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """PyTorch has no such op, and its steps would each round in f16 and bf16."""
    pairs, out = cos.shape[1], torch.empty_like(x)
    halves = slice(0, pairs), slice(pairs, 2 * pairs)
    first, second = (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)) if interleaved else halves
    a, b, cos, sin = x[..., first], x[..., second], training.widened(cos), training.widened(sin)
    torch.addcmul(a * cos, b, -sin, out=out[..., first])
    torch.addcmul(b * cos, a, sin, out=out[..., second])
    out[..., 2 * pairs :] = x[..., 2 * pairs :]
    return out


attention, attention_backward, paged_attention = sdpa.attention, sdpa.attention_backward, sdpa.paged_attention
cross_entropy, cross_entropy_backward = training.cross_entropy, training.cross_entropy_backward
softmax_backward, swiglu_backward = training.softmax_backward, training.swiglu_backward
layernorm_backward, rmsnorm_backward = training.layernorm_backward, training.rmsnorm_backward
quantize, dequantize = quantisation.quantize, quantisation.dequantize
scaled_matmul, grouped_matmul = products.scaled_matmul, products.grouped_matmul
