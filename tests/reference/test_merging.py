"""Exports with an adapter merged in, judged by PEFT's merge_and_unload."""

import json

import pytest
import torch
import transformers
from harness import apply, load_whole, logits_of, packed_layers, quantized_by_bitsandbytes, run, small_decoder
from lora_harness import trained
from safetensors.torch import load_file

pytestmark = pytest.mark.filterwarnings("ignore")
ATTENTION = {"target_modules": ["q_proj", "v_proj"]}


def saved(model, tmp_path):
    model.save_pretrained(tmp_path / "base")
    return type(model).from_pretrained(tmp_path / "base")


def merge(tmp_path, *options, output="out", status=0):
    arguments = ["-o", tmp_path / output, "--merge", tmp_path / "adapter", *options]
    return run("convert", tmp_path / "base", *arguments, status=status)


def assert_loads_as(expected, folder):
    found = load_whole(folder, type(expected))
    torch.testing.assert_close(found.state_dict(), expected.state_dict())
    return found


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_merge_equals_pefts(dtype, tmp_path):
    base = saved(small_decoder().to(dtype), tmp_path)
    expected = trained(base, tmp_path, target_modules="all-linear", modules_to_save=["norm"]).merge_and_unload()
    result = json.loads(merge(tmp_path, "--json", "--threads", 1, "--save-recipe", tmp_path / "recipe.json").stdout)
    assert all((tensor["rmse"] > 0) == tensor["edited"] for tensor in result["tensors"])
    assert_loads_as(expected, tmp_path / "out")
    written = load_file(tmp_path / "out/model.safetensors")
    assert {tensor.dtype for tensor in written.values()} == {dtype}
    if dtype == torch.bfloat16:
        assert all((written[name] == tensor).float().mean() > 0.999 for name, tensor in expected.state_dict().items())
    run("apply", tmp_path / "base", "-o", tmp_path / "again", "--recipe", tmp_path / "recipe.json", "--threads", 3)
    assert (tmp_path / "again/model.safetensors").read_bytes() == (tmp_path / "out/model.safetensors").read_bytes()


@pytest.mark.parametrize("tokens", [96, 100])
@pytest.mark.parametrize(
    "options",
    [
        ATTENTION,
        {"target_modules": ["lm_head"]},
        ATTENTION | {"modules_to_save": ["lm_head"]},
        ATTENTION | {"modules_to_save": ["embed_tokens"]},
        ATTENTION | {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
    ],
)
def test_a_tied_head_and_a_new_vocabulary(options, tokens, tmp_path):
    base = saved(small_decoder(tie_word_embeddings=True), tmp_path)
    base.resize_token_embeddings(tokens, mean_resizing=False)
    expected = trained(base, tmp_path, **options).merge_and_unload()
    assert ("tokenizer" in merge(tmp_path).stderr) == (tokens != 96)
    found = assert_loads_as(expected, tmp_path / "out")
    assert found.config.tie_word_embeddings == torch.equal(expected.lm_head.weight, expected.model.embed_tokens.weight)


def test_a_head_for_another_task(tmp_path):
    saved(small_decoder(), tmp_path)
    base = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "base")
    expected = trained(base, tmp_path, task_type="SEQ_CLS", **ATTENTION).merge_and_unload()
    assert "does not describe" not in merge(tmp_path).stderr
    assert_loads_as(expected, tmp_path / "out")


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_4_bit_base(kind, tmp_path):
    small_decoder(kind).save_pretrained(tmp_path / "plain")
    quantized_by_bitsandbytes(tmp_path / "plain").save_pretrained(tmp_path / "base")
    targets = ["q_proj", "down_proj"] if kind == "llama" else ["c_attn", "c_proj"]
    adapted = trained(load_whole(tmp_path / "base"), tmp_path, target_modules=targets).eval()
    assert "stays unquantized" in merge(tmp_path).stderr
    found = load_whole(tmp_path / "out")
    assert not packed_layers(found)
    torch.testing.assert_close(logits_of(found), logits_of(adapted), rtol=1e-3, atol=1e-3)

    # PEFT quantizes again, and so gives what a quantize step gives.
    steps = [{"step": "merge", "adapter": str(tmp_path / "adapter")}, {"step": "quantize", "type": "nf4"}]
    apply(tmp_path / "base", tmp_path / "packed", steps)
    ours, theirs = packed_layers(load_whole(tmp_path / "packed")), packed_layers(adapted.merge_and_unload())
    assert ours.keys() == theirs.keys()
    for name, layer in theirs.items():
        assert (ours[name].weight.data == layer.weight.data).float().mean() > 0.999, name


def test_merging_goes_before_dropping_layers(tmp_path):
    expected = trained(saved(small_decoder(), tmp_path), tmp_path, **ATTENTION).merge_and_unload()
    merge(tmp_path, "--drop-layers", "0")
    del expected.model.layers[0]
    assert_loads_as(expected, tmp_path / "out")


def test_the_adapter_is_never_replaced(tmp_path):
    trained(saved(small_decoder(), tmp_path), tmp_path, **ATTENTION)
    before = {path: path.read_bytes() for path in (tmp_path / "adapter").iterdir()}
    for output in ("adapter", "adapter/adapter_model.safetensors"):
        assert "never modified" in merge(tmp_path, "--force", output=output, status=1).stderr
    recipe = tmp_path / "adapter/adapter_config.json"
    assert "never modified" in merge(tmp_path, "--force", "--save-recipe", recipe, status=1).stderr
    assert before == {path: path.read_bytes() for path in (tmp_path / "adapter").iterdir()}


def test_the_wrong_models(tmp_path):
    trained(small_decoder(hidden_size=64), tmp_path, **ATTENTION)
    small_decoder().save_pretrained(tmp_path / "base")
    assert "not this adapter's base" in merge(tmp_path, status=1).stderr
    assert "adapter" in run("convert", tmp_path / "base", "--dry-run", "--merge", tmp_path / "base", status=1).stderr
    assert not (tmp_path / "out").exists()
