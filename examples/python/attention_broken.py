"""attention.py with a fault: the keys past the end count as zeros, and take a share of the softmax."""

import attention as right
from attention import attention, devices, framework, limits, ops

__all__ = ["attention", "devices", "framework", "limits", "ops"]

right.PADDING_SCORE = 0.0
