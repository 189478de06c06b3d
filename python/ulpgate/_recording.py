"""Keeps what each layer of a model gives, under names that two runtimes share."""

import importlib
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Literal

from ._onnx import layers_of

OUTPUT = "output"


class Recording(dict[str, Any]):
    """Each layer's output by its name, in the order of execution."""

    def __init__(self, runtime: Literal["torch", "onnx"]) -> None:
        super().__init__()
        self.runtime = runtime
        self._results: set[str] = set()
        self._calls: Counter[str] = Counter()

    def _add(self, layer: str, tensors: list[Any]) -> None:
        """The model itself is the layer with no name."""
        again = f"#{self._calls[layer]}" if self._calls[layer] else ""
        self._calls[layer] += 1
        for place, tensor in enumerate(tensors):
            is_numbered = len(tensors) > 1 or not layer
            name = (layer or OUTPUT) + (f".{place}" if is_numbered else "") + again
            # A module may be called `output` too.
            while name in self:
                name += "'"
            self[name] = tensor
            if not layer:
                self._results.add(name)


@contextmanager
def record(model: Any) -> Iterator[Recording]:  # noqa: ANN401
    """Records the layers of a PyTorch module or an ONNX Runtime session while the block runs."""
    torch, runtime = sys.modules.get("torch"), sys.modules.get("onnxruntime")
    with ExitStack() as undo:
        if torch is not None and isinstance(model, torch.nn.Module):
            recording = Recording("torch")
            for name, module in model.named_modules():
                undo.enter_context(module.register_forward_hook(partial(_keep, recording, name)))
        elif runtime is not None and isinstance(model, runtime.InferenceSession):
            recording = Recording("onnx")
            _watch(model, recording)
            undo.callback(delattr, model, "run")
        else:
            raise TypeError(f"a {type(model).__name__} is no torch.nn.Module or InferenceSession")
        yield recording
    if not recording:
        raise ValueError("the model did not run inside `record`")


def paired(reference: object, candidate: object) -> tuple[object, object, tuple[str, ...]]:
    """Leaves out the layers that only one of two runtimes has, and names them."""
    if not (isinstance(reference, Recording) and isinstance(candidate, Recording)):
        return reference, candidate, ()
    if reference.runtime == candidate.runtime:
        return reference, candidate, ()
    kept = (reference.keys() & candidate.keys()) | reference._results | candidate._results
    a, b = ({name: side[name] for name in side if name in kept} for side in (reference, candidate))
    return a, b, tuple(name for name in [*reference, *candidate] if name not in kept)


def _keep(recording: Recording, layer: str, _module: object, _inputs: object, out: object) -> None:
    # A later layer may work in place.
    recording._add(layer, [tensor.detach().to("cpu", copy=True) for tensor in _tensors_in(out)])


def _tensors_in(value: object) -> Iterator[Any]:
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(part)


def _watch(session: Any, recording: Recording) -> None:  # noqa: ANN401
    """A session gives only its graph's outputs, so a second one has every layer among those."""
    onnx = importlib.import_module("onnx")
    path = session._model_path
    model = onnx.load(path) if path else onnx.load_from_string(session._model_bytes)
    layers, results = layers_of(model.graph), [it.name for it in model.graph.output]
    wanted = list(dict.fromkeys([*results, *layers.values()]))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted[len(results) :])
    providers = list(session.get_provider_options().items())
    observed, run = type(session)(model.SerializeToString(), providers=providers), session.run

    def run_both(output_names: list[str] | None, input_feed: object, *more: object) -> object:
        own = run(None, input_feed, *more)
        values = dict(zip(wanted, observed.run(wanted, input_feed), strict=True))
        for layer, name in layers.items():
            recording._add(layer, [values[name]])
        recording._add("", [result.copy() for result in own])
        return [own[results.index(name)] for name in output_names or results]

    session.run = run_both
