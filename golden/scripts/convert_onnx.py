"""Converts ONNX's node tests to golden files, and lists the others with the reason in unconverted.tsv."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import onnx
from golden_file import DTYPES, Array, Golden, write_folder
from onnx_ops import TRANSLATIONS, Node, Unconvertible, dtype_of


def read_tensor(path: Path, declared: onnx.ValueInfoProto) -> Array:
    if not declared.type.HasField("tensor_type"):
        raise Unconvertible("a dtype that assay lacks", "a sequence or an optional")
    tensor = onnx.numpy_helper.to_array(onnx.load_tensor(path))
    # Older tests store bfloat16 as uint16, and only the graph tells.
    return tensor.view(DTYPES["bf16"]) if declared.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 else tensor


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, bytes):
        return value.decode()
    return tuple(value) if isinstance(value, list) else value


def read_node(model: onnx.ModelProto, data: Path) -> Node:
    graph, node = model.graph, model.graph.node[0]
    tensors = {value.name: read_tensor(data / f"input_{i}.pb", value) for i, value in enumerate(graph.input)}
    return Node(
        inputs=[tensors[name] if name else None for name in node.input],
        out=read_tensor(data / "output_0.pb", graph.output[0]),
        opset=next(opset.version for opset in model.opset_import if opset.domain == node.domain),
        attributes={attribute.name: attribute_value(attribute) for attribute in node.attribute},
    )


def convert(test: Path) -> Golden:
    model = onnx.load(test / "model.onnx")
    if len(model.graph.node) != 1:
        raise Unconvertible("a graph of several nodes", f"{len(model.graph.node)} nodes")
    operator = model.graph.node[0].op_type
    if operator not in TRANSLATIONS:
        raise Unconvertible("no such op", operator)
    node = read_node(model, test / "test_data_set_0")
    call = TRANSLATIONS[operator](node)
    if node.attributes:
        raise Unconvertible("an attribute that assay lacks", ", ".join(node.attributes))
    operands = {name: tensor for name, tensor in call.operands.items() if tensor is not None}
    dtype, *others = sorted({dtype_of(tensor) for name, tensor in operands.items() if name not in ("cond", "index")})
    if others:
        raise Unconvertible("operands of different dtypes", f"{call.op} of {dtype} and {others[0]}")
    if dtype not in call.dtypes:
        raise Unconvertible("a dtype that the op lacks", f"{call.op} {dtype}")
    return Golden(call.op, dtype, test.name, call.attributes, {**operands, "out": node.out})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", type=Path, help="the folder that holds test_abs and the others")
    parser.add_argument("folder", type=Path, help="where they go; other golden files in its subfolders are removed")
    options = parser.parse_args()
    tests = sorted(model.parent for model in options.tests.glob("*/model.onnx"))
    if not tests:
        parser.error(f"{options.tests} holds no ONNX node tests; install the package libonnx-testdata")

    goldens, rest = [], []
    for test in tests:
        try:
            goldens.append(convert(test))
        except Unconvertible as refusal:
            rest.append((test.name, *refusal.args))
    options.folder.mkdir(parents=True, exist_ok=True)
    write_folder(options.folder, goldens, "ONNX node tests, by the ONNX Project Contributors")
    listing = options.folder / "unconverted.tsv"
    listing.write_text("".join("\t".join(row) + "\n" for row in [("test", "reason", "detail"), *rest]))

    print(f"converted {len(goldens)} of {len(tests)} ONNX node tests; {listing} lists the rest")
    for reason, count in Counter(reason for _, reason, _ in rest).most_common():
        print(f"{count:6}  {reason}")


if __name__ == "__main__":
    main()
