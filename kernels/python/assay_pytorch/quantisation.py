"""quantize and dequantize, from PyTorch's casts and its arithmetic in f32."""

# mypy: disable-error-code="import-not-found"
import math

import torch
import torch.nn.functional as functional
from torch import Tensor

Block = tuple[int, ...]
Packing = dict[str, tuple[str, int]]


def unpacked(x: Tensor, name: str, packing: Packing) -> Tensor:
    """An operand of i4 or u4 as i8. Any other stays as it is."""
    if name not in packing:
        return x
    dtype, axis = packing[name]
    if dtype == "e2m1":
        raise NotImplementedError("PyTorch has no cast from e2m1")
    codes = torch.stack((x & 15, x >> 4), axis + 1).flatten(axis, axis + 1).to(torch.int8)
    return (codes ^ 8) - 8 if dtype == "i4" else codes


def spread(scales: Tensor, block: Block, shape: Block) -> Tensor:
    """The f32 scale of each element of a matrix."""
    rows, columns = (torch.arange(n, device=scales.device) // step for n, step in zip(shape, block, strict=True))
    return torch.atleast_2d(scales.float())[rows[:, None], columns]


def in_blocks(x: Tensor, block: Block) -> Tensor:
    """A matrix with each axis split into its blocks and their elements. Ragged blocks are filled up with zeros."""
    rows, columns = (max(min(step, n), 1) for step, n in zip(block, x.shape, strict=True))
    if x.shape[0] % rows or x.shape[1] % columns:
        x = functional.pad(x, (0, -x.shape[1] % columns, 0, -x.shape[0] % rows))
    return x.unflatten(1, (x.shape[1] // columns, columns)).unflatten(0, (x.shape[0] // rows, rows))


def as_matrix(blocks: Tensor, like: Tensor) -> Tensor:
    return blocks.flatten(2).flatten(0, 1)[: like.shape[0], : like.shape[1]]


def for_each_block(scales: Tensor) -> Tensor:
    """In f32, and shaped to broadcast over what `in_blocks` gives."""
    return torch.atleast_2d(scales.float())[:, None, :, None]


def dequantize(
    x: Tensor, scale: Tensor, zero: Tensor | None, tensor_scale: Tensor | None,
    to: torch.dtype, block: Block, packing: Packing,
) -> Tensor:  # fmt: skip
    codes = unpacked(x, "x", packing)
    values = in_blocks(codes.float(), block)
    if zero is not None:
        values = values - for_each_block(unpacked(zero, "zero", packing))
    values = values * for_each_block(scale)
    return as_matrix((values if tensor_scale is None else values * tensor_scale).to(to), codes)


def scales_for(largest: Tensor, highest: float, dtype: torch.dtype, rounding: str) -> Tensor:
    is_power = torch.finfo(dtype).eps == 1
    if rounding == "nearest" and not is_power:
        return (largest / highest).clamp(max=torch.finfo(dtype).max).to(dtype)
    if rounding == "nearest" or not is_power:
        raise NotImplementedError("a scale of e8m0 is rounded here to the floor or up, and any other to the nearest")
    # A code of e8m0 is the exponent field of an f32.
    if rounding == "floor":
        field = (largest.view(torch.int32) >> 23) - math.floor(math.log2(highest))
    else:
        field = ((largest / highest).view(torch.int32) + (1 << 23) - 1) >> 23
    return field.clamp(0, 254).to(torch.uint8).view(dtype)


def quantize(
    x: Tensor, tensor_scale: Tensor | None, to: torch.dtype, block: Block, scale: torch.dtype, rounding: str, eps: float
) -> tuple[Tensor, Tensor]:
    """It has no parameter `packing`, since PyTorch has no cast to 4 bits."""
    if not x.numel():
        raise NotImplementedError("PyTorch takes no maximum of an empty block")
    whole = 1 if tensor_scale is None else tensor_scale
    highest = (torch.finfo if to.is_floating_point else torch.iinfo)(to).max
    blocks = in_blocks(x, block)
    largest = torch.linalg.vector_norm(blocks, math.inf, (1, 3)).float()
    scales = scales_for(largest.clamp(min=eps) / whole, highest, scale, rounding)
    divisors = for_each_block(scales) * whole
    codes = (blocks / divisors.masked_fill(divisors == 0, math.inf)).clamp_(-highest, highest)
    return as_matrix((codes if to.is_floating_point else codes.round_()).to(to), x), scales
