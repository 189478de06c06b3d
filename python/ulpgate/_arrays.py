"""Says where the values of arrays lie, so that the judge can read them in place."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

# What the command calls the one array of an npy file.
NAMELESS = "value"


@dataclass(frozen=True)
class View:
    name: str
    dtype: str
    shape: tuple[int, ...]
    # In elements.
    strides: tuple[int, ...]
    address: int
    owner: object


def views(data: object) -> list[View]:
    found = list(_walk(None, data))
    for name, count in Counter(view.name for view in found).items():
        if count > 1:
            raise ValueError(f"{count} tensors are called {name}")
    return found


def _walk(name: str | None, data: object) -> Iterator[View]:
    if isinstance(data, list | tuple) and any(map(_holds_arrays, data)):
        data = dict(enumerate(data))
    if isinstance(data, Mapping):
        for key, value in data.items():
            yield from _walk(str(key) if name is None else f"{name}.{key}", value)
    else:
        yield _view(NAMELESS if name is None else name, data)


def _holds_arrays(data: object) -> bool:
    if isinstance(data, list | tuple):
        return any(map(_holds_arrays, data))
    return isinstance(data, Mapping) or getattr(data, "ndim", 0) > 0


def _view(name: str, data: object) -> View:
    # Whoever has a tensor has imported PyTorch, and nobody else should have to.
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(data, torch.Tensor):
        tensor = data.detach().cpu().to_dense().resolve_conj().resolve_neg()
        if tensor.numel() > 0 and tensor.data_ptr() == 0:
            raise ValueError(f"{name} is a {type(data).__name__} that holds no values of its own")
        dtype = str(tensor.dtype).removeprefix("torch.")
        return View(name, dtype, tuple(tensor.shape), tensor.stride(), tensor.data_ptr(), tensor)
    array = np.asarray(data)
    size = array.itemsize or 1
    if array.dtype.byteorder == ">" or any(step < 0 or step % size for step in array.strides):
        array = array.astype(array.dtype.newbyteorder("<"), order="C")
    strides = tuple(step // size for step in array.strides)
    return View(name, array.dtype.name, array.shape, strides, array.ctypes.data, array)
