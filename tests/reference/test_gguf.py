"""GGUF files written and decoded by llama.cpp's gguf package."""

import argparse
import ctypes
import json
import struct

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as Type
from gguf.scripts.gguf_convert_endian import convert_byteorder
from gguf_harness import plain_tensors, random_blocks, write, write_decoder
from harness import (
    assert_reads,
    assert_same,
    counts_of,
    dump,
    load_whole,
    logits_of,
    packed_layers,
    report,
    run,
    small_decoder,
    tensors_of,
)
from llama_harness import LLAMA_CPP, require_llama_cpp
from transformers import AutoModelForCausalLM, GPT2Config

DECODED = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS TQ1_0 TQ2_0 MXFP4 NVFP4"
CODEBOOKS = "IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ1_S IQ1_M"

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def decoded(tensors):
    return {
        name: torch.from_numpy(gguf.dequantize(*tensor) if isinstance(tensor, tuple) else tensor.copy())
        for name, tensor in tensors.items()
    }


@pytest.mark.parametrize("name", DECODED.split() + CODEBOOKS.split())
def test_every_bit_of_a_block_is_decoded(name, tmp_path):
    tensors = {"w.weight": random_blocks(name, 300, 768)}
    path = write(tmp_path / "a", tensors)
    assert_reads(path, decoded(tensors), tmp_path)
    listed = report("inspect", path)["tensors"][0]
    elements, size = gguf.GGML_QUANT_SIZES[Type[name]]
    assert (listed["dtype"], listed["bits"]) == (name.lower(), 8 * size / elements)
    assert_reads(path, {"w.weight": torch.from_numpy(tensors["w.weight"][0])}, tmp_path, "--stored")


def test_the_types_that_only_hold_activations(tmp_path, monkeypatch):
    """The gguf package decodes neither, and gives Q8_1 a size that ggml does not. These follow ggml's structs."""
    monkeypatch.setitem(gguf.GGML_QUANT_SIZES, Type.Q8_1, (32, 36))
    codes = np.arange(-128, 128, dtype=np.int8)
    blocks = {
        Type.Q8_1: struct.pack("<2e", 0.5, 9) + codes[:32].tobytes(),
        Type.Q8_K: struct.pack("<f", 0.5) + codes.tobytes() + bytes(32),
    }
    path = write(tmp_path / "a", {kind.name: (np.frombuffer(data, np.uint8), kind) for kind, data in blocks.items()})
    assert_reads(path, {"Q8_1": torch.arange(-128, -96) / 2, "Q8_K": torch.arange(-128, 128) / 2}, tmp_path)


def test_q1_0_as_libggml_decodes_it(tmp_path):
    require_llama_cpp()
    blocks, kind = random_blocks("Q1_0")
    expected = np.empty((3, 512), np.float32)
    library = ctypes.CDLL(str(LLAMA_CPP / "lib/libggml-base.so"))
    library.dequantize_row_q1_0(blocks.ctypes, expected.ctypes, ctypes.c_int64(expected.size))
    assert_reads(
        write(tmp_path / "a", {"w.weight": (blocks, kind)}), {"w.weight": torch.from_numpy(expected)}, tmp_path
    )


def test_q2_0_follows_ggmls_struct(tmp_path, monkeypatch):
    """Neither the gguf package nor the installed llama.cpp has it yet."""
    monkeypatch.setitem(gguf.GGML_QUANT_SIZES, 42, (64, 18))
    block = np.frombuffer(struct.pack("<e", 0.5) + bytes([0b11_10_01_00] * 16), np.uint8)
    assert_reads(write(tmp_path / "a", {"w": (block, 42)}), {"w": torch.tensor([-0.5, 0, 0.5, 1]).repeat(16)}, tmp_path)


def test_nvfp4_has_the_scale_of_its_tensor_applied_once(tmp_path):
    tensors = {"blk.0.ffn_up.weight": random_blocks("NVFP4"), "blk.0.ffn_up.scale": np.array([0.25], np.float32)}
    path, expected = write(tmp_path / "a", tensors), decoded(tensors)
    expected["blk.0.ffn_up.weight"] /= 4
    assert_reads(path, expected, tmp_path)
    assert counts_of(path)["total"] == 3 * 512
    run("convert", path, "-o", tmp_path / "copy.gguf")
    assert_reads(tmp_path / "copy.gguf", expected, tmp_path)
    run("convert", path, "-o", tmp_path / "cast.gguf", "--dtype", "f32")
    assert_reads(tmp_path / "cast.gguf", {"blk.0.ffn_up.weight": expected["blk.0.ffn_up.weight"]}, tmp_path)


def test_an_unknown_type_affects_only_its_own_tensor(tmp_path):
    tensors = {
        "a.weight": random_blocks("Q4_0"),
        "odd.weight": random_blocks("Q5_1"),
        "z.weight": random_blocks("Q6_K"),
    }
    path = write(tmp_path / "a", tensors)
    info = b"odd.weight" + struct.pack("<I2Q", 2, 512, 3)
    path.write_bytes(path.read_bytes().replace(info + struct.pack("<I", Type.Q5_1), info + struct.pack("<I", 999)))
    assert counts_of(path)["total"] == 3 * 3 * 512
    assert "type 999" in tensors_of(report("inspect", path))["odd.weight"]["undecoded"]
    for name in ("a.weight", "z.weight"):
        assert_same(dump(path, name, tmp_path), decoded(tensors)[name])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
@pytest.mark.parametrize("alignment", [8, 32, 256])
def test_versions_byte_orders_and_alignments(version, order, alignment, tmp_path, monkeypatch):
    monkeypatch.setattr("gguf.gguf_writer.GGUF_VERSION", version)
    path = write(
        tmp_path / "a", plain_tensors(), lambda writer: writer.add_custom_alignment(alignment), endianess=order
    )
    assert_reads(path, decoded(plain_tensors()), tmp_path)
    assert not run("inspect", path).stderr


def test_blocks_that_llama_cpp_made_big_endian(tmp_path, monkeypatch):
    tensors = {name: random_blocks(name) for name in ["Q4_0", "Q8_0", "Q4_K", "Q6_K", "MXFP4", "BF16"]}
    path = write(tmp_path / "a", tensors)
    monkeypatch.setattr("builtins.input", lambda prompt: "YES")
    convert_byteorder(gguf.GGUFReader(path, "r+"), argparse.Namespace(order="big", dry_run=False))
    assert path.read_bytes()[4:8] == b"\0\0\0\3"
    assert_reads(path, decoded(tensors), tmp_path)


def test_a_split_set_opens_from_any_part(tmp_path):
    folder = tmp_path / "set"
    folder.mkdir()
    write(folder / "m.gguf", plain_tensors(), lambda writer: writer.add_name("whole"), split_max_tensors=3)
    parts = sorted(folder.iterdir())
    assert len(parts) == 3
    for path in [*parts, folder]:
        assert_reads(path, decoded(plain_tensors()), tmp_path)
        assert report("inspect", path, "--metadata")["metadata"]["general.name"] == "whole"
    parts[1].rename(tmp_path / "renamed.gguf")
    assert parts[1].name in run("inspect", parts[0], status=1).stderr
    assert "one of 3 parts" in run("inspect", tmp_path / "renamed.gguf", status=1).stderr


@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
def test_all_metadata(order, tmp_path):
    numbers = {"uint8": 255, "int8": -128, "uint16": 65535, "int16": -3, "uint32": 2**32 - 1, "int32": -5}
    numbers |= {"uint64": 2**64 - 1, "int64": -(2**63), "float32": 0.1, "float64": 1e-300, "bool": True}
    others = {"string": "<b>é</b>\n", "array": [f"token{n}" for n in range(20000)]}

    def keys(writer):
        for kind, value in (numbers | others).items():
            getattr(writer, f"add_{kind}")(kind, value)
        writer.add_array("nested", [[1, 2], [3]])

    path = write(tmp_path / "a", {}, keys, endianess=order)
    expected = numbers | others | {"nested": [[1, 2], [3]], "general.architecture": "llama"}
    assert report("inspect", path, "--metadata")["metadata"] == expected
    assert "of 20,000 items" in run("inspect", path, "--metadata").stdout


@pytest.mark.parametrize(
    "make",
    [
        lambda: small_decoder(rope_theta=500.0, rms_norm_eps=1e-3),
        lambda: small_decoder(tie_word_embeddings=True, attention_bias=True, mlp_bias=True, head_dim=16),
        lambda: small_decoder("qwen2"),
        lambda: small_decoder("qwen3", head_dim=64),
        lambda: AutoModelForCausalLM.from_config(GPT2Config(n_embd=32, n_layer=2, n_head=2, vocab_size=96)).eval(),
    ],
)
def test_a_folder_from_gguf_has_the_logits_of_the_original(make, tmp_path):
    model = make()
    run("convert", write_decoder(tmp_path / "a.gguf", model), "-o", tmp_path / "folder")
    assert_same(logits_of(load_whole(tmp_path / "folder")), logits_of(model))


@pytest.mark.parametrize("kind", ["llama3", "linear", "yarn"])
def test_rope_scaling_carries_over(kind, tmp_path):
    scaling = {"rope_type": kind, "factor": 8.0}
    scaling |= {} if kind == "linear" else {"original_max_position_embeddings": 8192 if kind == "llama3" else 2048}
    scaling |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0} if kind == "llama3" else {}
    model = small_decoder(rope_scaling=scaling)
    divisors = (small_decoder().model.rotary_emb.inv_freq / model.model.rotary_emb.inv_freq).numpy()

    def keys(writer):
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(8)
        writer.add_rope_scaling_orig_ctx_len(2048)

    options = {"more": {"rope_freqs.weight": divisors}} if kind == "llama3" else {"keys": keys}
    run("convert", write_decoder(tmp_path / "a.gguf", model, **options), "-o", tmp_path / "folder")
    assert_same(logits_of(load_whole(tmp_path / "folder")), logits_of(model))


def test_a_quantized_gguf_converts_as_transformers_reads_it(tmp_path):
    path = write_decoder(tmp_path / "a.gguf", small_decoder(), Type.Q4_0)
    theirs = AutoModelForCausalLM.from_pretrained(tmp_path, gguf_file="a.gguf", dtype=torch.float32)
    assert "cannot hold q4_0" in run("convert", path, "-o", tmp_path / "folder").stderr
    assert_same(load_whole(tmp_path / "folder").state_dict(), theirs.state_dict())

    run("quantize", path, "-o", tmp_path / "nf4", "--type", "nf4", "--skip", "blk.0.*")
    assert {name.split(".")[2] for name in packed_layers(load_whole(tmp_path / "nf4"))} == {"1"}
    run("convert", path, "-o", tmp_path / "half", "--dtype", "bf16")
    assert json.loads((tmp_path / "half/config.json").read_text())["torch_dtype"] == "bfloat16"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keys": lambda writer: writer.add_sliding_window(8)}, "llama.attention.sliding_window"),
        ({"keys": lambda writer: writer.add_expert_count(8)}, "no llama.expert_used_count"),
        ({"keys": lambda writer: writer.add_rope_dimension_count(8)}, "part of each head"),
        ({"keys": lambda writer: writer.add_head_count_kv(4)}, "settings call for"),
        ({"more": {"blk.0.extra.weight": np.ones(4, np.float32)}}, "no place for 'blk.0.extra.weight'"),
        ({"more": {"rope_freqs.weight": np.arange(16, dtype=np.float32)}}, "rope_freqs.weight does not fit"),
    ],
)
def test_what_would_only_look_right_is_refused(options, cause, tmp_path):
    path = write_decoder(tmp_path / "a.gguf", small_decoder(), **options)
    assert cause in run("convert", path, "-o", tmp_path / "folder", status=1).stderr
    assert not (tmp_path / "folder").exists()
    assert "keep GGUF's names" in run("convert", path, "-o", tmp_path / "a.safetensors").stderr


def test_converting_again_keeps_a_tokenizer_that_was_added(tmp_path):
    path = write_decoder(tmp_path / "a.gguf", small_decoder())
    assert "No tensor is edited" in run("convert", path, "-o", tmp_path / "folder").stdout
    (tmp_path / "folder/tokenizer.json").write_text("mine")
    assert "tokenizer.json" in run("convert", path, "-o", tmp_path / "folder", "--force", status=1).stderr
    assert (tmp_path / "folder/tokenizer.json").read_text() == "mine"


def test_another_architecture_is_refused(tmp_path):
    path = write(tmp_path / "a.gguf", plain_tensors(), architecture="bloom")
    assert "'bloom'" in run("convert", path, "-o", tmp_path / "folder", status=1).stderr
