"""Each ggml encoder against the one in llama.cpp's library, which also decodes both."""

from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as Type
from gguf_harness import write
from harness import run
from llama_harness import GgmlLibrary
from safetensors import safe_open

SAME_BYTES = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1"]
SAME_VALUES = ["q2_K", "q3_K", "q4_K", "q5_K", "q6_K"]
NO_WORSE = ["iq4_nl", "iq4_xs"]
KINDS = SAME_BYTES + SAME_VALUES + NO_WORSE
COLUMNS = 256


@pytest.fixture(scope="module")
def ggml():
    return GgmlLibrary()


def as_bfloat16(values):
    return torch.from_numpy(values).bfloat16().float().numpy()


def awkward_tensors():
    random = np.random.default_rng(0)
    shape = (128, COLUMNS)
    normal = random.normal(0, 0.02, shape)

    def for_each_group(values):
        return values[:, ::32].repeat(32, axis=1)

    tensors = {
        "normal": normal,
        "heavy tails": 0.02 * random.standard_t(2, shape),
        "outliers": np.where(random.random(shape) < 0.01, 1e5 * normal, normal),
        "half pruned": normal * (abs(normal) > 0.0135),
        "mostly pruned": normal * (random.random(shape) < 0.08),
        "zeros of both signs": 0 * normal,
        "positive or zero": np.where(normal > 0, normal, 0 * normal[::-1]),
        "far below zero": normal - 1,
        "far above zero": normal + 1,
        "constant groups": for_each_group(normal),
        "nearly constant groups": for_each_group(normal[::-1]) + 1e-6 * normal,
        "few values": np.round(normal * 100) / 128,
        "subnormal scales": 1e-3 * normal,
        "denormals": 1e-36 * normal,
        "every size": normal * 10.0 ** for_each_group(random.integers(-42, 4, shape)),
    }
    tensors = {name: values.astype(np.float32) for name, values in tensors.items()}
    # With only 8 bits of mantissa, values often fall exactly between two levels.
    return tensors | {f"{name}, bfloat16": as_bfloat16(values) for name, values in tensors.items()}


def assert_matches(ggml, kind, tensors, scratch):
    def keys(writer):
        writer.add_block_count(len(tensors))

    names = {f"blk.{number}.ffn_up.weight": name for number, name in enumerate(tensors)}
    source = write(scratch / "in.gguf", {stored: tensors[name] for stored, name in names.items()}, keys)
    output = scratch / "out.gguf"
    run("quantize", source, "-o", output, "--type", "q8_0", "--tensor-type", f"*={kind.lower()}", "--force")
    written = {names[tensor.name]: tensor for tensor in gguf.GGUFReader(output).tensors}
    for name, values in tensors.items():
        assert written[name].tensor_type == Type[kind.upper()], (kind, name)
        blocks = np.ascontiguousarray(written[name].data), ggml.encode(kind, values)
        ours, theirs = (ggml.decode(kind, each) for each in blocks)
        if kind in SAME_BYTES:
            assert np.array_equal(*blocks), (kind, name)
        elif kind in SAME_VALUES:
            assert np.array_equal(ours, theirs), (kind, name)
        else:
            # By the row, which bounds the error of any tensor made of such rows.
            errors = [np.linalg.norm(each.astype(np.float64) - values, axis=1) for each in (ours, theirs)]
            assert np.all(errors[0] <= 1.002 * errors[1]), (kind, name)


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_values(kind, ggml, tmp_path):
    assert_matches(ggml, kind, awkward_tensors(), tmp_path)


def test_the_start_of_every_matrix_of_a_real_model(real_model, ggml, tmp_path):
    with safe_open(Path(real_model) / "model.safetensors", "pt") as file:
        slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        tensors = {
            name: part[:32].float().numpy().reshape(-1, COLUMNS)
            for name, part in slices.items()
            if len(part.get_shape()) == 2
        }
    assert len(tensors) > 20
    for kind in KINDS:
        assert_matches(ggml, kind, tensors, tmp_path)
