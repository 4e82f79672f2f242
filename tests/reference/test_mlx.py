"""MLX's format, judged by mlx-lm on the CPU."""

import json

import mlx.core as mx
import numpy as np
import pytest
import torch
from families import tiny_model
from format_harness import assert_has_parameters, parameters_of, types_in
from harness import SAMPLE, dump, edit_json, load_whole, logits_of, report, run, small_decoder
from mlx.utils import tree_flatten
from mlx_lm import utils
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 32, "rope_theta": 500.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 4096, "rope_theta": 300.0}
LINEAR = {"rope_type": "linear", "factor": 4.0, "rope_theta": 300.0}
FAMILIES = [
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "gemma",
    "gemma2",
    "gemma3_text",
    "phi3",
    "granite",
    "olmo2",
    "smollm3",
]


def as_torch(array):
    return torch.from_numpy(np.array(array.astype(mx.float32)))


def logits_in_mlx(folder):
    return as_torch(utils.load_model(folder)[0](mx.arange(3, 43)[None]))


def saved_by_mlx(tmp_path, group=None, bits=None, **options):
    small_decoder(num_hidden_layers=1).save_pretrained(tmp_path / "plain")
    model, config = utils.quantize_model(*utils.load_model(tmp_path / "plain"), group, bits, **options)
    utils.save_model(tmp_path / "in", model)
    utils.save_config(config, tmp_path / "in/config.json")
    return {name: as_torch(values) for name, values in tree_flatten(utils.dequantize_model(model).parameters())}


@pytest.mark.parametrize(
    "options",
    [{"bits": bits, "group": group} for bits, group in [(2, 32), (3, 64), (4, 64), (5, 128), (6, 32), (8, 64)]]
    + [{"mode": mode} for mode in ("mxfp4", "nvfp4", "mxfp8")]
    + [{"quant_predicate": lambda path, _: {"bits": 8, "group_size": 32} if "down" in path else "v_proj" not in path}],
)
def test_what_mlx_writes_is_decoded(options, tmp_path):
    expected = saved_by_mlx(tmp_path, **options)
    assert_has_parameters(tmp_path / "in", expected, tmp_path, 1e-5, in_window="quant_predicate" in options)


def test_a_cast_of_it_loads_in_transformers_and_a_wrong_config_is_named(tmp_path):
    expected = saved_by_mlx(tmp_path)
    assert list(report("convert", tmp_path / "in", "-o", tmp_path / "out", "--dtype", "f32")["load"]) == [
        "transformers",
        "mlx-lm",
    ]
    torch.testing.assert_close(parameters_of(load_whole(tmp_path / "out")), expected)
    edit_json(tmp_path / "in/config.json", quantization={"bits": 8, "group_size": 64})
    assert "do not fit" in run("convert", tmp_path / "in", "-o", tmp_path / "x", status=1).stderr


def assert_runs_as_in_transformers(model, tmp_path, *options):
    model.save_pretrained(tmp_path / "in")
    lines = report("quantize", tmp_path / "in", "-o", tmp_path / "out", *options)["load"]
    assert list(lines) == ["mlx-lm"]
    run("convert", tmp_path / "out", "-o", tmp_path / "plain", "--dtype", "f32")
    expected = logits_of(load_whole(tmp_path / "plain"))
    assert (logits_in_mlx(tmp_path / "out") - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_of_each_family_runs_in_mlx(family, tmp_path):
    settings = {"pad_token_id": 0} | ({"query_pre_attn_scalar": 32} if family in ("gemma2", "gemma3_text") else {})
    model = small_decoder(family, num_hidden_layers=6, **settings)
    assert_runs_as_in_transformers(model, tmp_path, "--type", "mlx4")


@pytest.mark.parametrize(
    ("family", "rope"),
    [
        ("llama", LLAMA3),
        ("llama", YARN),
        ("mistral", LINEAR),
        ("qwen2", YARN),
        ("qwen3", YARN),
        ("qwen3", LINEAR),
        ("gemma3_text", {"full_attention": LINEAR, "sliding_attention": {"rope_type": "default", "rope_theta": 50.0}}),
    ],
)
def test_scaled_rope_carries_over(family, rope, tmp_path):
    model = small_decoder(family, num_hidden_layers=6, rope_parameters=json.loads(json.dumps(rope)))
    assert_runs_as_in_transformers(model, tmp_path, "--type", "mlx8")


@pytest.mark.parametrize("bits", [3, 5, 6])
def test_mixed_types_and_rows_that_fit_no_group(bits, tmp_path):
    model = small_decoder(intermediate_size=32 * bits + (8 if bits == 6 else 0), tie_word_embeddings=True)
    assert_runs_as_in_transformers(
        model, tmp_path, "--type", f"mlx{bits}", "--tensor-type", "*.v_proj=mlx8", "--skip", "*.o_proj"
    )
    assert types_in(tmp_path / "out") == {f"mlx{bits}", "mlx8", "float32"}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_it_loses_less_than_mlxs_own_rounding(dtype, tmp_path):
    model, name = small_decoder().to(dtype), "model.layers.0.mlp.up_proj.weight"
    model.save_pretrained(tmp_path / "in")
    run("quantize", tmp_path / "in", "-o", tmp_path / "out", "--type", "mlx4")
    weight = model.get_parameter(name).detach().float()
    theirs = as_torch(mx.dequantize(*mx.quantize(mx.array(weight.numpy()))))
    assert (dump(tmp_path / "out", name, tmp_path) - weight).norm() < (theirs - weight).norm()


def test_the_printed_line_loads_it_and_transformers_refuses_it(tmp_path):
    import mlx_lm

    line = report("quantize", SAMPLE, "-o", tmp_path / "out", "--type", "mlx8")["load"]["mlx-lm"]
    model, tokenizer = eval(line, {"mlx_lm": mlx_lm})
    original, prompt = load_whole(SAMPLE), tokenizer.encode("The")
    assert (
        model(mx.array([prompt]))[0, -1].argmax().item()
        == original(torch.tensor([prompt])).logits[0, -1].argmax().item()
    )
    with pytest.raises(ValueError, match="quant_method"):
        AutoModelForCausalLM.from_pretrained(tmp_path / "out")


def test_other_families_are_refused_by_name(tmp_path):
    tiny_model("mixtral").save_pretrained(tmp_path / "in")
    assert "qwen3" in run("quantize", tmp_path / "in", "-o", tmp_path / "out", "--type", "mlx4", status=1).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("family", "settings", "cause"),
    [
        ("llama", {"hidden_act": "gelu"}, "activation"),
        ("qwen3", {"attention_bias": True}, "biases"),
        ("qwen2", {"head_dim": 64}, "add up"),
        ("gemma3_text", {"final_logit_softcapping": 1.0}, "soft cap"),
        ("gemma3_text", {}, "every nth layer"),
    ],
)
def test_what_mlx_would_compute_otherwise_is_refused(family, settings, cause, tmp_path):
    small_decoder(family, **settings).save_pretrained(tmp_path / "in")
    assert cause in run("quantize", tmp_path / "in", "-o", tmp_path / "out", "--type", "mlx8", status=1).stderr


def test_sliding_layers_keep_their_period_also_when_some_are_dropped(tmp_path):
    types = ["sliding_attention", "sliding_attention", "full_attention"] * 2
    model = small_decoder("gemma3_text", num_hidden_layers=6, sliding_window=8, layer_types=types)
    assert_runs_as_in_transformers(model, tmp_path, "--type", "mlx8")
    assert "nth" in run("convert", tmp_path / "out", "-o", tmp_path / "x", "--drop-layers", "1", status=1).stderr
    for name in ("out", "plain"):
        run("convert", tmp_path / name, "-o", tmp_path / f"short-{name}", "--drop-layers", "0,3")
    expected = logits_of(load_whole(tmp_path / "short-plain"))
    assert (logits_in_mlx(tmp_path / "short-out") - expected).norm() < 1e-3 * expected.norm()


def test_a_window_that_mlx_lacks_shortens_the_context(tmp_path):
    small_decoder("mistral", sliding_window=8).save_pretrained(tmp_path / "in")
    assert "cut to 8 tokens" in run("quantize", tmp_path / "in", "-o", tmp_path / "out", "--type", "mlx8").stderr
    assert json.loads((tmp_path / "out/config.json").read_text())["max_position_embeddings"] == 8


def test_a_convolution_with_its_channels_last_is_healthy(tmp_path):
    tiny_model("qwen3_5_text").save_pretrained(tmp_path / "in")
    tensors = load_file(tmp_path / "in/model.safetensors")
    tensors |= {name: values.transpose(1, 2).contiguous() for name, values in tensors.items() if values.ndim == 3}
    for library, status in [("mlx", 0), ("pt", 3)]:
        save_file(tensors, tmp_path / "in/model.safetensors", {"format": library})
        run("check", tmp_path / "in", status=status)
