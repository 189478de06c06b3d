import copy

import onnxruntime
import pytest
import torch
from torch import nn

import ulpgate

INPUT = torch.sin(torch.arange(48.0)).reshape(3, 16)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(16, 16), nn.ReLU(inplace=True), nn.Dropout()) for _ in range(3)
        )
        self.gate = nn.Tanh()
        self.eval()

    def forward(self, x):
        for block in self.blocks:
            x = self.gate(x + block(x))
        return x, x.sum(1)


def faulty(model):
    model = copy.deepcopy(model)
    model.blocks[1][0].weight.data[5] *= 1.01
    return model


def session_of(model):
    torch.onnx.export(model, (INPUT,), "model.onnx", input_names=["x"], dynamo=False)
    return onnxruntime.InferenceSession("model.onnx")


def recordings(model, session):
    with ulpgate.record(model) as expected, ulpgate.record(session) as found:
        model(INPUT)
        session.run(None, {"x": INPUT.numpy()})
    return expected, found


def test_layers_are_kept_in_the_order_of_execution_and_before_any_change_in_place():
    model = Model()
    with ulpgate.record(model) as layers:
        model(INPUT)
    assert list(layers)[:5] == ["blocks.0.0", "blocks.0.1", "blocks.0.2", "blocks.0", "gate"]
    assert list(layers)[-3:] == ["gate#2", "output.0", "output.1"]
    assert layers["blocks.0.0"].min() < 0
    model(INPUT)
    assert len(layers) == 17


def test_a_sound_export_passes_and_a_fault_in_one_is_named_at_its_layer():
    model = Model()
    result = ulpgate.assert_agree(*recordings(model, session_of(model)), nmse=1e-10)
    assert {"blocks.2.0", "blocks.2", "output.1"} <= result.tensors.keys()
    assert "blocks.0.2" in result.unpaired
    with pytest.raises(AssertionError, match=r"first divergence: blocks\.1\.0,"):
        ulpgate.assert_agree(*recordings(model, session_of(faulty(model))), nmse=1e-10)


def test_a_result_or_within_one_runtime_any_layer_must_have_its_counterpart():
    model = Model()
    expected, found = recordings(model, session_of(model))
    del found["output.1"]
    assert "output.1" in ulpgate.compare(expected, found, nmse=1e-10).explanation
    fewer = copy.deepcopy(expected)
    assert ulpgate.compare(expected, fewer)
    del fewer["gate"]
    assert not ulpgate.compare(expected, fewer)


def test_a_block_in_which_nothing_ran_is_refused():
    with pytest.raises(ValueError, match="did not run"), ulpgate.record(Model()):
        pass
