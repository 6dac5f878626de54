"""The structs and constants of assay.h and plugin.h, for ctypes."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint
from ctypes import c_void_p as address
from pathlib import Path
from typing import Any, NamedTuple

VERSION = 1
MAX_RANK, MAX_INPUTS, MAX_OUTPUTS, MAX_ATTRIBUTES, MAX_LISTED = 8, 8, 4, 8, 16
OK, INVALID, UNSUPPORTED, OUT_OF_MEMORY, DEVICE_FAULT, BAD_INPUT = 0, 63, 64, 65, 67, 68
INTEGERS, REAL, TEXT = range(3)
SYNTAX = {tuple: 0, int: 1, bool: 2, float: 3}
DTYPE_SYNTAX = 4
OPTIONAL, EMPIRICAL, JOINT = 1, 8, 10
# The statuses from 1 on.
CATEGORIES = """elementwise_mismatch broadcast_incompatible matmul_incompatible convolution_invalid
    reduction_axis_invalid reshape_invalid concatenation_invalid transpose_invalid padding_invalid
    dimension_constraint_violated dtype_mismatch index_out_of_range overlap size_overflow""".split()  # noqa: SIM905
# The bits from the lowest on.
FILLS = """signed integers paired large offset spread wide every halfway negative positive ties peak trough
    special scaled constant sharp even needle""".split()  # noqa: SIM905


class Dtype(NamedTuple):
    name: str
    spelling: str  # of NumPy, ml_dtypes and PyTorch; for a dtype of 4 bits, that of its packed pairs
    code: int  # DLPack's
    bits: int
    digits: int  # of a float's significand; 0 for the others

    @property
    def is_float8(self) -> bool:
        return self.bits == 8 and self.digits > 0


DTYPES = {
    dtype.name: dtype
    for dtype in (
        Dtype("f64", "float64", 2, 64, 53),
        Dtype("f32", "float32", 2, 32, 24),
        Dtype("f16", "float16", 2, 16, 11),
        Dtype("bf16", "bfloat16", 4, 16, 8),
        Dtype("i32", "int32", 0, 32, 0),
        Dtype("i64", "int64", 0, 64, 0),
        Dtype("bool", "bool", 6, 8, 0),
        Dtype("i8", "int8", 0, 8, 0),
        Dtype("u8", "uint8", 1, 8, 0),
        Dtype("e4m3", "float8_e4m3fn", 10, 8, 4),
        Dtype("e5m2", "float8_e5m2", 12, 8, 3),
        Dtype("e4m3fnuz", "float8_e4m3fnuz", 11, 8, 4),
        Dtype("e5m2fnuz", "float8_e5m2fnuz", 13, 8, 3),
        Dtype("e8m0", "float8_e8m0fnu", 14, 8, 1),
        Dtype("e2m1", "uint8", 17, 4, 2),
        Dtype("i4", "uint8", 0, 4, 0),
        Dtype("u4", "uint8", 1, 4, 0),
    )
}
FIRST_DTYPES = list(DTYPES)[: list(DTYPES).index("e4m3fnuz")]  # those of the first release
NUMBERED = list(DTYPES.values())
CODED = {(dtype.code, dtype.bits): dtype for dtype in NUMBERED}


def fields(**types: Any) -> list[tuple[str, Any]]:
    return list(types.items())


class Tensor(Structure):
    _fields_ = fields(
        data=address, device_type=c_int, device_index=c_int, rank=c_int, code=ctypes.c_uint8, bits=ctypes.c_uint8,
        lanes=ctypes.c_uint16, shape=POINTER(c_int64), strides=POINTER(c_int64), byte_offset=ctypes.c_uint64,
    )  # fmt: skip


class Sized(Structure):
    """A struct that starts with its own size."""

    _fields_ = fields(size=c_size_t)

    def __init__(self, **values: Any) -> None:
        super().__init__(ctypes.sizeof(self), **values)


class Error(Sized):
    _fields_ = fields(
        category=c_int, op=c_char * 64, expected=c_char * 256, got=c_char * 256, detail=c_char * 2048,
        suggestion=c_char * 256,
    )  # fmt: skip


class Attribute(Sized):
    _fields_ = fields(
        name=c_char_p, type=c_int, count=c_int, integers=c_int64 * (2 * MAX_RANK), real=c_double, text=c_char * 256
    )


class Call(Sized):
    _fields_ = fields(
        op=c_char_p, dtype=c_int, input_count=c_int, output_count=c_int, attribute_count=c_int,
        inputs=POINTER(POINTER(Tensor)), outputs=POINTER(POINTER(Tensor)), attributes=POINTER(POINTER(Attribute)),
        device=address, stream=address, context=address, data=address, plan=address, workspace=address,
        workspace_bytes=c_size_t, allocator=address,
    )  # fmt: skip


class Contract(Sized):
    _fields_ = fields(
        accumulator_bits=c_int, input_bits=c_int, ulps=c_double, flushes_subnormals=c_bool, winograd=c_bool,
        nondeterministic=c_bool, default_stream_only=c_bool, absolute_error=c_double, output_ulps=c_double,
        ignores_nan=c_bool, saturates=c_bool, rounds_twice=c_bool, sums_in_sequence=c_bool, promotion_interval=c_int,
    )  # fmt: skip


class Plan(Sized):
    _fields_ = fields(data=address, workspace_bytes=c_size_t)


class Truth(Sized):
    _fields_ = fields(
        output=c_int, first=c_int64, count=c_int64, value=address, residual=address, scale=address, terms=address,
        winograd=c_bool, figures=address * 6, values_only=c_bool,
    )  # fmt: skip


class Shape(Structure):
    _fields_ = fields(rank=c_int, extent=c_int64 * MAX_RANK, dtype=c_int, other_dtypes=c_uint)


Run = CFUNCTYPE(c_int, POINTER(Call), POINTER(Error))
Prepare = CFUNCTYPE(c_int, POINTER(Call), POINTER(Plan), POINTER(Error))
Release = CFUNCTYPE(None, POINTER(Call))
Version = CFUNCTYPE(None, address, address, c_size_t)
Evaluate = CFUNCTYPE(None, POINTER(Call), POINTER(Truth))
Allows = CFUNCTYPE(c_bool, POINTER(Call), c_int, c_int64, c_int64)  # it is asked only about integers
Infer = CFUNCTYPE(c_int, POINTER(Call), POINTER(Shape), POINTER(Error))
Complete = CFUNCTYPE(None, POINTER(Call), POINTER(Attribute))
Cost = CFUNCTYPE(None, POINTER(Call), POINTER(c_double), POINTER(c_double))
Draw = CFUNCTYPE(c_int, POINTER(Call), ctypes.c_uint64, POINTER(Error))


class Kernel(Sized):
    _fields_ = fields(
        op=c_char_p, dtypes=c_uint, run=Run, data=address, supports=Run, prepare=Prepare, release=Release,
        contract=POINTER(Contract), contiguous=c_bool, alignment=c_int, multiple=c_int, collect=Run,
        omitted_outputs=c_uint,
    )  # fmt: skip


class Backend(Sized):
    _fields_ = fields(
        name=c_char_p, device=c_char_p, kernels=POINTER(Kernel), kernel_count=c_int, validates=c_bool, open=address,
        close=address, version=Version, burn=address, run_batch=address,
    )  # fmt: skip


class Reference(Sized):
    _fields_ = fields(op=c_char_p, evaluate=Evaluate, data=address, allows=Allows, prepare=Prepare, release=Release)


class Operand(Structure):
    _fields_ = fields(name=c_char_p, roles=c_uint, dtypes=c_uint, dtype=c_int)


class Parameter(Structure):
    _fields_ = fields(name=c_char_p, syntax=c_int, fallback=c_char_p, required=c_bool)


class Bound(Sized):
    _fields_ = fields(
        accuracy=c_int, ulps=c_double, limit=address, usual_magnitude=address, figure_count=c_int, mean_share=c_double
    )


class Op(Sized):
    _fields_ = fields(
        name=c_char_p, family=c_char_p, inputs=Operand * MAX_INPUTS, outputs=Operand * MAX_OUTPUTS,
        attributes=Parameter * MAX_ATTRIBUTES, dtypes=c_uint, infer=Infer, accuracy=c_int, ulps=c_double, fills=c_uint,
        example=c_char_p, complete=Complete, cost=Cost, row_axes=address, synonym=c_char_p, cases=c_char_p, draw=Draw,
        data=address, ranks=c_uint, broadcasts=c_bool, signature=c_char_p, input_list=POINTER(Operand),
        attribute_list=POINTER(Parameter), bounds=POINTER(Bound) * MAX_OUTPUTS, accepts=address,
        validate_values=address, sampled_from=c_double, screen=address, ignored_nan=c_double, finish_fill=address,
        forward=c_char_p, rotates_floats=c_bool,
    )  # fmt: skip


class Plugin(Sized):
    _fields_ = fields(
        abi_version=c_int, backends=POINTER(Backend), backend_count=c_int, devices=address, device_count=c_int,
        references=POINTER(Reference), reference_count=c_int, ops=POINTER(Op), op_count=c_int, note=c_char_p,
        files=POINTER(c_char_p),
    )  # fmt: skip


library = ctypes.CDLL(str(Path(__file__).parents[2] / "python.so"))


def require_same_sizes() -> None:
    structs: list[type[ctypes.Structure]] = [Tensor, Error, Attribute, Call, Contract, Plan, Kernel, Backend]
    structs += [Truth, Reference, Shape, Op, Plugin, Bound]
    for struct, size in zip(structs, (c_size_t * len(structs)).in_dll(library, "assay_python_sizes"), strict=True):
        if ctypes.sizeof(struct) != size:
            raise ImportError(f"{struct.__name__} has {ctypes.sizeof(struct)} bytes here and {size} in the headers")


class View(NamedTuple):
    """A DLTensor, read out."""

    data: int
    dtype: Dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device_type: int
    device_index: int


def views(tensors: Any, count: int) -> list[View | None]:
    def read(tensor: Tensor) -> View:
        shape, strides = tuple(tensor.shape[: tensor.rank]), tuple(tensor.strides[: tensor.rank])
        dtype = CODED[tensor.code, tensor.bits]
        return View(tensor.data or 0, dtype, shape, strides, tensor.device_type, tensor.device_index)

    return [read(pointer[0]) if pointer else None for pointer in tensors[:count]]


def value_of(attribute: Attribute) -> Any:
    """Integers come as a tuple, whatever their number."""
    if attribute.type == INTEGERS:
        return tuple(attribute.integers[: attribute.count])
    return attribute.real if attribute.type == REAL else attribute.text.decode()


def attributes(call: Call) -> dict[str, Any]:
    return {each[0].name.decode(): value_of(each[0]) for each in call.attributes[: call.attribute_count]}


def array_of(struct: Any, records: list[Any]) -> Any:
    """It ends in one more record, of zeros."""
    return (struct * (len(records) + 1))(*records)


def dtype_set(names: list[str]) -> int:
    return sum(1 << number for number, name in enumerate(DTYPES) if name in names)
