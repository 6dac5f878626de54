"""A new op in Triton: e4m3 matrices with a scale for each row of a and of b, and a times b transposed in bf16."""

# mypy: disable-error-code="import-not-found, untyped-decorator"
import triton
import triton.language as tl
from torch import Tensor

framework = "torch"
devices = ["cuda"]
limits = {"fp8_matmul": {"contiguous": True}}

BLOCK = 64
ACCUMULATOR = tl.float32


def reference(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    return a @ b.T * a_scale[:, None] * b_scale


def inputs(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> tuple[Tensor, ...]:
    """As after quantisation: values that fill the range of e4m3, and small positive scales."""
    return 448 * a, 448 * b, (3 + a_scale) / 1000, (3 + b_scale) / 1000


ops = {
    "fp8_matmul": {
        "reference": reference,
        "inputs": inputs,
        "flops": lambda a, b, a_scale, b_scale: 2 * a[0] * b[0] * a[1],
        "dtypes": "bf16",
        "operand_dtypes": {"a": "e4m3", "b": "e4m3", "a_scale": "f32", "b_scale": "f32"},
        "cases": [
            "a=1x64 b=1x64 a_scale=1 b_scale=1",
            "let k={16,100,256,16384}",
            "a=70x${k} b=130x${k} a_scale=70 b_scale=130",
            "a=512x1024 b=512x1024 a_scale=512 b_scale=512 timed",
        ],
    }
}


@triton.jit
def kernel(  # type: ignore[no-untyped-def]
    a, b, a_scale, b_scale, out, height, width, depth, ACCUMULATOR: tl.constexpr, BLOCK: tl.constexpr
):
    rows = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), ACCUMULATOR)
    for first in range(0, depth, BLOCK):
        terms = first + tl.arange(0, BLOCK)
        left = tl.load(a + rows[:, None] * depth + terms, (rows[:, None] < height) & (terms < depth), 0.0)
        right = tl.load(b + columns[:, None] * depth + terms, (columns[:, None] < width) & (terms < depth), 0.0)
        # Hopper's fp8 tensor cores keep fewer digits than f32, so they may sum only one block before a true addition.
        total = tl.dot(left, tl.trans(right), total.to(tl.float32), max_num_imprecise_acc=BLOCK).to(ACCUMULATOR)
    scale = tl.load(a_scale + rows, rows < height)[:, None] * tl.load(b_scale + columns, columns < width)
    tl.store(out + rows[:, None] * width + columns, total * scale, (rows[:, None] < height) & (columns < width))


def fp8_matmul(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, out: Tensor) -> None:
    if a.ndim != 2 or a_scale.shape != a.shape[:1] or b_scale.shape != b.shape[:-1] or b.ndim != 2:
        raise NotImplementedError("it takes two matrices, and a scale for each of their rows")
    height, width = out.shape
    kernel[triton.cdiv(height, BLOCK), triton.cdiv(width, BLOCK)](
        a, b, a_scale, b_scale, out, height, width, a.shape[1], ACCUMULATOR=ACCUMULATOR, BLOCK=BLOCK
    )
