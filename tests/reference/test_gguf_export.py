"""The types, keys and bytes of GGUF exports, judged by llama-quantize and the gguf package."""

import math
import re

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from gguf_harness import plain_tensors, random_blocks, write, write_importance
from harness import SAMPLE, apply, edit_safetensors, report, run
from llama_harness import (
    ALIASES,
    CALIBRATED,
    EXACT,
    SEARCHED,
    STORY,
    keys_of,
    scored_by_llama,
    stored,
    types_of,
)

# The type of each tensor


def write_outline(
    path, architecture="llama", layers=18, key_heads=8, experts=0, tied=False, columns=256, names=None, sizes=None
):
    """The names and keys of a model, with two rows in each matrix: llama-quantize checks no shapes.

    `names` lists the tensors outside the layers, and then those of each layer in turn. `sizes` are further keys.
    """
    random = np.random.default_rng(0)
    shapes = {"token_embd": (2,), "position_embd": (2,), "output_norm": ()} | ({} if tied else {"output": (2,)})
    layer = {"attn_output": (2,), "attn_q_norm": (2,), "attn_norm": (), "one_row": (1,)}
    layer |= dict.fromkeys(["attn_qkv"] if architecture == "falcon" else ["attn_q", "attn_k", "attn_v"], (2,))
    layer |= {"ffn_gate_inp": (2,), "ffn_down_exps": (2, 2), "ffn_down_shexp": (2,)} if experts else {"ffn_down": (2,)}
    layer = {"attn_v": (2,)} if layers == 80 else layer | {"ffn_up": (2,), "ffn_gate": (2,), "ssm_conv1d": (2,)}
    shapes |= {f"blk.{number}.{name}": shape for number in range(layers) for name, shape in layer.items()}
    if names:
        outside, *kinds = (each.split() for each in names)
        own = outside + [f"blk.{number}.{name}" for number in range(layers) for name in kinds[number % len(kinds)]]
        shapes = {name: (3, 2) if name.endswith(("_exps", "k_b", "v_b")) else (2,) for name in own}
    tensors = {
        f"{name}.weight": random.standard_normal((*shape, columns), np.float32) for name, shape in shapes.items()
    }

    def keys(writer):
        writer.add_block_count(layers)
        writer.add_context_length(64)
        writer.add_embedding_length(256)
        writer.add_feed_forward_length(256)
        writer.add_head_count(8)
        writer.add_head_count_kv(key_heads)
        writer.add_layer_norm_eps(1e-5)
        writer.add_layer_norm_rms_eps(1e-5)
        if experts:
            writer.add_expert_count(experts)
            writer.add_expert_used_count(2)
        for key, size in (sizes or {}).items():
            writer.add_uint32(f"{architecture}.{key}", size)

    return write(path, tensors, keys, architecture)


OUTLINES = {
    "plain": {},
    "grouped and tied": {"key_heads": 2, "tied": True, "layers": 9},
    "falling back": {"columns": 96, "key_heads": 1, "layers": 8},
    "eight experts": {"experts": 8, "layers": 8},
    "four experts": {"experts": 4, "layers": 9},
    "falcon": {"architecture": "falcon", "key_heads": 1},
    "70B": {"layers": 80, "key_heads": 4},
}


@pytest.mark.parametrize("outline", OUTLINES)
def test_each_tensor_gets_llama_quantizes_type(outline, llama, tmp_path):
    source = write_outline(tmp_path / "in.gguf", **OUTLINES[outline])
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    for kind in EXACT + SEARCHED + (ALIASES if outline == "plain" else []):
        llama("quantize", source, theirs, kind, 1)
        run("quantize", source, "-o", ours, "--type", kind, "--force")
        actual, expected = gguf.GGUFReader(ours), gguf.GGUFReader(theirs)
        by_name = {tensor.name: tensor for tensor in actual.tensors}
        assert len(by_name) == len(expected.tensors)
        for tensor in expected.tensors:
            assert by_name[tensor.name].tensor_type == tensor.tensor_type, (kind, tensor.name)
            if tensor.tensor_type.name.lower() in [*EXACT, "f32"]:
                assert by_name[tensor.name].data.tobytes() == tensor.data.tobytes(), (kind, tensor.name)
        for key in ("general.file_type", "general.quantization_version"):
            assert actual.fields[key].contents() == expected.fields[key].contents()


ATTENTION = "attn_q attn_k attn_v attn_output "
DENSE = "ffn_gate ffn_up ffn_down "
ROUTED = "ffn_gate_inp ffn_gate_exps ffn_up_exps ffn_down_exps "
SHARED = "ffn_gate_shexp ffn_up_shexp ffn_down_shexp "
LATENT = "attn_q_a attn_q_b attn_kv_a_mqa attn_k_b attn_v_b attn_output "
RECURRENT = "ssm_conv1d ssm_norm ssm_out "
SSM = {f"ssm.{key}": 4 for key in ("conv_kernel", "inner_size", "state_size", "time_step_rank", "group_count")}
EXPERT_SIZES = {"expert_feed_forward_length": 256, "expert_shared_count": 1}
WINDOW = {"attention.sliding_window": 16}
ARCHITECTURES = {
    "deepseek2": {
        "experts": 16,
        "key_heads": 1,
        "names": ["token_embd output", LATENT + DENSE, *[LATENT + ROUTED + SHARED] * 17],
        "sizes": EXPERT_SIZES | {"attention.q_lora_rank": 8, "attention.kv_lora_rank": 8, "vocab_size": 2},
    },
    "gpt-oss": {
        "experts": 32,
        "columns": 288,
        "key_heads": 1,
        "names": ["token_embd output", ATTENTION + ROUTED],
        "sizes": EXPERT_SIZES | WINDOW,
    },
    "granitehybrid": {
        "experts": 8,
        "key_heads": [0, 0, 2] * 6,
        "names": ["token_embd", *["ssm_in " + RECURRENT + ROUTED + SHARED] * 2, ATTENTION + ROUTED + SHARED],
        "sizes": SSM,
    },
    "qwen3next": {
        "experts": 6,
        "key_heads": 2,
        "names": [
            "token_embd output",
            *["attn_qkv attn_gate ssm_ba ffn_gate_inp ffn_gate_up_exps ffn_down_exps " + RECURRENT + SHARED] * 3,
            ATTENTION + ROUTED + SHARED,
        ],
        "sizes": SSM,
    },
    "lfm2": {
        "key_heads": [0, 2] * 9,
        "names": ["token_embd", "shortconv.conv shortconv.in_proj shortconv.out_proj " + DENSE, ATTENTION + DENSE],
        "sizes": {"shortconv.l_cache": 3},
    },
    "gemma3n": {
        "key_heads": 2,
        "names": [
            "token_embd per_layer_token_embd per_layer_model_proj altup_proj",
            ATTENTION + DENSE + "inp_gate proj altup_router laurel_l",
        ],
        "sizes": WINDOW,
    },
    "bert": {"names": ["token_embd token_types position_embd cls cls.output", ATTENTION + "ffn_up ffn_down"]},
}


@pytest.mark.parametrize("outline", [*OUTLINES, *ARCHITECTURES])
def test_each_mix_with_an_importance_matrix(outline, llama, tmp_path):
    settings = OUTLINES[outline] if outline in OUTLINES else ARCHITECTURES[outline] | {"architecture": outline}
    source, ours = write_outline(tmp_path / "in.gguf", **settings), tmp_path / "ours.gguf"
    shapes = {tensor.name: tensor.data.shape for tensor in gguf.GGUFReader(source).tensors}
    means = {name: np.ones((*shape[:-2], shape[-1]), np.float32) for name, shape in shapes.items()}
    matrix = write_importance(tmp_path / "matrix.gguf", means)
    kinds = [*EXACT[2:], *SEARCHED, "iq3_s", "iq3_m", *CALIBRATED]
    if outline in ARCHITECTURES:
        kinds = ["q4_0", "q3_k_m", "q5_k_m", "iq3_xs", "iq2_m"]
    for kind, options in [*((kind, ["--imatrix", matrix]) for kind in kinds), ("q4_k_m", []), ("iq3_m", [])]:
        done = llama("quantize", "--dry-run", *options, source, kind)
        listed = re.findall(r"\] (\S+) +- \[.*?type = +\w+, size = .*?(?:\((\w+)\))?$", done.stderr, re.MULTILINE)
        run("quantize", source, "-o", ours, "--type", kind, "--force", *options)
        written = {tensor["name"]: tensor["dtype"] for tensor in report("inspect", ours)["tensors"]}
        assert written == {name: chosen.lower() or "float32" for name, chosen in listed}, kind


def test_the_codebook_mixes_have_llama_quantizes_numbers(tmp_path):
    source = write_outline(tmp_path / "in.gguf", layers=1)
    matrix = write_importance(tmp_path / "matrix.gguf", {name: np.ones(256, np.float32) for name in types_of(source)})
    for kind in ["iq3_s", "iq3_m", *CALIBRATED]:
        run("quantize", source, "-o", tmp_path / "ours.gguf", "--type", kind, "--imatrix", matrix, "--force")
        assert keys_of(tmp_path / "ours.gguf")["general.file_type"][1] == gguf.LlamaFileType[f"MOSTLY_{kind.upper()}"]


def test_rows_that_fit_no_block_become_f16(tmp_path):
    """llama-quantize gives up on these."""
    source = write_outline(tmp_path / "in.gguf", layers=1, columns=40)
    done = run("quantize", source, "-o", tmp_path / "ours.gguf", "--type", "q4_0")
    assert "9 tensors fall back: 8 from q4_0 to f16, 1 from q6_k to f16" in done.stderr
    assert set(types_of(tmp_path / "ours.gguf").values()) == {"f16", "f32"}


def test_choosing_tensors_by_either_name(folder, tmp_path):
    output = tmp_path / "out.gguf"
    options = ["--skip", "model.layers.0", "--skip", "blk.1.attn_q", "--skip", "nothing"]
    options += ["--tensor-type", "*.down_proj=q5_1", "--tensor-type", "blk.3.ffn_*=F32", "--tensor-type", "*norm*=q8_0"]
    done = run("quantize", folder, "-o", output, "--type", "q4_0", *options)
    assert "'nothing' matches no tensor" in done.stderr
    assert "'*norm*' matches no tensor" in done.stderr
    types = types_of(output)
    assert [types[f"blk.{layer}.ffn_down.weight"] for layer in range(4)] == ["bf16", "q5_1", "q5_1", "f32"]
    assert [types[f"blk.{layer}.attn_q.weight"] for layer in range(4)] == ["bf16", "bf16", "q4_0", "q4_0"]

    steps = [{"step": "drop_layers", "layers": "1"}, {"step": "quantize", "type": "q8_0", "only": ["*.up_proj"]}]
    apply(folder, output, steps, "--force")
    quantized = [name for name, kind in types_of(output).items() if kind == "q8_0"]
    assert quantized == [f"blk.{layer}.ffn_up.weight" for layer in range(3)]
    for option, glob, cause in [("--skip", "*", "no matrix is left"), ("--only", "*norm*", "matches no tensor")]:
        assert cause in run("quantize", folder, "--dry-run", "--type", "q4_0", option, glob, status=1).stderr


@pytest.mark.parametrize(
    ("kind", "name", "value", "cause"),
    [
        ("q4_0", "mlp.up_proj", math.nan, "'blk.2.ffn_up.weight' holds NaN"),
        ("q4_0", "input_layernorm", math.inf, "'blk.2.attn_norm.weight' holds NaN"),
        ("bf16", "mlp.up_proj", math.nan, "'blk.2.ffn_up.weight' holds NaN"),
        ("f16", "self_attn.q_proj", -math.inf, "'blk.2.attn_q.weight' holds NaN"),
        ("f16", "mlp.up_proj", 1e5, "'blk.2.ffn_up.weight' holds values too large for f16"),
    ],
)
def test_what_is_not_finite_stops_the_export(kind, name, value, cause, folder, tmp_path):
    name = f"model.layers.2.{name}.weight"
    edit_safetensors(folder / "model.safetensors", lambda tensors: tensors[name].view(-1)[-1:].fill_(value))
    command = ["quantize", folder, "-o", tmp_path / "out.gguf", "--type", kind]
    assert cause in run(*command, status=1).stderr
    assert not (tmp_path / "out.gguf").exists()
    run(*command, "--skip", name)


# From a GGUF


def all_kinds_of_keys(writer):
    for kind in ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"]:
        getattr(writer, f"add_{kind}")(kind, 100)
    writer.add_bool("bool", True)
    writer.add_array("texts", [f"é{number}" for number in range(20000)])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_array("floats", [0.1] * 20)
    writer.add_custom_alignment(256)


def test_a_copy_is_the_same_file(tmp_path):
    tensors = {name: random_blocks(name) for name in ["Q6_K", "Q4_0", "TQ2_0", "MXFP4"]} | plain_tensors()
    source = write(tmp_path / "in.gguf", tensors, all_kinds_of_keys, "unheard-of")
    assert not run("convert", source, "-o", tmp_path / "out.gguf").stderr
    assert (tmp_path / "out.gguf").read_bytes() == source.read_bytes()
    assert report("convert", source, "--dry-run")["bytes"] == source.stat().st_size


def test_blocks_that_are_only_read_are_copied(tmp_path):
    tensors = {"a.weight": random_blocks("Q1_0"), "b.weight": np.ones((4, 256), np.float32)}
    source, output = write(tmp_path / "in.gguf", tensors), tmp_path / "out.gguf"
    run("quantize", source, "-o", output, "--type", "q4_0", "--skip", "a")
    assert types_of(output) == {"a.weight": "q1_0", "b.weight": "q4_0"}
    assert stored(output)["a.weight"] == stored(source)["a.weight"]


def test_a_big_endian_file_becomes_little_endian(tmp_path):
    little = write(tmp_path / "little.gguf", plain_tensors(), all_kinds_of_keys)
    big = write(tmp_path / "big.gguf", plain_tensors(), all_kinds_of_keys, endianess=gguf.GGUFEndian.BIG)
    run("convert", big, "-o", tmp_path / "out.gguf")
    assert (tmp_path / "out.gguf").read_bytes() == little.read_bytes()
    blocks = write(tmp_path / "blocks.gguf", {"a.weight": random_blocks("Q4_0")}, endianess=gguf.GGUFEndian.BIG)
    assert "big-endian" in run("convert", blocks, "-o", tmp_path / "b.gguf", status=1).stderr


def test_a_split_set_becomes_one_file(tmp_path):
    whole = write(tmp_path / "whole.gguf", plain_tensors())
    (tmp_path / "set").mkdir()
    write(tmp_path / "set/m.gguf", plain_tensors(), split_max_tensors=3)
    run("convert", tmp_path / "set", "-o", tmp_path / "out.gguf")
    assert (tmp_path / "out.gguf").read_bytes() == whole.read_bytes()


def test_only_edited_tensors_are_decoded(tmp_path):
    source, output = tmp_path / "in.gguf", tmp_path / "out.gguf"
    run("quantize", SAMPLE, "-o", source, "--type", "q8_0")
    before = stored(source)
    name = "blk.1.ffn_up.weight"
    done = run("prune", source, "-o", output, "--method", "l1", "--amount", "0.5", "--only", name)
    assert "1 quantized weight of the source will be decoded" in done.stderr
    after = stored(output)
    kind, data = after.pop(name)
    assert kind == Type.F32
    assert np.mean(np.frombuffer(data, np.float32) == 0) == 0.5
    assert after == {key: value for key, value in before.items() if key != name}
    assert keys_of(output) == keys_of(source)

    assert "adds to the error" in run("quantize", source, "-o", output, "--type", "q4_0", "--force").stderr
    assert stored(output)["token_embd.weight"] == before["token_embd.weight"]
    run("convert", source, "-o", output, "--dtype", "f16", "--force")
    assert {kind for name, kind in types_of(output).items() if "norm" in name} == {"f32"}
    assert keys_of(output)["general.file_type"][1] == gguf.LlamaFileType.MOSTLY_F16
    assert "no longer fit" in run("pad", source, "-o", output, "--vocab", "--to", 512, "--force", status=1).stderr
    assert "may not load" in run("convert", source, "-o", output, "--drop", "blk.0.*", "--force").stderr


def test_metadata_steps_edit_the_keys(folder, tmp_path):
    output = tmp_path / "out.gguf"
    values = {"llama.context_length": "99", "llama.rope.freq_base": "5", "general.name": "A name", "x.text": '"1"'}
    steps = [{"step": "metadata", "key": key, "value": value} for key, value in values.items()]
    steps += [{"step": "metadata", "key": "general.type", "remove": True}]
    steps += [{"step": "metadata", "file": "config.json", "key": "rms_norm_eps", "value": "0.5"}]
    assert "A GGUF has no config.json" in apply(folder, output, steps).stderr
    keys = {key: (types[0].name, value) for key, (types, value) in keys_of(output).items()}
    assert [keys[key] for key in values] == [("UINT32", 99), ("FLOAT32", 5), ("STRING", "A name"), ("STRING", "1")]
    assert keys["llama.attention.layer_norm_rms_epsilon"][1] == 0.5
    assert "general.type" not in keys
    for key, cause in [("llama.block_count", "of type uint32"), ("tokenizer.ggml.tokens", "is a list")]:
        steps = [{"step": "metadata", "key": key, "value": "-1"}]
        assert cause in apply(output, tmp_path / "again.gguf", steps, status=1).stderr


def test_new_keys_get_the_types_that_llama_cpp_expects(llama, tmp_path):
    output = tmp_path / "out.gguf"
    run("convert", SAMPLE, "-o", output, "--set", "llama.rope.scaling.factor=2", "--set", "general.name=2024")
    assert scored_by_llama(llama, output, STORY, 64, tmp_path) > 1
    run("convert", SAMPLE, "-o", output, "--set", "general.alignment=4", "--force", status=2)
