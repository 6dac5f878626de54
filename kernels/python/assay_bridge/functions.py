"""A module's function as a kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

from . import abi
from .errors import ModuleError, guarded
from .frameworks import Framework
from .signatures import Signature, parameters_of


@dataclass
class Prepared:
    """One call, with its tensors made in advance so that a timed run does little but call the function."""

    operands: list[Any]
    keywords: dict[str, Any]
    outputs: list[Any]
    stream: int | None
    device_index: int
    result: Any = None


class Function:
    def __init__(self, op: str, function: Callable[..., Any], signature: Signature, framework: Framework) -> None:
        self.op, self.function, self.signature, self.framework = op, function, signature, framework
        self.takes = parameters_of(function, f"its function {op}", signature, {"out", "out_dtype"})
        self.writes = "out" in self.takes.keywords
        self.plans: dict[int, Prepared] = {}
        self.numbers = count(1)
        self.callbacks = {
            "prepare": abi.Prepare(guarded(self.prepare, framework.fault)),
            "run": abi.Run(guarded(self.run, framework.fault)),
            "release": abi.Release(self.release),
            "collect": abi.Run() if self.writes else abi.Run(guarded(self.collect, framework.fault)),
        }

    def attributes(self, call: abi.Call, rank: int) -> dict[str, Any]:
        given, keywords = abi.attributes(call), {}
        for name, attribute in self.signature.attributes.items():
            value = attribute.value(given[name]) if name in given else None
            if name in self.takes.keywords:
                keywords[name] = self.framework.dtype(abi.DTYPES[given[name]]) if attribute.kind is abi.Dtype else value
            elif (
                name in given and not attribute.is_default(value, rank) and not (attribute.shown_by_out and self.writes)
            ):
                raise NotImplementedError(f"its function has no parameter {name}")
        return keywords

    def wrap(self, view: abi.View | None) -> Any:
        try:
            return view and self.framework.wrap(view)
        except NotImplementedError:
            raise
        except (ValueError, OverflowError, RuntimeError) as exception:
            # The function never saw this call, so it must not count as the function's refusal.
            if self.framework.fault():
                raise
            raise NotImplementedError(f"{self.framework.name} cannot hold an operand: {exception}") from None

    def prepare(self, call: abi.Call, plan: Any) -> None:
        inputs = abi.views(call.inputs, call.input_count)
        outputs = [view for view in abi.views(call.outputs, call.output_count) if view]
        first = inputs[0] or outputs[0]
        keywords = self.attributes(call, len(first.shape))
        for name, view in list(zip(self.signature.operands.split(), inputs, strict=True))[self.takes.operands :]:
            if view:
                raise NotImplementedError(f"its function has no parameter for {name.strip('[]')}")
        if "out_dtype" in self.takes.keywords:
            keywords["out_dtype"] = self.framework.dtype(outputs[0].dtype)
        elif self.op == "matmul" and outputs[0].dtype != first.dtype and not self.writes:
            raise NotImplementedError("its function has no parameter out or out_dtype, for a result of another dtype")
        if call.stream:
            self.framework.enter(call.stream, first.device_index)
        operands = [self.wrap(view) for view in inputs[: self.takes.operands]]
        prepared = Prepared(operands, keywords, [self.wrap(view) for view in outputs], call.stream, first.device_index)
        if self.writes:
            keywords["out"] = prepared.outputs[0] if len(outputs) == 1 else tuple(prepared.outputs)
        plan[0].data = number = next(self.numbers)
        self.plans[number] = prepared

    def run(self, call: abi.Call) -> None:
        prepared = self.plans[call.plan]
        if prepared.stream:
            self.framework.enter(prepared.stream, prepared.device_index)
        prepared.result = None  # first, so that the framework can use its memory again
        prepared.result = self.function(*prepared.operands, **prepared.keywords)

    def collect(self, call: abi.Call) -> None:
        prepared = self.plans[call.plan]
        results = prepared.result if isinstance(prepared.result, tuple | list) else (prepared.result,)
        if len(results) != len(prepared.outputs):
            raise ModuleError(f"{self.op} returns {len(results)} results, not {len(prepared.outputs)}")
        for out, result in zip(prepared.outputs, results, strict=True):
            if not self.framework.is_tensor(result):
                raise ModuleError(
                    f"{self.op} returns a {type(result).__name__}; it must return a tensor of {self.framework.name}, "
                    "or have a parameter out"
                )
            if result.shape != out.shape or result.dtype != out.dtype:
                raise ModuleError(
                    f"{self.op} returns {result.dtype} of shape {tuple(result.shape)}, "
                    f"not {out.dtype} of shape {tuple(out.shape)}"
                )
            if prepared.stream:
                self.framework.enter(prepared.stream, prepared.device_index)
            self.framework.copy(out, result)

    def release(self, call: Any) -> None:
        del self.plans[call[0].plan]
