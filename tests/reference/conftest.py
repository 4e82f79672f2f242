import os
import shutil
from ctypes import c_longlong

import pytest
import torch
from bitsandbytes.cextension import lib as bitsandbytes_library
from harness import BUILD, SAMPLE
from hub import USUAL_FILES, download_model
from llama_harness import LLAMA_CPP, require_llama_cpp
from llama_output import run_with_whole_output

# MKL's first vector call can be imprecise if two threads make it together.
torch.ones(1).exp()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def calibration_cache(monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("WEIGHTSCOPE_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True, scope="session")
def state_of_shared_fixtures(tmp_path_factory):
    """They are set up before any test's own state folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def state_folder(monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder / "weightscope"


@pytest.fixture(autouse=True)
def same_precision_on_every_processor(monkeypatch):
    """test_precision.py has the others."""
    monkeypatch.setenv("WEIGHTSCOPE_DTYPE", "f32")


@pytest.fixture(autouse=True)
def plain_bitsandbytes_layout(monkeypatch):
    """bitsandbytes' AVX-512 kernels fail on the odd shapes of tiny models, its own weights included."""
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: False)
    # They take each row to start a block, so they get the whole weight as one row.
    for name in (
        f"cdequantize_blockwise_cpu_{kind}_{to}" for kind in ("nf4", "fp4") for to in ("fp32", "bf16", "fp16")
    ):
        kernel = getattr(bitsandbytes_library, name)

        def as_one_row(*arguments, kernel=kernel):
            kernel(*arguments[:-2], c_longlong(1), c_longlong(arguments[-2].value * arguments[-1].value))

        monkeypatch.setattr(bitsandbytes_library, name, as_one_row, raising=False)


@pytest.fixture(scope="session")
def download():
    def folder_of(name, patterns=USUAL_FILES):
        try:
            return download_model(name, patterns)
        except OSError as error:
            # Some mirrors of the hub lack SmolLM2.
            if os.environ.get("CI") and "SmolLM2" not in name:
                raise
            pytest.skip(f"{name} could not be downloaded: {error}")

    return folder_of


@pytest.fixture(scope="session", params=["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def real_model(request, download):
    return download(request.param)


@pytest.fixture(scope="session")
def llama():
    require_llama_cpp()

    def call(program, *args):
        command = [LLAMA_CPP / f"bin/llama-{program}", *map(str, args)]
        return run_with_whole_output(BUILD, command, timeout=600)

    return call


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "in")
