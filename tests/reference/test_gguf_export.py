"""GGUF exports, judged by llama.cpp's own programs and its gguf package."""

import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as Type
from harness import ROOT, SAMPLE, edit_safetensors, load_whole, report, run, small_decoder, tensors_of
from test_gguf import plain_tensors, random_blocks, write
from test_ranks import meta_tensors, save_ranks
from test_structure import apply
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config
from transformers.utils import sentencepiece_model_pb2_new as sentencepiece

PROGRAMS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weightscope/llama.cpp/bin"
EXACT = ["f16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1"]
SEARCHED = ["q2_k", "q3_k_s", "q3_k_m", "q3_k_l", "q4_k_s", "q4_k_m", "q5_k_s", "q5_k_m", "q6_k", "iq4_nl", "iq4_xs"]
ALIASES = ["q3_k", "q4_k", "q5_k"]
STORY = (ROOT / "tools/sample/text.txt").read_text().strip()
ODD_TEXT = (
    "Hello, World! I'm sure they'LL say 1234567 + 3.14 = x_1...\r\n\r\n\tdef f(a):\n        return a**2  # ok\n"
    "Größe, déjà vu; привет мир. 你好，世界！こんにちは 안녕 مرحبا 🙂🚀👩‍👩‍👧 \u00a0\u2003  two  spaces \n \n\n   end "  # noqa: RUF001
)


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


def stored(path):
    """Each tensor's type and bytes, in the file's order."""
    return {tensor.name: (tensor.tensor_type, tensor.data.tobytes()) for tensor in gguf.GGUFReader(path).tensors}


def types_of(path):
    return {tensor.name: tensor.tensor_type.name.lower() for tensor in gguf.GGUFReader(path).tensors}


def keys_of(path):
    fields = gguf.GGUFReader(path).fields
    return {key: (field.types, field.contents()) for key, field in fields.items() if not key.startswith("GGUF.")}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "in")


# The type of each tensor


def write_outline(path, architecture="llama", layers=18, key_heads=8, experts=0, tied=False, columns=256):
    """The names and keys of a model, with two rows in each matrix: llama-quantize checks no shapes."""
    random = np.random.default_rng(0)
    shapes = {"token_embd": (2,), "position_embd": (2,), "output_norm": ()} | ({} if tied else {"output": (2,)})
    layer = {"attn_output": (2,), "attn_q_norm": (2,), "attn_norm": (), "one_row": (1,)}
    layer |= dict.fromkeys(["attn_qkv"] if architecture == "falcon" else ["attn_q", "attn_k", "attn_v"], (2,))
    layer |= {"ffn_gate_inp": (2,), "ffn_down_exps": (2, 2), "ffn_down_shexp": (2,)} if experts else {"ffn_down": (2,)}
    layer = {"attn_v": (2,)} if layers == 80 else layer | {"ffn_up": (2,), "ssm_conv1d": (2,)}
    shapes |= {f"blk.{number}.{name}": shape for number in range(layers) for name, shape in layer.items()}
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


def test_rows_that_fit_no_block_become_f16(tmp_path):
    """llama-quantize gives up on these."""
    source = write_outline(tmp_path / "in.gguf", layers=1, columns=40)
    done = run("quantize", source, "-o", tmp_path / "ours.gguf", "--type", "q4_0")
    assert "8 tensors fall back: 7 from q4_0 to f16, 1 from q6_k to f16" in done.stderr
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


def test_blocks_that_are_not_decoded_are_copied(tmp_path):
    tensors = {"a.weight": random_blocks("IQ2_XS"), "b.weight": np.ones((4, 256), np.float32)}
    source, output = write(tmp_path / "in.gguf", tensors), tmp_path / "out.gguf"
    assert "can only be skipped" in run("quantize", source, "-o", output, "--type", "q4_0", status=1).stderr
    assert "not decoded" in run("convert", source, "-o", output, "--dtype", "f16", status=1).stderr
    run("quantize", source, "-o", output, "--type", "q4_0", "--skip", "a")
    assert types_of(output) == {"a.weight": "iq2_xs", "b.weight": "q4_0"}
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


# What a model computes


def scored_by_llama(llama, path, text, context, scratch, *options):
    """The perplexity, over the second half of each chunk."""
    (scratch / "text.txt").write_text(text)
    options = ["-f", scratch / "text.txt", "-c", context, "-b", context, "-t", 1, "--no-warmup", *options]
    # It may exit before its logging thread has printed the result.
    for _ in range(5):
        done = llama("perplexity", "-m", path, "--no-escape", *options)
        if found := re.search(r"Final estimate: PPL = (\S+) ", done.stdout + done.stderr):
            return float(found[1])
    pytest.fail(done.stderr[-3000:])


def scored_by_transformers(model, tokenizer, text, context):
    """The same perplexity, and the log-probabilities behind it."""
    ids = torch.tensor(tokenizer(text).input_ids)
    chunks = ids[: len(ids) // context * context].view(-1, context).clone()
    if tokenizer("").input_ids:
        chunks[:, 0] = ids[0]
    with torch.no_grad():
        scores = model.float()(chunks).logits[:, context // 2 : -1].log_softmax(-1)
    return math.exp(-scores.gather(2, chunks[:, context // 2 + 1 :, None]).mean()), scores.flatten(0, 1).numpy()


def saved_scores(path):
    """After a header and the tokens, each position has a scale, a minimum and 16 bits for each token."""
    context, tokens, chunks = np.fromfile(path, np.int32, 3, offset=8)
    row = np.dtype([("scale", "f4"), ("least", "f4"), ("codes", "u2", tokens + tokens % 2)])
    rows = np.fromfile(path, row, offset=20 + 4 * context * chunks)
    return rows["codes"][:, :tokens] * rows["scale"][:, None] + rows["least"][:, None]


def assert_computes_the_same(llama, folder, path, scratch):
    text, context = STORY[:1500], 256
    tokenizer = AutoTokenizer.from_pretrained(SAMPLE)
    expected, scores = scored_by_transformers(load_whole(folder), tokenizer, text, context)
    actual = scored_by_llama(llama, path, text, context, scratch, "--kl-divergence-base", scratch / "scores")
    assert actual == pytest.approx(expected, rel=0.01)
    # A random model's perplexity can be right by chance. llama.cpp saves only the likelier tokens exactly.
    errors = (saved_scores(scratch / "scores") - scores)[scores > -12]
    assert np.sqrt(np.mean(errors**2)) < 0.02


def save_random(folder, kind="llama", **settings):
    if kind == "gpt2":
        model = AutoModelForCausalLM.from_config(GPT2Config(n_embd=64, n_layer=2, n_head=2, vocab_size=512, **settings))
    else:
        model = small_decoder(kind, vocab_size=512, **settings)
    for name, parameter in model.named_parameters():
        parameter.data.normal_(mean=float(parameter.ndim == 1 and name.endswith("weight")), std=0.12)
        parameter.data = parameter.data.half().float()
    model.save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(SAMPLE / name, folder)
    return folder


ORIGINAL = {"original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0} | ORIGINAL
MODELS = {
    "llama": {"rope_theta": 500.0, "rms_norm_eps": 1e-2},
    "llama with biases": {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True, "head_dim": 16},
    "mistral": {"kind": "mistral", "sliding_window": None},
    "qwen2": {"kind": "qwen2", "tie_word_embeddings": True},
    "qwen3": {"kind": "qwen3", "head_dim": 64},
    "gpt2": {"kind": "gpt2", "n_inner": 96},
    "gpt2 with a head": {"kind": "gpt2", "tie_word_embeddings": False},
    "linear": {"rope_scaling": {"rope_type": "linear", "factor": 4.0}},
    "yarn": {"kind": "qwen2", "rope_scaling": {"rope_type": "yarn", "factor": 4.0} | ORIGINAL},
    "yarn with a factor": {"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "attention_factor": 0.8} | ORIGINAL},
    "llama3": {"rope_scaling": LLAMA3},
}


@pytest.mark.parametrize("name", MODELS)
def test_llama_cpp_computes_what_transformers_does(name, llama, tmp_path):
    folder = save_random(tmp_path / "in", **MODELS[name])
    run("quantize", folder, "-o", tmp_path / "out.gguf", "--type", "f16")
    assert_computes_the_same(llama, folder, tmp_path / "out.gguf", tmp_path)


@pytest.mark.parametrize("name", ["llama", "linear", "yarn", "llama3"])
def test_the_older_spelling_of_rope_gives_the_same_file(name, tmp_path):
    folder = save_random(tmp_path / "in", **MODELS[name])
    run("convert", folder, "-o", tmp_path / "new.gguf")
    config = json.loads((folder / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope.pop("rope_theta")
    rope["type"] = rope.pop("rope_type")
    config["rope_scaling"] = None if name == "llama" else rope
    (folder / "config.json").write_text(json.dumps(config))
    run("convert", folder, "-o", tmp_path / "old.gguf")
    assert (tmp_path / "old.gguf").read_bytes() == (tmp_path / "new.gguf").read_bytes()


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_steps_run_before_the_translation(kind, llama, tmp_path):
    folder = save_random(tmp_path / "in", kind)
    steps = [{"step": "drop_layers", "layers": "0"}, {"step": "narrow", "fraction": 0.5}]
    steps += [{"step": "prune", "method": "nm", "pattern": "2:4"}, {"step": "cast", "dtype": "f16"}]
    errors = {}
    for output in ("edited", "out.gguf"):
        document = json.loads(apply(folder, tmp_path / output, steps, "--json").stdout)
        errors[output] = sorted(tensor["rmse"] for tensor in document["tensors"])
    assert errors["out.gguf"] == pytest.approx(errors["edited"])
    assert_computes_the_same(llama, tmp_path / "edited", tmp_path / "out.gguf", tmp_path)


def test_a_packed_source_is_decoded(llama, tmp_path):
    run("quantize", save_random(tmp_path / "in", "gpt2"), "-o", tmp_path / "nf4", "--type", "nf4")
    run("convert", tmp_path / "nf4", "-o", tmp_path / "decoded", "--dtype", "f32")
    assert "adds to the error" in run("quantize", tmp_path / "nf4", "-o", tmp_path / "a.gguf", "--type", "f16").stderr
    assert_computes_the_same(llama, tmp_path / "decoded", tmp_path / "a.gguf", tmp_path)


def test_converting_edits_nothing_and_can_be_undone(folder, tmp_path):
    planned = report("convert", folder, "-o", tmp_path / "out.gguf", "--dry-run")
    assert not any(tensor["edited"] or tensor["rmse"] for tensor in tensors_of(planned).values())
    assert not run("convert", folder, "-o", folder / "out.gguf").stderr
    assert planned["bytes"] == (folder / "out.gguf").stat().st_size
    run("diff", SAMPLE, folder / "out.gguf")


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_quantizing_a_folder_is_quantizing_its_gguf(kind, tmp_path):
    run("convert", save_random(tmp_path / "in", kind), "-o", tmp_path / "in.gguf")
    for source in ("in", "in.gguf"):
        run("quantize", tmp_path / source, "-o", tmp_path / f"{source}-out.gguf", "--type", "q4_k_m")
    assert (tmp_path / "in-out.gguf").read_bytes() == (tmp_path / "in.gguf-out.gguf").read_bytes()


def test_other_names_for_the_same_weights_give_the_same_tensors(tmp_path):
    model = small_decoder()
    model.save_pretrained(tmp_path / "folder")
    save_ranks(tmp_path / "meta", meta_tensors(model), 2)
    gpt2 = load_whole(save_random(tmp_path / "gpt2", "gpt2"))
    gpt2.transformer.save_pretrained(tmp_path / "headless")
    for pair in [("folder", "meta"), ("gpt2", "headless")]:
        for name in pair:
            run("convert", tmp_path / name, "-o", tmp_path / f"{name}.gguf")
        assert stored(tmp_path / f"{pair[0]}.gguf") == stored(tmp_path / f"{pair[1]}.gguf")


def test_a_padded_vocabulary_gets_tokens(folder, llama, tmp_path):
    options = ["--vocab", "--multiple", 64]
    assert "cannot suppress" in run("pad", folder, "-o", tmp_path / "out.gguf", *options).stderr
    run("pad", folder, "-o", tmp_path / "padded", *options)
    assert_computes_the_same(llama, tmp_path / "padded", tmp_path / "out.gguf", tmp_path)


def test_a_sliding_window_limits_the_context(tmp_path):
    folder = save_random(tmp_path / "in", "mistral", sliding_window=300)
    assert "sliding window" in run("convert", folder, "-o", tmp_path / "out.gguf").stderr
    assert keys_of(tmp_path / "out.gguf")["llama.context_length"][1] == 300


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gemma"}, "architecture is 'gemma'"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "auto_map"),
        ({"hidden_act": "gelu"}, 'hidden_act to "gelu"'),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, '"dynamic"'),
        ({"rope_parameters": {"rope_type": "yarn", "factor": 2, "mscale": 2}}, "mscale"),
        ({"rope_parameters": {"rope_type": "yarn", "factor": 2, "beta_fast": 8}}, "beta_fast"),
        ({"model_type": "qwen3", "architectures": [], "rope_scaling": LLAMA3}, "no llama3 RoPE scaling for qwen3"),
        ({"tie_word_embeddings": False}, "it has no lm_head.weight"),
        ({"num_hidden_layers": 3}, "no place for 'model.layers.3."),
        ({"num_key_value_heads": 4}, "its config calls for 128 × 128"),  # noqa: RUF001
    ],
)
def test_a_model_that_would_only_look_right_is_refused(changes, cause, folder, tmp_path):
    edit_json(folder / "config.json", **changes)
    assert cause in run("convert", folder, "-o", tmp_path / "out.gguf", status=1).stderr


# Tokenizers


def ids_by_llama(llama, path, text):
    prompt = path.with_name("prompt.txt")
    prompt.write_bytes(text.encode())
    return json.loads(llama("tokenize", "-m", path, "-f", prompt, "--ids", "--no-escape", "--log-disable").stdout)


def export_with(tokenizer, folder, status=0, **config):
    small_decoder(vocab_size=1280, hidden_size=32, num_hidden_layers=1).save_pretrained(folder)
    if tokenizer:
        tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>"} | config))
    return run("convert", folder, "-o", folder / "out.gguf", "--force", status=status).stderr


def trained(splitter, alphabet=()):
    """Its merges cross every border between words, so that any other splitting gives other ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(vocab_size=900, initial_alphabet=list(alphabet), show_progress=False)
    tokenizer.train_from_iterator([ODD_TEXT.replace("🚀", "")] * 3 + [STORY], trainer)
    return tokenizer


def byte_level(use_regex=False):
    return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)


def split_by(pattern):
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), byte_level()])


def byte_level_tokenizer(splitter, ignores_merges=False, template="$A"):
    tokenizer = trained(byte_level(), pre_tokenizers.ByteLevel.alphabet())
    tokenizer.pre_tokenizer = splitter
    tokenizer.model.ignore_merges = ignores_merges
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.add_tokens([AddedToken("<my é>", normalized=False)])
    special = [(name, tokenizer.token_to_id(name)) for name in ("<s>", "</s>")]
    template = processors.TemplateProcessing(template, special_tokens=special)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
TEKKEN += r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
SPLITTERS = {
    "gpt-2": (byte_level(True), False, "$A"),
    "smollm": (pre_tokenizers.Sequence([pre_tokenizers.Digits(True), byte_level(True)]), False, "$A"),
    "qwen2": (split_by(WORDS % r"\p{N}"), False, "$A"),
    "llama-bpe": (split_by(WORDS % r"\p{N}{1,3}"), True, "<s> $A"),
    "smaug-bpe": (split_by(WORDS % r"\p{N}{1,3}"), False, "<s> $A </s>"),
    "tekken": (split_by(TEKKEN), True, "<s> $A"),
}


@pytest.mark.parametrize("name", SPLITTERS)
def test_byte_level_tokenizers(name, llama, tmp_path):
    tokenizer = byte_level_tokenizer(*SPLITTERS[name])
    tokenizer.normalizer = normalizers.NFC() if name == "qwen2" else None
    assert ("NFC" in export_with(tokenizer, tmp_path)) == (name == "qwen2")
    text = ODD_TEXT + "</s>a <my é> b" + STORY
    assert ids_by_llama(llama, tmp_path / "out.gguf", text) == tokenizer.encode(text).ids
    keys = keys_of(tmp_path / "out.gguf")
    assert keys["tokenizer.ggml.pre"][1] == name
    assert keys["tokenizer.ggml.token_type"][1][-1] == gguf.TokenType.UNUSED


def sentencepiece_tokenizer():
    """As transformers makes one: every two pieces that join to a third are a merge. Ids do not follow the scores."""
    learnt = trained(pre_tokenizers.Metaspace(split=False)).get_vocab()
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *sorted(learnt)]
    ranked = sorted(learnt, key=learnt.get)
    merges = [(piece[:cut], piece[cut:]) for piece in ranked for cut in range(1, len(piece))]
    merges = [pair for pair in merges if set(pair) <= learnt.keys()]
    ids = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", "<turn>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer, {piece: -learnt.get(piece, 0) for piece in pieces}


@pytest.mark.parametrize("scheme", ["normalizer", "first", "never"])
def test_sentencepiece_in_tokenizer_json(scheme, llama, tmp_path):
    tokenizer, _ = sentencepiece_tokenizer()
    if scheme != "normalizer":
        tokenizer.normalizer = None
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    assert ("follows a special token" in export_with(tokenizer, tmp_path)) == (scheme == "first")
    text = ODD_TEXT + ("" if scheme == "first" else "</s>a<turn> b") + STORY
    assert ids_by_llama(llama, tmp_path / "out.gguf", text) == tokenizer.encode(text).ids


def test_sentencepiece_in_tokenizer_model(llama, tmp_path):
    tokenizer, scores = sentencepiece_tokenizer()
    model = sentencepiece.ModelProto()
    for number, (piece, score) in enumerate(scores.items()):
        model.pieces.add(
            piece=piece, score=score, type=2 if number == 0 else 3 if number < 3 else 6 if number < 259 else 1
        )

    def export(**options):
        (tmp_path / "tokenizer.model").write_bytes(model.SerializeToString())
        added = {tokenizer.token_to_id("<turn>"): {"content": "<turn>", "special": True}}
        return export_with(None, tmp_path, added_tokens_decoder=added, **options)

    assert "not a BPE model" in export(status=1)
    model.trainer_spec.model_type = model.trainer_spec.BPE
    assert "normalizes text" in export(status=1)
    model.normalizer_spec.remove_extra_whitespaces = False
    export()
    text = ODD_TEXT + "</s>a<turn> b" + STORY
    assert ids_by_llama(llama, tmp_path / "out.gguf", text) == tokenizer.encode(text).ids


def test_a_tokenizer_that_llama_cpp_would_not_reproduce_is_refused(tmp_path):
    def refusal(tokenizer, **changes):
        for stage, value in changes.items():
            setattr(tokenizer, stage, value)
        return export_with(tokenizer, tmp_path, status=1)

    assert "p{N}{1,2}" in refusal(byte_level_tokenizer(split_by(WORDS % r"\p{N}{1,2}")))
    assert "ignore_merges" in refusal(byte_level_tokenizer(byte_level(True), True))
    assert '"add_prefix_space":true' in refusal(byte_level_tokenizer(pre_tokenizers.ByteLevel()))
    assert "Lowercase" in refusal(byte_level_tokenizer(byte_level(True)), normalizer=normalizers.Lowercase())
    assert "post-processor" in refusal(byte_level_tokenizer(byte_level(True), template="<s> <s> $A"))
    assert "WordPiece" in refusal(Tokenizer(models.WordPiece({"a": 0})))
    assert '"split":true' in refusal(
        sentencepiece_tokenizer()[0], normalizer=None, pre_tokenizer=pre_tokenizers.Metaspace()
    )
    partly = models.BPE({"a": 0, "b": 1, "c": 2, "ab": 3, "bc": 4, "abc": 5}, [("b", "c"), ("a", "b"), ("ab", "c")])
    partly.byte_fallback = True
    assert "join 'a' and 'bc'" in refusal(Tokenizer(partly), normalizer=normalizers.Replace(" ", "▁"))


def test_chat_templates(folder, tmp_path):
    def templates():
        run("convert", folder, "-o", tmp_path / "out.gguf", "--force")
        return {key: value for key, (_, value) in keys_of(tmp_path / "out.gguf").items() if "chat" in key}

    named = [{"name": "default", "template": "{{ é }}\n"}, {"name": "tools", "template": "b"}]
    edit_json(folder / "tokenizer_config.json", chat_template=named)
    key = "tokenizer.chat_template"
    assert templates() == {key: "{{ é }}\n", key + ".tools": "b", key + "s": ["tools"]}
    (folder / "chat_template.jinja").write_text("c")
    assert templates() == {key: "c"}


# Real models


def test_a_real_model_has_its_tokens_and_perplexity(real_model, llama, tmp_path):
    path = tmp_path / "out.gguf"
    assert not run("quantize", real_model, "-o", path, "--type", "f16").stderr
    tokenizer = Tokenizer.from_file(str(Path(real_model) / "tokenizer.json"))
    text = ODD_TEXT + "<|endoftext|>" + STORY + Path(__file__).read_text()[:5000]
    assert ids_by_llama(llama, path, text) == tokenizer.encode(text).ids
    tokenizer = AutoTokenizer.from_pretrained(real_model)
    expected, _ = scored_by_transformers(load_whole(real_model), tokenizer, STORY[:1400], 128)
    assert scored_by_llama(llama, path, STORY[:1400], 128, tmp_path) == pytest.approx(expected, rel=0.01)
    keys = report("inspect", path, "--metadata")["metadata"]
    assert keys.get("tokenizer.chat_template") == tokenizer.chat_template
    assert keys["tokenizer.ggml.eos_token_id"] == tokenizer.eos_token_id


@pytest.fixture(scope="module")
def distilgpt2(download, llama, tmp_path_factory):
    """Its GGUF, its perplexity, and a GGUF of one layer with the start of its embedding."""
    scratch, folder = tmp_path_factory.mktemp("distilgpt2"), download("distilbert/distilgpt2")
    run("convert", folder, "-o", scratch / "whole.gguf")
    perplexity = scored_by_llama(llama, scratch / "whole.gguf", STORY[:700], 64, scratch)
    whole = load_whole(folder)
    whole.resize_token_embeddings(1024)
    whole.transformer.h = whole.transformer.h[2:3]
    whole.config.n_layer = 1
    whole.save_pretrained(scratch / "part")
    run("convert", scratch / "part", "-o", scratch / "part.gguf")
    yield scratch / "whole.gguf", perplexity, scratch / "part.gguf"
    shutil.rmtree(scratch)


@pytest.mark.parametrize("kind", EXACT + SEARCHED)
def test_every_type_of_a_real_model(kind, distilgpt2, llama, tmp_path):
    whole, perplexity, part = distilgpt2
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    run("quantize", whole, "-o", ours, "--type", kind)
    allowed = {"q2": 2.5, "q3": 1.5}.get(kind[:2], 1.2)
    assert 0.9 < scored_by_llama(llama, ours, STORY[:700], 64, tmp_path) / perplexity < allowed

    previewed = tensors_of(report("quantize", part, "-o", ours, "--type", kind, "--force"))
    llama("quantize", part, theirs, kind)
    original, actual, expected = (
        {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors} for path in (part, ours, theirs)
    )
    for name, tensor in expected.items():
        assert actual[name].tensor_type == tensor.tensor_type, name
        errors = [gguf.dequantize(each.data, each.tensor_type) - original[name].data for each in (actual[name], tensor)]
        ours_rmse, their_rmse = (np.sqrt(np.mean(np.square(error), dtype=np.float64)) for error in errors)
        assert ours_rmse <= 1.002 * their_rmse, name
        assert previewed[name]["rmse"] == pytest.approx(ours_rmse, rel=1e-4), name
        if tensor.tensor_type.name.lower() in EXACT:
            assert actual[name].data.tobytes() == tensor.data.tobytes(), name
    ours.unlink()


@pytest.mark.parametrize("is_numbered", [False, True])
def test_tokens_that_only_the_configs_declare(is_numbered, llama, tmp_path):
    folder, output = tmp_path / "in", tmp_path / "out.gguf"
    run("pad", SAMPLE, "-o", folder, "--vocab", "--to", 512, "--mean")
    numbered = {"added_tokens_decoder": {"500": {"content": "<done>", "special": True}}} if is_numbered else {}
    edit_json(folder / "tokenizer_config.json", eos_token="<done>", **numbered)
    edit_json(folder / "generation_config.json", eos_token_id=[500, 1, 7, 8])
    assert "may not stop at" in run("convert", folder, "-o", output).stderr
    assert ids_by_llama(llama, output, "a<done>b") == AutoTokenizer.from_pretrained(folder)("a<done>b").input_ids
    keys = keys_of(output)
    assert [keys[f"tokenizer.ggml.{role}_token_id"][1] for role in ("eos", "eot", "eom")] == [500, 1, 7]
    edit_json(folder / "tokenizer_config.json", added_tokens_decoder={"505": {"content": "<done>"}})
    assert "next free one" in run("convert", folder, "-o", output, "--force", status=1).stderr


def test_new_keys_get_the_types_that_llama_cpp_expects(llama, tmp_path):
    output = tmp_path / "out.gguf"
    run("convert", SAMPLE, "-o", output, "--set", "llama.rope.scaling.factor=2", "--set", "general.name=2024")
    assert scored_by_llama(llama, output, STORY, 64, tmp_path) > 1
    run("convert", SAMPLE, "-o", output, "--set", "general.alignment=4", "--force", status=2)
