import os
import shutil
import subprocess

import pytest
import torch
from harness import SAMPLE
from huggingface_hub import snapshot_download
from llama_harness import PROGRAMS


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def plain_bitsandbytes_layout(monkeypatch):
    """On CPUs with AVX512-BF16, bitsandbytes repacks 4-bit weights and then fails on odd shapes."""
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: False)


@pytest.fixture(scope="session")
def download():
    def folder_of(name):
        try:
            return snapshot_download(
                name, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns=["*/*"]
            )
        except OSError as error:
            if os.environ.get("CI") and "SmolLM2" not in name:
                raise
            pytest.skip(f"{name} could not be downloaded: {error}")

    return folder_of


@pytest.fixture(scope="session", params=["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def real_model(request, download):
    return download(request.param)


@pytest.fixture(scope="session")
def llama():
    if not (PROGRAMS / "llama-quantize").exists() and not os.environ.get("CI"):
        pytest.skip(f"llama.cpp is not in {PROGRAMS}; ./dev test installs it")

    def call(program, *args):
        command = [PROGRAMS / f"llama-{program}", *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, timeout=600)
        assert done.returncode == 0, done.stderr[-3000:]
        return done

    return call


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "in")
