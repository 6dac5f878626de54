"""Imports a module and describes it as a plugin. bridge.c calls `load`."""

import ast
import ctypes
import io
import os
import platform
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from . import abi
from .declarations import CONTRACT_KEYS, LIMIT_KEYS, Table, kernel_records
from .errors import ModuleError, describe, fail, require_among, words_of
from .frameworks import FRAMEWORKS, Framework
from .functions import Function
from .signatures import BUILT_IN, Signature

# Each plugin with the ops that it adds. The harness keeps pointers into it until the process ends.
LOADED: list[tuple[abi.Plugin, dict[str, Signature]]] = []


def import_file(path: Path) -> tuple[ModuleType, set[str]]:
    """The module, and the names in it that may be ops: `__all__`, or else those that it does not merely import."""
    tree = ast.parse(path.read_bytes(), str(path))
    # Two modules may have one file name, and a module may be named like a package that it imports.
    module = ModuleType(f"assay_module_{len(LOADED)}")
    module.__file__, module.__loader__ = str(path), SourceFileLoader(module.__name__, str(path))
    sys.modules[module.__name__] = module
    sys.path.insert(len(sys.path) if path.stem in FRAMEWORKS else 0, str(path.parent))
    exec(compile(tree, str(path), "exec"), vars(module))
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    imported = {alias.asname or alias.name for node in imports for alias in node.names}
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    return module, set(getattr(module, "__all__", set(vars(module)) - (imported - defined)))


def framework_of(module: ModuleType) -> Framework:
    if not hasattr(module, "framework"):
        raise ModuleError("it does not set `framework`, to one of: " + " ".join(FRAMEWORKS))
    require_among("framework", [module.framework], FRAMEWORKS)
    return FRAMEWORKS[module.framework]()


def new_ops_of(module: ModuleType, framework: Framework) -> list[Any]:
    entries = getattr(module, "ops", {})
    if isinstance(entries, ModuleType) or not entries:  # as after `from torchvision import ops`
        return []
    if not isinstance(entries, dict):
        raise ModuleError("ops must be a dict from the name of each new op to its description")
    from .new_ops import NewOp  # only now, since it needs NumPy

    return [NewOp(name, entry, framework) for name, entry in entries.items()]


def array_of(struct: type[ctypes.Structure], records: list[Any]) -> Any:
    return (struct * len(records))(*records)


def backends_of(module: ModuleType, name: str, framework: Framework, functions: list[Function]) -> list[abi.Backend]:
    devices = words_of(getattr(module, "devices", framework.devices))
    require_among(f"device for {framework.name}", devices, framework.devices)
    ops = [function.op for function in functions]
    contracts = Table("contracts", getattr(module, "contracts", {}), CONTRACT_KEYS, ops)
    limits = Table("limits", getattr(module, "limits", {}), LIMIT_KEYS, ops)
    versions = f"{framework.name} {framework.library.__version__}, Python {platform.python_version()}\0".encode()
    backends = []
    for device in devices:
        kernels = [record for function in functions for record in kernel_records(function, device, contracts, limits)]
        backend = abi.Backend(
            name=os.fsencode(name),
            device=device.encode(),
            kernels=array_of(abi.Kernel, kernels),
            kernel_count=len(kernels),
            validates=bool(getattr(module, "validates", False)),
            version=abi.Version(lambda _, text, room: ctypes.memmove(text, versions, min(room, len(versions)))),
        )
        backends += [backend] if kernels else []
    return backends


def plugin_of(path: Path) -> abi.Plugin:
    module, names = import_file(path)
    framework = framework_of(module)
    new_ops = new_ops_of(module, framework)
    added = {op.name: op.signature for op in new_ops}
    signatures = BUILT_IN | {name: each for _, earlier in LOADED for name, each in earlier.items()} | added
    functions = [
        Function(op, getattr(module, op), signature, framework)
        for op, signature in signatures.items()
        if op in names and callable(getattr(module, op))
    ]
    if not functions and not new_ops:
        raise ModuleError("it has no op: no function of it is named like one. `assay list ops` shows the names")
    backends = backends_of(module, path.stem, framework, functions)
    plugin = abi.Plugin(
        abi_version=abi.VERSION,
        backends=array_of(abi.Backend, backends),
        backend_count=len(backends),
        references=array_of(abi.Reference, [op.reference_record() for op in new_ops]),
        reference_count=len(new_ops),
        ops=array_of(abi.Op, [op.record() for op in new_ops]),
        op_count=len(new_ops),
    )
    LOADED.append((plugin, added))
    return plugin


def load(path: bytes, plugin_address: int, error_address: int) -> int:
    abi.require_same_sizes()
    # What a module prints must not wait in a buffer for a crash, nor mix with a listing on the standard output.
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(line_buffering=True)
    sys.stdout = sys.stderr
    try:
        plugin = plugin_of(Path(os.fsdecode(path)))
    except BaseException as exception:
        where = f"\nthe interpreter is {sys.executable}" if isinstance(exception, ImportError) else ""
        return fail(abi.Error.from_address(error_address), abi.BAD_INPUT, describe(exception) + where)
    ctypes.c_void_p.from_address(plugin_address).value = ctypes.addressof(plugin)
    return abi.OK
