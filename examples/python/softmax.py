"""The smallest kind of module: assay check --device cpu --plugin softmax.py --filter 'softmax *'"""

from typing import Any

import numpy as np

framework = "numpy"


def softmax(x: Any, axis: int) -> Any:
    wide = x.astype(np.float64)
    powers = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    return (powers / powers.sum(axis, keepdims=True)).astype(x.dtype)
