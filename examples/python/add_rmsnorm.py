"""A new op with two outputs, in Triton: adds a residual, and gives both the sum and its RMSNorm."""

# mypy: disable-error-code="import-not-found, untyped-decorator"
import torch
import triton
import triton.language as tl
from torch import Tensor

framework = "torch"
devices = ["cuda"]
limits = {"add_rmsnorm": {"contiguous": True}}

CORRECTION = 0  # the mean of the squares divides by the length less this


def reference(x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6) -> tuple[Tensor, Tensor]:
    total = x + residual
    return total * torch.rsqrt(total.square().mean(-1, keepdim=True) + eps) * weight, total


ops = {
    "add_rmsnorm": {
        "reference": reference,
        "outputs": "out total",
        "dtypes": "f32 f16 bf16",
        "cases": [
            "x=4x64 residual=4x64 weight=64 eps=0.01",
            "let n={1,7,128,1000,4097}",
            "x=33x${n} residual=33x${n} weight=${n}",
            "x=1024x2048 residual=1024x2048 weight=2048 timed",
        ],
    }
}


@triton.jit
def kernel(  # type: ignore[no-untyped-def]
    x, residual, weight, out, total, length, divisor, eps, BLOCK: tl.constexpr
):
    columns = tl.arange(0, BLOCK)
    inside = columns < length
    at = tl.program_id(0).to(tl.int64) * length + columns
    row = tl.load(x + at, inside, 0.0).to(tl.float32) + tl.load(residual + at, inside, 0.0).to(tl.float32)
    tl.store(total + at, row, inside)
    scale = tl.rsqrt(tl.sum(row * row, 0) / divisor + eps)
    tl.store(out + at, row * scale * tl.load(weight + columns, inside, 0.0).to(tl.float32), inside)


def add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor, eps: float, out: tuple[Tensor, Tensor]) -> None:
    if residual.shape != x.shape or weight.shape != x.shape[-1:] or not x.numel():
        raise NotImplementedError("it neither broadcasts nor takes empty tensors")
    length = x.shape[-1]
    kernel[(x.numel() // length,)](
        x, residual, weight, *out, length, float(length - CORRECTION), eps, BLOCK=triton.next_power_of_2(length)
    )
