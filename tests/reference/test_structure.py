"""Narrowed MLPs and dropped layers, judged by transformers."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from gguf_harness import write_decoder
from harness import (
    SAMPLE,
    apply,
    assert_same,
    edit_json,
    edit_safetensors,
    load_whole,
    logits_of,
    packed_layers,
    report,
    run,
    small_decoder,
    tensors_of,
)
from packing_harness import compress
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoConfig
from transformers.pytorch_utils import Conv1D

pytestmark = pytest.mark.filterwarnings("ignore")
KINDS = ["llama", "mistral", "qwen2", "qwen3", "gpt2", "bert", "roberta", "xlm-roberta", "vit"]
WINDOWED = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 2}


def small_model(kind, **settings):
    sizes = {"hidden_size": 32, "num_hidden_layers": 5, "num_attention_heads": 4}
    if kind in ("gpt2", "vit") or "bert" in kind:
        auto_class, own = {
            "gpt2": (transformers.AutoModelForCausalLM, {"vocab_size": 96}),
            "bert": (transformers.AutoModelForMaskedLM, {"vocab_size": 96, "intermediate_size": 50}),
            "vit": (transformers.AutoModelForImageClassification, {"image_size": 32, "intermediate_size": 50}),
        }["bert" if "bert" in kind else kind]
        model = auto_class.from_config(AutoConfig.for_model(kind, **sizes | own | settings)).eval()
        for parameter in model.parameters():
            parameter.data.normal_(mean=0.0 if parameter.ndim > 1 else 0.5, std=0.2)
        return model
    own = {"llama": {"mlp_bias": True}, "mistral": {}}.get(kind, WINDOWED)
    return small_decoder(kind, **sizes | {"intermediate_size": 50, "head_dim": 8} | own | settings)


def outputs_of(model):
    if model.config.model_type != "vit":
        return logits_of(model)
    with torch.no_grad():
        return model(torch.linspace(-9, 9, 3 * 32 * 32).sin().view(1, 3, 32, 32)).logits


def layers_of(model):
    return next(module for module in model.modules() if isinstance(module, nn.ModuleList))


def by_output(linear):
    return linear.weight.data.T if isinstance(linear, Conv1D) else linear.weight.data


def zero_weakest(model, fraction):
    """Silences the channels that narrowing should remove, and returns how many each MLP has left."""
    for layer in layers_of(model):
        if hasattr(layer, "mlp"):
            *expanding, contracting = (part for part in layer.mlp.children() if hasattr(part, "weight"))
        else:
            expanding, contracting = [layer.intermediate.dense], layer.output.dense
        strength = by_output(contracting).double().norm(dim=0)
        for linear in expanding:
            squares = by_output(linear).double().square().sum(dim=1)
            strength *= (squares if linear.bias is None else squares + linear.bias.data.double().square()).sqrt()
        count = round(fraction * len(strength))
        by_output(contracting)[:, strength.argsort(stable=True)[:count]] = 0
    return len(strength) - count


def bypass(model, numbers):
    for number in numbers:
        layers_of(model)[number].register_forward_hook(
            lambda _, inputs, result: (inputs[0], *result[1:]) if isinstance(result, tuple) else inputs[0]
        )


def loaded(folder, model_class):
    model, info = model_class.from_pretrained(folder, output_loading_info=True)
    assert not any(info.values())
    return model


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


@pytest.fixture
def saved_llama(tmp_path):
    model = small_model("llama")
    model.save_pretrained(tmp_path / "in")
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_narrowing_equals_zeroing(kind, tmp_path):
    model = small_model(kind)
    model.save_pretrained(tmp_path / "in")
    run("prune", tmp_path / "in", "-o", tmp_path / "out", "--method", "mlp", "--by-weights")
    whole = outputs_of(model)
    width = zero_weakest(model, 0.25)
    narrowed = loaded(tmp_path / "out", type(model))
    assert config_of(tmp_path / "out")["n_inner" if kind == "gpt2" else "intermediate_size"] == width
    torch.testing.assert_close(outputs_of(narrowed), outputs_of(model))
    assert not torch.allclose(outputs_of(narrowed), whole, atol=1e-4)


def test_a_narrowed_real_model(real_model, tmp_path):
    run("prune", real_model, "-o", tmp_path / "out", "--method", "mlp", "--by-weights", "--amount", "30%")
    sizes = [(Path(folder) / "model.safetensors").stat().st_size for folder in (real_model, tmp_path / "out")]
    assert sizes[1] < 0.92 * sizes[0]
    # In float32 the order of a sum, which differs with its length and the processor, shows in the logits.
    model = load_whole(real_model).double()
    zero_weakest(model, 0.3)
    torch.testing.assert_close(logits_of(load_whole(tmp_path / "out").double()), logits_of(model), rtol=0, atol=1e-4)


def test_a_vit_under_the_names_that_it_has_in_memory(tmp_path):
    model = small_model("vit")
    model.save_pretrained(tmp_path / "in")
    save_file(model.state_dict(), tmp_path / "in/model.safetensors", {"format": "pt"})
    apply(
        tmp_path / "in",
        tmp_path / "out",
        [{"step": "narrow", "fraction": 0.5, "by_weights": True}, {"step": "drop_layers", "layers": "0"}],
    )
    zero_weakest(model, 0.5)
    bypass(model, [0])
    torch.testing.assert_close(outputs_of(loaded(tmp_path / "out", type(model))), outputs_of(model))


@pytest.mark.parametrize("kept", [1, 2999, 4990])
def test_equal_channels_go_from_the_lowest_index(kept, tmp_path):
    """The matrices span several chunks, and differ only in signs."""
    model = small_model("mistral", num_hidden_layers=1, hidden_size=72, intermediate_size=5000)
    for parameter in model.parameters():
        parameter.data.sign_()
    model.save_pretrained(tmp_path / "in")
    run("prune", tmp_path / "in", "-o", tmp_path / "out", "--method", "mlp", "--by-weights", "--amount", 5000 - kept)
    written, mlp = load_file(tmp_path / "out/model.safetensors"), model.model.layers[0].mlp
    assert_same(written["model.layers.0.mlp.up_proj.weight"], mlp.up_proj.weight.data[-kept:])
    assert_same(written["model.layers.0.mlp.down_proj.weight"], mlp.down_proj.weight.data[:, -kept:])


@pytest.mark.usefixtures("saved_llama")
def test_masks_and_errors_follow_the_channels(tmp_path):
    prune = {"step": "prune", "fraction": 0.5, "only": ["*.mlp.*"]}
    steps = [prune, {"step": "narrow", "count": 20, "by_weights": True}]
    first = tensors_of(json.loads(apply(tmp_path / "in", tmp_path / "a", steps, "--json").stdout))
    second = tensors_of(json.loads(apply(tmp_path / "in", tmp_path / "b", [*steps, prune], "--json").stdout))
    for module in ("up_proj", "down_proj"):
        name = f"model.layers.3.mlp.{module}.weight"
        assert second[name]["zeros"] == first[name]["zeros"] + round((30 * 32 - first[name]["zeros"]) / 2)
        # Only the smaller half of the values was lost. Against other channels the error would be above their 0.2.
        assert 0.03 < first[name]["rmse"] < 0.07


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in KINDS),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "add_cross_attention": True}),
    ],
)
def test_dropping_layers_equals_bypassing_them(kind, settings, tmp_path):
    model = small_model(kind, **settings)
    model.save_pretrained(tmp_path / "in")
    done = run("convert", tmp_path / "in", "-o", tmp_path / "out", "--drop-layers", "0, -2")
    assert "warning" not in done.stderr.lower()
    assert "Dropped" in done.stdout
    assert "Renamed" in done.stdout
    bypass(model, [0, 3])
    shorter = loaded(tmp_path / "out", type(model))
    assert len(layers_of(shorter)) == 3
    torch.testing.assert_close(outputs_of(shorter), outputs_of(model))
    if settings.get("add_cross_attention"):
        inputs = {"input_ids": torch.arange(9)[None], "encoder_hidden_states": torch.randn(1, 7, 32)}
        torch.testing.assert_close(shorter(**inputs).logits, model(**inputs).logits)


def test_windows_without_a_list_of_layer_types(tmp_path):
    model = small_model("qwen2")
    model.save_pretrained(tmp_path / "in")
    edit_json(
        tmp_path / "in/config.json", layer_types=None, pruned_heads={"0": [], "2": []}, eos_token_id=[1, 2, 3, 4, 5]
    )
    run("convert", tmp_path / "in", "-o", tmp_path / "out", "--drop-layers", "0")
    bypass(model, [0])
    torch.testing.assert_close(outputs_of(loaded(tmp_path / "out", type(model))), outputs_of(model))
    assert config_of(tmp_path / "out")["pruned_heads"] == {"1": []}
    assert config_of(tmp_path / "out")["eos_token_id"] == [1, 2, 3, 4, 5]


@pytest.mark.usefixtures("saved_llama")
@pytest.mark.parametrize(("layers", "kept"), [("-1", [0, 1, 2, 3]), ("1-3,2", [0, 4]), ("-3--2", [0, 1, 4])])
def test_lists_of_layers(layers, kept, tmp_path):
    result = report("convert", tmp_path / "in", "-o", tmp_path / "out", "--drop-layers", layers)
    before, after = (load_file(tmp_path / folder / "model.safetensors") for folder in ("in", "out"))
    assert tensors_of(result).keys() == after.keys()
    assert len(result["dropped"]) == len(before) - len(after)
    for new, old in enumerate(kept):
        assert_same(after[f"model.layers.{new}.mlp.up_proj.weight"], before[f"model.layers.{old}.mlp.up_proj.weight"])


@pytest.mark.usefixtures("saved_llama")
def test_later_steps_see_the_new_numbers(tmp_path):
    steps = [{"step": "drop_layers", "layers": "0"}, {"step": "prune", "fraction": 0.5, "only": ["model.layers.1"]}]
    result = json.loads(apply(tmp_path / "in", tmp_path / "out", steps, "--json").stdout)
    assert {tensor["name"].split(".")[2] for tensor in result["tensors"] if tensor["edited"]} == {"1"}
    steps[1]["only"] = ["model.layers.4"]
    assert "matches no tensor" in apply(tmp_path / "in", tmp_path / "other", steps, status=1).stderr


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_packed_source(kind, tmp_path):
    model = small_model(kind, hidden_size=64, **({"intermediate_size": 128, "head_dim": 16} if kind == "llama" else {}))
    model.save_pretrained(tmp_path / "plain")
    run("quantize", tmp_path / "plain", "-o", tmp_path / "in", "--type", "nf4", "--skip", "*.2.*")
    run("convert", tmp_path / "in", "-o", tmp_path / "decoded", "--dtype", "f32")

    notes = {"meta": {"quantizer": ["tool:1.4"]}, "dataset": ["Chapter 1"]}
    edit_json(
        tmp_path / "in/config.json", quantization_config=config_of(tmp_path / "in")["quantization_config"] | notes
    )
    assert "decoded" not in run("convert", tmp_path / "in", "-o", tmp_path / "short", "--drop-layers", "0").stderr
    shorter, expected = load_whole(tmp_path / "short"), load_whole(tmp_path / "in")
    assert {name.split(".")[2] for name in packed_layers(shorter)} == {"0", "2", "3"}
    bypass(expected, [0])
    torch.testing.assert_close(outputs_of(shorter), outputs_of(expected))

    run("prune", tmp_path / "in", "-o", tmp_path / "narrow", "--method", "mlp", "--by-weights", "--amount", "0.5")
    expected = load_whole(tmp_path / "decoded")
    zero_weakest(expected, 0.5)
    torch.testing.assert_close(outputs_of(load_whole(tmp_path / "narrow")), outputs_of(expected), rtol=1e-4, atol=1e-4)

    settings = config_of(tmp_path / "in")["quantization_config"] | {"llm_int8_skip_modules": [r"re:.*\.[23]\..*"]}
    edit_json(tmp_path / "in/config.json", quantization_config=settings)
    assert "cannot be renumbered" in run("convert", tmp_path / "in", "--dry-run", "--drop-layers", "0", status=1).stderr


def test_a_whole_recipe_replays_to_the_same_bytes(tmp_path):
    small_decoder(num_hidden_layers=3, intermediate_size=4608, tie_word_embeddings=True).save_pretrained(
        tmp_path / "in"
    )
    steps = [
        {"step": "drop_layers", "layers": "1"},
        {"step": "narrow", "count": 512, "by_weights": True},
        {"step": "pad", "vocab": True, "multiple": 64},
        {"step": "metadata", "file": "config.json", "key": "use_cache", "value": "false"},
        {"step": "quantize", "type": "nf4"},
    ]
    apply(tmp_path / "in", tmp_path / "one", steps, "--threads", 1, "--save-recipe", tmp_path / "saved.json")
    run("apply", tmp_path / "in", "-o", tmp_path / "three", "--recipe", tmp_path / "saved.json", "--threads", 3)
    for name in ("model.safetensors", "config.json"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "three" / name).read_bytes()
    assert len(packed_layers(load_whole(tmp_path / "one"))) == 14


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["prune", "--method", "mlp", "--amount", "100%"], 1, "would leave none"),
        (["prune", "--method", "mlp", "--amount", "99999"], 1, "would leave none"),
        (["prune", "--method", "mlp", "--only", "*.0.*"], 2, "mlp takes no --only"),
        (["convert", "--drop-layers", "99"], 1, "has no layer 99"),
        (["convert", "--drop-layers", "0--1"], 1, "would leave none"),
        (["convert", "--drop-layers", "1-0"], 1, "lower end"),
        (["convert", "--drop-layers", "1,,2"], 2, "not a list of layers"),
        (["convert", "--drop-layers", "1-"], 2, "not a list of layers"),
    ],
)
def test_wrong_requests(options, status, message):
    assert message in run(options[0], SAMPLE, "--dry-run", *options[1:], status=status).stderr


@pytest.mark.usefixtures("saved_llama")
def test_models_that_are_refused(tmp_path):
    def refusal(name, *command, tensors=None, **settings):
        folder = shutil.copytree(tmp_path / "in", tmp_path / name)
        edit_json(folder / "config.json", **settings)
        if tensors:
            edit_safetensors(folder / "model.safetensors", tensors)
        return run(command[0], folder, "--dry-run", *command[1:], status=1).stderr

    narrow, drop = ("prune", "--method", "mlp"), ("convert", "--drop-layers", "0")
    assert "narrow the MLPs of the architecture 'olmoe'" in refusal("a", *narrow, model_type="olmoe")
    assert "drop layers of the architecture 'olmoe'" in refusal("b", *drop, model_type="olmoe")
    assert "num_hidden_layers is 6" in refusal("c", *drop, num_hidden_layers=6)
    assert "where the config calls for" in refusal("d", *narrow, intermediate_size=64)
    assert "layer_types" in refusal("e", *drop, layer_types=["full_attention"])
    assert "per_layer_config" in refusal("f", *drop, per_layer_config={"1": {"intermediate_size": 50}})
    name = "model.layers.1.mlp.up_proj."
    assert "missing in 'model.layers.1'" in refusal("g", *narrow, tensors=lambda found: found.pop(name + "weight"))
    assert "how to narrow" in refusal("h", *narrow, tensors=lambda found: found.update({name + "g": torch.ones(50)}))
    shutil.copy(tmp_path / "in/model.safetensors", tmp_path / "lone.safetensors")
    assert "without a config" in run("prune", tmp_path / "lone.safetensors", "--dry-run", *narrow[1:], status=1).stderr


def test_a_gguf_source(tmp_path):
    model = small_decoder()
    source = write_decoder(tmp_path / "in.gguf", model)
    steps = [{"step": "drop_layers", "layers": "0"}, {"step": "narrow", "fraction": 0.5, "by_weights": True}]
    assert "as a transformers folder" in apply(source, tmp_path / "out.safetensors", steps, status=1).stderr
    apply(source, tmp_path / "out", steps)
    zero_weakest(model, 0.5)
    bypass(model, [0])
    torch.testing.assert_close(logits_of(load_whole(tmp_path / "out")), logits_of(model))


def test_a_compressed_tensors_source(tmp_path):
    compress(tmp_path / "in", {"num_bits": 4, "strategy": "group", "group_size": 32})
    run("convert", tmp_path / "in", "-o", tmp_path / "short", "--drop-layers", "0")
    before, after = (load_file(tmp_path / folder / "model.safetensors") for folder in ("in", "short"))
    assert_same(after, {name.replace(".1.", ".0."): tensor for name, tensor in before.items() if ".0." not in name})
    assert config_of(tmp_path / "short")["quantization_config"] == config_of(tmp_path / "in")["quantization_config"]

    run("convert", tmp_path / "in", "-o", tmp_path / "decoded", "--dtype", "f32")
    apply(
        tmp_path / "in",
        tmp_path / "narrow",
        [{"step": "narrow", "count": 7, "by_weights": True}, {"step": "drop_layers", "layers": "0"}],
    )
    expected = load_whole(tmp_path / "decoded")
    zero_weakest(expected, 7 / expected.config.intermediate_size)
    bypass(expected, [0])
    assert "quantization_config" not in config_of(tmp_path / "narrow")
    torch.testing.assert_close(logits_of(loaded(tmp_path / "narrow", type(expected))), logits_of(expected))
