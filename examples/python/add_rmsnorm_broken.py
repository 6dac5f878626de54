"""add_rmsnorm.py with a fault: it divides by one less than the length, as an unbiased variance does."""

import add_rmsnorm as right
from add_rmsnorm import add_rmsnorm, devices, framework, limits, ops

__all__ = ["add_rmsnorm", "devices", "framework", "limits", "ops"]

right.CORRECTION = 1
