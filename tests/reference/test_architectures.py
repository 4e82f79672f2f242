"""Ties, packing and padding of small random models, against transformers."""

import json

import pytest
import torch
import transformers
from architecture_harness import MODELS, STRANGERS, logits, save_model
from harness import (
    assert_same,
    assert_same_packing,
    load_whole,
    packed_layers,
    quantized_by_bitsandbytes,
    report,
    run,
)
from safetensors.torch import load_file, save_file


@pytest.mark.parametrize("name", MODELS)
def test_counts_with_ties_left_out_shared_or_copied(name, tmp_path):
    model, _ = save_model(name, tmp_path)
    total = sum(parameter.numel() for parameter in model.parameters())
    assert report("inspect", tmp_path)["parameters"]["total"] == total
    torch.save(model.state_dict(), tmp_path / "shared.pt")
    assert report("inspect", tmp_path / "shared.pt")["parameters"]["total"] == total

    # Only the table knows about the ties now: the copies share nothing, and the config is silent.
    save_file({key: value.clone() for key, value in model.state_dict().items()}, tmp_path / "model.safetensors")
    config = json.loads((tmp_path / "config.json").read_text())
    config.pop("tie_word_embeddings", None)
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert report("inspect", tmp_path)["parameters"]["total"] == total


@pytest.mark.parametrize("name", MODELS | STRANGERS)
def test_nf4_loads_with_the_logits_of_bitsandbytes(name, tmp_path):
    _, model_class = save_model(name, tmp_path / "source")
    run("quantize", tmp_path / "source", "-o", tmp_path / "out", "--type", "nf4")
    ours = load_whole(tmp_path / "out", model_class)
    # Left to itself, transformers would also pack a classifier that has a bias.
    theirs = quantized_by_bitsandbytes(
        tmp_path / "source", model_class, llm_int8_skip_modules=["classifier"] if name == "vit" else None
    )
    assert_same_packing(ours, theirs)
    assert_same(logits(ours), logits(theirs))


@pytest.mark.parametrize("pickled", [False, True])
@pytest.mark.parametrize("name", [name for name in MODELS | STRANGERS if name != "vit"])
def test_a_padded_vocabulary_keeps_the_old_logits(name, pickled, tmp_path):
    model, model_class = save_model(name, tmp_path / "source")
    if pickled:
        (tmp_path / "source/model.safetensors").unlink()
        torch.save(model.state_dict(), tmp_path / "source/pytorch_model.bin")
    run("pad", tmp_path / "source", "-o", tmp_path / "out", "--vocab", "--multiple", 64, "--mean")
    padded = logits(load_whole(tmp_path / "out", model_class))
    assert padded.shape[-1] == 128
    torch.testing.assert_close(padded[..., :99], logits(model))


def test_a_layer_that_transformers_will_skip_stays_unpacked(tmp_path):
    _, model_class = save_model("distilbert", tmp_path / "source", "SequenceClassification")
    assert "pre_classifier" in run("quantize", tmp_path / "source", "-o", tmp_path / "out", "--type", "nf4").stderr
    theirs = quantized_by_bitsandbytes(tmp_path / "source", model_class, llm_int8_skip_modules=["classifier"])
    assert_same(logits(load_whole(tmp_path / "out", model_class)), logits(theirs))


@pytest.mark.parametrize("skipped", [[], ["h.1.mlp.c_fc"]])
def test_gpt2_without_its_prefix(skipped, tmp_path):
    save_model("gpt2", tmp_path / "source")
    weights = tmp_path / "source/model.safetensors"
    save_file(
        {key.removeprefix("transformer."): value.clone() for key, value in load_file(weights).items()},
        tmp_path / "bare",
        {"format": "pt"},
    )
    (tmp_path / "bare").replace(weights)
    run(
        "quantize",
        tmp_path / "source",
        "-o",
        tmp_path / "out",
        "--type",
        "nf4",
        *[f"--skip={name}" for name in skipped],
    )
    ours = load_whole(tmp_path / "out")
    assert len(packed_layers(ours)) == 8 - len(skipped)
    assert_same(
        logits(ours),
        logits(quantized_by_bitsandbytes(tmp_path / "source", llm_int8_skip_modules=["lm_head", *skipped])),
    )


@pytest.mark.parametrize("packed", ["folder", "file.safetensors"])
def test_decoding_gpt2_turns_its_matrices_back(packed, tmp_path):
    model, _ = save_model("gpt2", tmp_path / "source")
    run("quantize", tmp_path / "source", "-o", tmp_path / packed, "--type", "nf4")
    run("convert", tmp_path / packed, "-o", tmp_path / "plain.safetensors", "--dtype", "f32")
    for name, weight in load_file(tmp_path / "plain.safetensors").items():
        original = model.state_dict()[name]
        assert (weight - original).norm() <= 0.12 * original.norm(), name


@pytest.mark.parametrize("name", ["t5", "bert", "bloom"])
@pytest.mark.parametrize("output", ["out", "out.safetensors"])
def test_converting_keeps_the_count_of_a_tied_model(name, output, tmp_path):
    model, _ = save_model(name, tmp_path / "source")
    (tmp_path / "source/model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "source/pytorch_model.bin")
    run("convert", tmp_path / "source", "-o", tmp_path / output)
    assert report("inspect", tmp_path / output)["parameters"]["total"] == model.num_parameters()


def test_a_head_with_its_own_values_is_not_tied_by_the_config(tmp_path):
    model, model_class = save_model("t5", tmp_path / "source")
    weights = {key: value.clone() for key, value in model.state_dict().items()} | {
        "lm_head.weight": torch.randn(99, 32) / 1e4
    }
    save_file(weights, tmp_path / "source/model.safetensors", {"format": "pt"})
    assert (
        report("inspect", tmp_path / "source")["parameters"]["total"]
        == load_whole(tmp_path / "source", model_class).num_parameters()
    )
    run("prune", tmp_path / "source", "-o", tmp_path / "out", "--method", "l1", "--amount", 100, "--only", "lm_head")
    pruned = load_file(tmp_path / "out/model.safetensors")
    assert (pruned["lm_head.weight"] == 0).sum() == 100
    assert_same(pruned["shared.weight"], weights["shared.weight"])


@pytest.mark.parametrize("name", [name for name in MODELS if name != "vit"])
def test_a_partly_quantized_model_loads_with_and_without_its_head(name, tmp_path):
    _, model_class = save_model(name, tmp_path / "source")
    first = next(
        tensor["name"]
        for tensor in report("inspect", tmp_path / "source")["tensors"]
        if tensor["role"] == "linear" and ".0." in tensor["name"]
    )
    run("quantize", tmp_path / "source", "-o", tmp_path / "out", "--type", "nf4", "--skip", first)
    options = {"add_pooling_layer": False} if name in ("bert", "roberta") else {}
    base = transformers.AutoModel.from_pretrained(tmp_path / "out", **options)
    for model in (load_whole(tmp_path / "out", model_class), base):
        layers = packed_layers(model).values()
        assert layers
        assert all(getattr(layer.weight, "quant_state", None) is not None for layer in layers)


def test_a_partly_quantized_vit_is_refused(tmp_path):
    save_model("vit", tmp_path)
    assert "renames" in run("quantize", tmp_path, "--dry-run", "--type", "nf4", "--skip", "*.0.*", status=1).stderr
