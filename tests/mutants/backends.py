"""The backends that are mutated: their sources, their suites, and the ops that each source serves."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

ARITHMETIC = "add sub mul minimum maximum weighted_add neg abs square relu"
FUNCTIONS = "div pow sqrt reciprocal exp log sin cos tanh erf sigmoid gelu"
ACTIVATIONS = "rsqrt silu gelu_tanh swiglu geglu swiglu_backward"
INDEXING = "gather scatter scatter_add"
MOVEMENT = "transpose reshape roll pad concat"
REDUCTIONS = "sum mean max min argmax"
NORMS = "softmax layernorm rmsnorm"
ATTENTION = "attention paged_attention"
LOGITS = "log_softmax cross_entropy softmax_backward cross_entropy_backward"
NORM_GRADIENTS = "rmsnorm_backward layernorm_backward"
SCANS = "cumsum topk"
QUANTISERS = "quantize dequantize"
MODEL_PRODUCTS = "scaled_matmul grouped_matmul"
QUEUED = "queued"  # stands for the cases that go through the batch queue, whatever their op
ELEMENTWISE = f"{ARITHMETIC} {FUNCTIONS} {ACTIVATIONS} cast where"
MODEL_OPS = f"{ATTENTION} {LOGITS} {NORM_GRADIENTS} {SCANS} {QUANTISERS} {MODEL_PRODUCTS} attention_backward rope"
EVERY_OP = f"{ELEMENTWISE} {INDEXING} {MOVEMENT} {REDUCTIONS} {NORMS} {MODEL_OPS} {QUEUED} fused matmul conv2d"

# The ops that run any of a source's code. A source that is not named here serves every op.
OPS_OF_SOURCE = {
    "kernels/cpu/simd/arithmetic.c": f"{ELEMENTWISE} {REDUCTIONS} {NORMS} {QUEUED} fused scatter_add pad {MODEL_OPS}",
    "kernels/cpu/simd/attention.c": ATTENTION,
    "kernels/cpu/simd/elementwise.c": f"{ELEMENTWISE} {MOVEMENT} scatter scatter_add rmsnorm",
    "kernels/cpu/simd/fusion.c": f"fused {QUEUED}",
    "kernels/cpu/simd/indexing.c": INDEXING,
    "kernels/cpu/simd/logits.c": LOGITS,
    "kernels/cpu/simd/movement.c": MOVEMENT,
    "kernels/cpu/simd/normalisation.c": NORMS,
    "kernels/cpu/simd/product.c": "matmul conv2d",
    "kernels/cpu/simd/reduction.c": REDUCTIONS,
    "kernels/cpu/simd/rope.c": "rope",
    "kernels/cpu/simd/tile.c": "matmul conv2d",
    "kernels/hip/activation.cu": ACTIVATIONS,
    "kernels/hip/arithmetic.cu": f"{ARITHMETIC} rmsnorm",
    "kernels/hip/attention.cu": ATTENTION,
    "kernels/hip/attention.h": f"{ATTENTION} attention_backward",
    "kernels/hip/attention_backward.cu": "attention_backward",
    "kernels/hip/batch.cu": QUEUED,
    "kernels/hip/cast.cu": "cast pad scatter_add",
    "kernels/hip/codes.h": f"{QUANTISERS} {MODEL_PRODUCTS} cast rope",
    "kernels/hip/conv.cu": "conv2d",
    "kernels/hip/depthwise.cu": "conv2d",
    "kernels/hip/dequantize.cu": "dequantize",
    "kernels/hip/functions.cu": FUNCTIONS,
    "kernels/hip/fused.cu": "fused",
    "kernels/hip/fused_rows.cu": "fused",
    "kernels/hip/groups.h": "paged_attention grouped_matmul",
    "kernels/hip/indexing.cu": "gather scatter",
    "kernels/hip/logits.cu": f"{LOGITS} softmax",
    "kernels/hip/matmul.cu": "matmul",
    "kernels/hip/model_products.cu": MODEL_PRODUCTS,
    "kernels/hip/movement.cu": f"{MOVEMENT} scatter scatter_add conv2d",
    "kernels/hip/norm_backward.cu": NORM_GRADIENTS,
    "kernels/hip/normalize.cu": "layernorm rmsnorm",
    "kernels/hip/pad.cu": "pad",
    "kernels/hip/quantize.cu": "quantize",
    "kernels/hip/quantize_runs.cu": "quantize",
    "kernels/hip/reduce.cu": REDUCTIONS,
    "kernels/hip/rope.cu": "rope",
    "kernels/hip/scan.cu": "cumsum",
    "kernels/hip/scatter_add.cu": "scatter_add",
    "kernels/hip/topk.cu": "topk",
    "kernels/hip/transpose.cu": f"{MOVEMENT} scatter scatter_add conv2d",
    "kernels/hip/where.cu": "where",
}

# Tables of kernels, code that only measures speed, and code that only a card runs.
LEFT_OUT = ("backend.c", "backend.cu", "burn.cu", "portable.h")


@dataclass(frozen=True)
class Backend:
    name: str
    folder: str
    devices: tuple[str, ...]
    suites: tuple[str, ...]

    def plugins(self) -> list[str]:
        return [f"{device}-{self.name}.so" for device in self.devices]

    def sources(self) -> list[str]:
        files = sorted((ROOT / self.folder).iterdir())
        kept = [file for file in files if file.suffix in (".c", ".cu", ".h") and file.name not in LEFT_OUT]
        return [str(file.relative_to(ROOT)) for file in kept]


BACKENDS = (
    Backend("simd", "kernels/cpu/simd", ("cpu",), ("suites/quick.suite", "suites/standard.suite")),
    Backend("hip", "kernels/hip", ("emu32", "emu64"), ("suites/emulator.suite",)),
)


def ops_of_source(source: str) -> set[str]:
    return set(OPS_OF_SOURCE.get(source, EVERY_OP).split())


def op_of_case(line: str) -> str:
    words = line.split()
    return QUEUED if QUEUED in words else words[0]
