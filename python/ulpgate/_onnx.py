"""Finds the value of an ONNX graph that each PyTorch module gave."""

import ast
import re
from collections import defaultdict
from typing import Any


def layers_of(graph: Any) -> dict[str, str]:  # noqa: ANN401
    """By each module's name, the one value that leaves it, in the graph's order."""
    modules = [_modules_of(node) for node in graph.node]
    # For each value, the modules of each node that reads it.
    readers: dict[str, list[list[str]]] = defaultdict(list)
    for node, own in zip(graph.node, modules, strict=True):
        for name in node.input:
            readers[name].append(own)
    for result in graph.output:
        readers[result.name].append([])
    weights = {weight.name for weight in graph.initializer}
    varying = {it.name for it in graph.input} - weights
    leaving: dict[str, list[str]] = defaultdict(list)
    for node, own in zip(graph.node, modules, strict=True):
        # An exporter shares constants and sizes between modules.
        if node.op_type == "Shape" or varying.isdisjoint(node.input):
            continue
        for name in filter(None, node.output):
            varying.add(name)
            for module in reversed(own):
                if any(module not in reader for reader in readers[name]):
                    leaving[module].append(name)
    return {module: names[0] for module, names in leaving.items() if len(names) == 1}


def _modules_of(node: Any) -> list[str]:  # noqa: ANN401
    """From the outermost. The older exporter has them in a name such as `/net/net.0/act/Relu`."""
    for note in getattr(node, "metadata_props", ()):
        if note.key == "pkg.torch.onnx.name_scopes":
            return [module for module in ast.literal_eval(note.value)[:-1] if module]
    modules: list[str] = []
    for part in node.name.split("/")[1:-1]:
        outer = modules[-1] if modules else ""
        # The items of a sequence repeat its name.
        sequence = re.match(r"(.*)\.\d+$", part)
        if sequence and f".{outer}".endswith(f".{sequence[1]}"):
            modules.append(outer + part[len(sequence[1]) :])
        else:
            modules.append(f"{outer}.{part}" if outer else part)
    return modules
