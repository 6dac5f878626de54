"""fp8_matmul.py with a fault: it keeps its running sum in bf16."""

# mypy: disable-error-code="import-not-found"
import fp8_matmul as right
import triton.language as tl
from fp8_matmul import devices, fp8_matmul, framework, limits, ops

__all__ = ["devices", "fp8_matmul", "framework", "limits", "ops"]

right.ACCUMULATOR = tl.bfloat16
