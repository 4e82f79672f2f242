"""What all the runtimes' types have in common."""

import json
import os
import shutil
import struct

import pytest
import torch
from harness import SAMPLE, continuation, edit_safetensors, report, run


@pytest.mark.parametrize("kind", ["nf4", "w8a16", "q8_0"])
def test_nan_outside_the_matrices_stops_the_preview_too(kind, folder):
    edit_safetensors(folder / "model.safetensors", lambda tensors: tensors["model.norm.weight"][3].fill_(torch.nan))
    assert "norm.weight' holds NaN" in run("quantize", folder, "--type", kind, "--dry-run", status=1).stderr
    run("quantize", folder, "--type", kind, "--dry-run", "--skip", "model.norm")


@pytest.mark.parametrize("kind", ["nf4", "w8a16"])
def test_plain_float8_is_widened(kind, folder, tmp_path):
    def narrow(tensors):
        tensors.update({name: each.to(torch.float8_e4m3fn) for name, each in tensors.items() if each.ndim == 2})

    edit_safetensors(folder / "model.safetensors", narrow)
    run("quantize", folder, "-o", tmp_path / "out", "--type", kind)
    assert continuation(tmp_path / "out", "The ferry leaves").startswith(" the island")
    assert report("quantize", folder, "--type", "q8_0", "--dry-run")["bits_per_weight"] < 9


def test_the_line_that_is_given_loads_the_export(tmp_path):
    line = report("quantize", SAMPLE, "-o", tmp_path / 'a "b"', "--type", "nf4")["load"]["transformers"]
    model = eval(line, {"transformers": __import__("transformers")})
    assert model.is_loaded_in_4bit


def test_too_little_disk_space_is_told_before_the_work(tmp_path):
    rows, source = shutil.disk_usage(tmp_path).free // 2**19, tmp_path / "in.safetensors"
    size = rows * 2**22
    header = json.dumps({"fc.weight": {"dtype": "BF16", "shape": [rows, 2**21], "data_offsets": [0, size]}}).encode()
    source.write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate(source, 8 + len(header) + size)
    assert "free" in run("quantize", source, "-o", tmp_path / "out.safetensors", "--type", "nf4", status=1).stderr
    assert list(tmp_path.iterdir()) == [source]
