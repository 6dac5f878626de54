"""What a golden file holds, and writing a folder of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

Array = NDArray[Any]
Attributes = Mapping[str, int | float | str | tuple[int, ...]]

DTYPES: dict[str, np.dtype[Any]] = {
    "f64": np.dtype(np.float64),
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "bool": np.dtype(np.bool_),
    "i8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
FLOATS = ("f64", "f32", "f16", "bf16")
FP8 = ("e4m3", "e5m2")
NUMBERS = (*FLOATS, "i32", "i64")
EVERY = tuple(DTYPES)


@dataclass(frozen=True)
class Golden:
    op: str
    dtype: str
    name: str
    attributes: Attributes
    tensors: Mapping[str, Array]

    @property
    def case(self) -> str:
        words = [self.op, self.dtype]
        for name, value in self.attributes.items():
            words.append(f"{name}=({','.join(map(str, value))})" if isinstance(value, tuple) else f"{name}={value}")
        return " ".join(words)


def is_float(dtype: str) -> bool:
    return dtype in FLOATS + FP8


def stored(tensor: Array) -> Array:
    """A row-major copy with a single kind of NaN, since processors differ in the NaN that they make."""
    copy = np.array(tensor, order="C")
    if any(copy.dtype == DTYPES[dtype] for dtype in FLOATS + FP8):
        copy[np.isnan(copy)] = np.nan
    return copy


def holds(path: Path, content: bytes, metadata: dict[str, str]) -> bool:
    """Compares meanings and not bytes, because safetensors writes its metadata in no fixed order."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            old_metadata = file.metadata()
    except (FileNotFoundError, safetensors.SafetensorError):
        return False
    tensors_of: Callable[[bytes], list[tuple[str, Any]]] = safetensors.deserialize
    return old_metadata == metadata and dict(tensors_of(path.read_bytes())) == dict(tensors_of(content))


def write_folder(folder: Path, goldens: Iterable[Golden], source: str) -> list[Path]:
    """Makes OP/NAME.safetensors of each, removes all others, and returns the paths that this changed."""
    stale = set(folder.glob("*/*.safetensors"))
    wanted = set()
    changed = []
    for golden in goldens:
        path = folder / golden.op / f"{golden.name}.safetensors"
        if path in wanted:
            raise ValueError(f"two golden files are named {path}")
        wanted.add(path)
        metadata = {"case": golden.case, "source": source}
        content = safetensors.numpy.save({name: stored(tensor) for name, tensor in golden.tensors.items()}, metadata)
        if not holds(path, content, metadata):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            changed.append(path)
    for path in sorted(stale - wanted):
        path.unlink()
        changed.append(path)
    return changed
