"""scaled_matmul and grouped_matmul, by PyTorch's private kernels.

Each needs certain layouts and extents. An operand that lacks them is copied, and padded with zeros.
"""

# mypy: disable-error-code="import-not-found"
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as functional
from torch import Tensor

from .quantisation import Block, Packing, spread, unpacked

HALVES = (torch.float16, torch.bfloat16)
ROW_BLOCK, COLUMN_BLOCK, SQUARE_BLOCK = (1, 128), (128, 1), (128, 128)


class Factor(NamedTuple):
    codes: Tensor
    scale: Tensor  # a matrix
    block: Block


def require(condition: object, reason: str) -> None:
    if not condition:
        raise NotImplementedError(reason)


def row_major(x: Tensor) -> Tensor:
    """Also aligned to 16 bytes, and with the usual stride on an axis of extent 1."""
    flat = x.contiguous().view(-1)
    return (flat.clone() if flat.data_ptr() % 16 else flat).view(x.shape)


def column_major(x: Tensor) -> Tensor:
    return row_major(x.mT).mT


def padded(x: Tensor, *multiples: int) -> Tensor:
    """With zeros at the end of each axis, up to its multiple."""
    widths = [width for n, multiple in zip(x.shape[::-1], multiples[::-1], strict=True) for width in (0, -n % multiple)]
    if not any(widths):
        return x
    return functional.pad(x.view(torch.uint8) if x.element_size() == 1 else x, widths).view(x.dtype)


def attempt(kernel: Callable[..., Tensor], *operands: Tensor | None, **options: torch.dtype) -> Tensor:
    """What these kernels take depends on the versions of cuBLASLt and of PyTorch."""
    try:
        return kernel(*operands, **options)
    except RuntimeError as error:
        require("CUBLAS_STATUS_NOT_SUPPORTED" not in str(error), "cuBLASLt has no kernel for the call")
        require("only supports per-tensor" not in str(error), "this _scaled_mm takes only a scale for each tensor")
        raise


def factor(codes: Tensor, scale: Tensor | None, block: Block | None) -> Factor:
    if scale is None or block is None:
        return Factor(codes, torch.ones(1, 1, device=codes.device), codes.shape)
    return Factor(codes, torch.atleast_2d(scale), block)


def has_blocks_of_terms(a: Factor, b: Factor) -> bool:
    return bool(a.scale.shape[1] > 1 or b.scale.shape[0] > 1)


def outer_scales(a: Factor, b: Factor) -> tuple[Tensor, Tensor]:
    """One for each row of a, and one for each column of b."""
    shapes = (a.codes.shape[0], 1), (1, b.codes.shape[1])
    a_scale, b_scale = (
        each.scale.float() if each.scale.shape == shape else spread(each.scale, each.block, shape)
        for each, shape in zip((a, b), shapes, strict=True)
    )
    return a_scale, b_scale


def block_scales(a: Factor, b: Factor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """In cuBLASLt's layouts, for factors that are padded to these multiples and to four blocks of terms."""
    blocks = [(ROW_BLOCK, SQUARE_BLOCK), (ROW_BLOCK, COLUMN_BLOCK), (SQUARE_BLOCK, COLUMN_BLOCK)]
    require((a.block, b.block) in blocks, "_scaled_mm takes blocks of 128 terms, of which one side's may be squares")
    require(a.codes.is_cuda and torch.cuda.get_device_capability()[0] == 9, "_scaled_mm takes these blocks on Hopper")
    a_scale, b_scale = padded(a.scale.float(), rows // a.block[0], 4), padded(b.scale.float(), 4, columns // b.block[1])
    return (
        (row_major if a.block == SQUARE_BLOCK else column_major)(a_scale),
        (column_major if b.block == SQUARE_BLOCK else row_major)(b_scale),
    )


def float8_product(a: Factor, b: Factor, bias: Tensor | None, out_dtype: torch.dtype) -> Tensor:
    if a.codes.is_cuda:
        has_cores = torch.version.cuda and torch.cuda.get_device_capability() >= (8, 9)
        require(has_cores, "_scaled_mm is offered only on NVIDIA's cards that multiply fp8")
        dtypes = {a.codes.dtype, b.codes.dtype}
        require(dtypes - {torch.float8_e5m2} == {torch.float8_e4m3fn}, "cuBLASLt takes e4m3 with e4m3 or e5m2")
        require(bias is None or bias.dtype == out_dtype in HALVES, "_scaled_mm takes a bias of the result's 16 bits")
    rows, terms, columns = 1, 16, 16
    if a.scale.numel() == b.scale.numel() == 1:
        scales = row_major(a.scale.float()), row_major(b.scale.float())
    elif has_blocks_of_terms(a, b):
        require(bias is None, "_scaled_mm takes no bias beside blocks of terms")
        rows, terms, columns = max(a.block[0], 4), 4 * 128, max(b.block[1], 16)
        scales = block_scales(a, b, rows, columns)
    else:
        a_scale, b_scale = outer_scales(a, b)
        scales = row_major(a_scale), row_major(padded(b_scale, 1, columns))
    codes = row_major(padded(a.codes, rows, terms)), column_major(padded(b.codes, terms, columns))
    bias = None if bias is None else row_major(padded(bias, columns))
    return attempt(torch._scaled_mm, *codes, *scales, bias, out_dtype=out_dtype)[: len(a.codes), : b.codes.shape[1]]


def int8_product(a: Factor, b: Factor, bias: Tensor | None, out_dtype: torch.dtype) -> Tensor:
    require(not has_blocks_of_terms(a, b), "_int_mm takes no blocks of terms")
    codes = row_major(padded(a.codes, 32, 16)), column_major(padded(b.codes, 16, 16))
    sums = attempt(torch._int_mm, *codes)[: len(a.codes), : b.codes.shape[1]]
    if out_dtype == torch.int32:
        return sums
    a_scale, b_scale = outer_scales(a, b)
    scaled = sums * a_scale * b_scale
    return (scaled if bias is None else scaled + bias).to(out_dtype)


def packed_along_terms(b: Tensor, packing: Packing) -> Tensor:
    """A row of bytes for each column of b. Each has two terms as codes from 0 to 15, the first in the low half."""
    dtype, axis = packing["b"]
    if axis == 1:
        codes = padded(unpacked(b, "b", {"b": ("u4", axis)}).to(torch.uint8), 2, 1)
        b = codes[::2] | codes[1::2] << 4
    return b.T ^ 0x88 if dtype == "i4" else b.T


def int4_product(a: Tensor, b: Factor, zero: Tensor | None, is_signed: bool) -> Tensor:
    """The kernel gives each code the weight (code - 8) * scale + offset. `b.codes` is from packed_along_terms.

    It needs its codes in tiles of its own. A model makes those once, but here each call has new weights.
    """
    columns, group = len(b.codes), b.block[0]
    require(not a.is_cuda or a.dtype == torch.bfloat16, "the int4 kernel takes only bf16 on a GPU")
    require(b.scale.dtype == a.dtype, "the int4 kernel needs scales of a's dtype")
    require(group in (32, 64, 128, 256), "the int4 kernel needs groups of 32, 64, 128 or 256 terms")
    require(b.scale.shape[1] == columns, "the int4 kernel needs a scale for each column")
    offset = ((0 if is_signed else 8) - (0 if zero is None else zero.float())) * b.scale
    a, codes = row_major(padded(a, 1, group)), row_major(padded(b.codes, 16, group // 2))
    scales = row_major(padded(torch.stack((b.scale, offset.to(a.dtype)), -1), 1, 16, 1))
    if a.is_cuda:
        # It takes the high half of a byte first, and it is cheaper to swap the terms of a than those of b.
        swapped = row_major(a.unflatten(1, (-1, 2)).flip(2).flatten(1))
        weights = torch._convert_weight_to_int4pack(codes, min(group // 16, 8))
        return torch._weight_int4pack_mm(swapped, weights, group, scales)[:, :columns]
    weights = torch._convert_weight_to_int4pack_for_cpu(unpacked(codes, "b", {"b": ("u4", 1)}).int(), 2)
    return torch._weight_int4pack_mm_for_cpu(a, weights, group, scales)[:, :columns]


def scaled_matmul(
    a: Tensor, b: Tensor, a_scale: Tensor | None, b_scale: Tensor | None, b_zero: Tensor | None, bias: Tensor | None,
    tensor_scale: Tensor | None, a_block: Block | None, b_block: Block | None, out_dtype: torch.dtype, packing: Packing,
) -> Tensor:  # fmt: skip
    require(a.numel() and b.numel(), "PyTorch's quantised kernels take no empty operand")
    if a.dtype in HALVES and "b" in packing:
        is_plain = a_scale is None and bias is None and tensor_scale is None and out_dtype == a.dtype
        require(is_plain, "the int4 kernel takes no scale but b's, no bias and no other dtype for its result")
        zero = None if b_zero is None else unpacked(b_zero, "b_zero", packing)
        require(packing["b"][0] != "e2m1", "PyTorch has no cast from e2m1")
        weights = factor(packed_along_terms(b, packing), b_scale, b_block)
        return int4_product(a, weights, zero, packing["b"][0] == "i4")
    require(b_zero is None, "only PyTorch's int4 kernel takes a zero")
    left, right = factor(a, a_scale, a_block), factor(b, b_scale, b_block)
    if tensor_scale is not None:
        left = left._replace(scale=left.scale.float() * tensor_scale)
    if a.dtype == b.dtype == torch.int8:
        return int8_product(left, right, bias, out_dtype)
    are_float8 = all(each.is_floating_point() and each.element_size() == 1 for each in (a, b))
    require(are_float8, "PyTorch's kernels here multiply fp8 by fp8, i8 by i8, and 16 bits by i4 or u4")
    return float8_product(left, right, bias, out_dtype)


def grouped_matmul(a: Tensor, b: Tensor, starts: Tensor) -> Tensor:
    require(a.numel() and b.numel(), "_grouped_mm takes no empty operand")
    require(len(b) < 1024, "_grouped_mm takes fewer than 1024 groups")
    multiple, layout = 16 // a.element_size(), column_major if b.stride(1) == 1 else row_major
    factors = row_major(padded(a, 1, multiple)), layout(padded(b, 1, multiple, multiple))
    return torch._grouped_mm(*factors, row_major(starts[1:]))[:, : b.shape[2]]
