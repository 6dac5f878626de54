"""fp8_matmul.py with a fault: it keeps its running sum in bf16."""

# mypy: disable-error-code="import-not-found"
import triton.language as tl
import fp8_matmul as right
from fp8_matmul import fp8_matmul, devices, framework, limits, ops

__all__ = ["fp8_matmul", "devices", "framework", "limits", "ops"]

right.ACCUMULATOR = tl.bfloat16
