"""Whatever the type and layout, the judge sees the values that the user sees."""

import subprocess
import copy
import sys

import numpy as np
import pytest
import torch
import ulpgate

NUMPY_LAYOUTS = {
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[1:, ::2, 1:4],
    "reversed": lambda x: x[::-1],
    "broadcast": lambda x: np.broadcast_to(x[0, 0], (3, 6)),
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "one value": lambda x: x[1, 2, 3],
}


def assert_same_and_able_to_fail(tested, values):
    ulpgate.assert_agree(values, tested)
    changed = values.copy()
    changed.flat[-1] = changed.flat[-1] == 0
    assert ulpgate.compare(changed, tested).tensors["value"]["differing"] == 1


@pytest.mark.parametrize("layout", NUMPY_LAYOUTS.values(), ids=NUMPY_LAYOUTS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u2", "i8", "?", "c8"])
def test_numpy(dtype, layout):
    array = layout(np.arange(120).reshape(4, 5, 6).astype(dtype))
    assert_same_and_able_to_fail(array, np.array(array, dtype=dtype, order="C"))


@pytest.mark.parametrize("dtype", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"])
def test_every_byte_of_an_fp8_has_pytorchs_value(dtype):
    tensor = torch.arange(256, dtype=torch.uint8).view(getattr(torch, f"float8_{dtype}"))
    ulpgate.assert_agree(tensor.double(), tensor, abs=0, allow_nan=True)


def test_a_byte_of_fp4_is_two_values_of_a_row():
    tensor = torch.tensor([[0x21], [0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert_same_and_able_to_fail(tensor, np.array([[0.5, 1], [6, -6]]))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"])
def test_pytorch(dtype):
    whole = torch.linspace(-9, 9, 120, requires_grad=True).reshape(4, 5, 6)
    whole = whole.to(getattr(torch, dtype))
    for tensor in [whole, whole.permute(2, 0, 1)[1:], whole[2, 3].expand(4, 6)]:
        assert_same_and_able_to_fail(tensor, tensor.detach().float().numpy().copy())


def test_lazy_and_sparse_tensors_are_judged_by_their_values():
    tensor = torch.tensor([[1 + 2j, 0], [0, 3 - 1j]])
    for lazy in [tensor.conj(), tensor.conj().imag]:
        ulpgate.assert_agree(np.array(lazy.tolist()), lazy)
    ulpgate.assert_agree(tensor, tensor.to_sparse())


def test_nested_containers_give_dotted_names():
    side = {"logits": torch.ones(2), "hidden": (np.ones(2), [np.ones(3)]), "ids": [1, 2]}
    result = ulpgate.assert_agree(side, copy.deepcopy(side))
    assert list(result.tensors) == ["logits", "hidden.0", "hidden.1.0", "ids"]
    with pytest.raises(ValueError, match="2 tensors are called a.b"):
        ulpgate.compare({"a.b": 1, "a": {"b": 1}}, {})


@pytest.mark.parametrize("side", [{}, np.ones((0, 3)), None, {"a": 1.0, "b": "text"}])
def test_what_cannot_be_judged_does_not_pass(side):
    with pytest.raises(AssertionError):
        ulpgate.assert_agree(side, copy.deepcopy(side))


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB only on Linux")
def test_nothing_is_copied():
    program = """if True:
        import resource, numpy, torch, ulpgate
        a, b = numpy.ones((8192, 8192), "f4"), torch.ones(8192, 8192, dtype=torch.bfloat16)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        ulpgate.assert_agree({"x": a[:, :8000]}, {"x": b[:, :8000]})
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 64 * 1024


def test_one_dump_on_both_sides_is_refused_in_any_order():
    a, b = np.arange(3.0), np.arange(4.0)
    with pytest.raises(ValueError, match="same memory"):
        ulpgate.compare({"a": a, "b": b}, {"b": b, "a": a})
    assert ulpgate.compare({"a": a, "b": b}, {"b": b.copy(), "a": a})


def test_one_array_under_two_names_is_refused():
    a = np.arange(3.0)
    with pytest.raises(ValueError, match="same memory"):
        ulpgate.compare({"a": a}, {"b": a})
