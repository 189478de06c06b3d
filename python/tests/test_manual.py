"""The manual's Python, run as a reader would. It downloads all-MiniLM-L6-v2."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
TIME = re.compile(r"in [0-9.]+ s$", re.MULTILINE)


def save_files(page):
    text = (DOCS / page).read_text()
    for name, code in re.findall(r"`([^`\n]+)`:\n\n```python\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(code)
    return text


def shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {**os.environ, "PATH": path}
    ran = subprocess.run(command, shell=True, env=variables, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_the_guide_prints_what_it_shows():
    blocks = re.findall(r"```console\n\$ (.*?)\n(.*?)```", save_files("tensors.md"), re.DOTALL)
    assert len(blocks) == 2
    for command, shown in blocks:
        printed = shell(command)
        shown = TIME.sub("in ... s", shown).replace("\n...\n", "\n...")
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def test_the_reference_for_llama_cpp_saves_each_layer_of_each_token():
    import safetensors.numpy
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tiny = transformers.LlamaConfig(
        hidden_size=32, intermediate_size=32, num_attention_heads=2, num_hidden_layers=2
    )
    transformers.LlamaForCausalLM(tiny).save_pretrained("hf-model")
    tokenizer.save_pretrained("hf-model")
    save_files("llama-cpp.md")
    ids = tokenizer("Once upon a time").input_ids
    assert shell("python reference.py") == f"{ids}\n"
    layers = safetensors.numpy.load_file("hf.safetensors")
    shapes = {name: layer.shape for name, layer in layers.items()}
    assert shapes == {"l_out-0": (len(ids), 32), "l_out-1": (len(ids), 32)}
