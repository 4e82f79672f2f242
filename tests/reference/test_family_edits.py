"""Pruning, padding and narrowing a tiny model of each family, judged by transformers."""

import re

import pytest
import torch
from families import FAMILIES, UNDESCRIBED, VOCABULARY, load_exactly, outputs, tiny_model
from harness import assert_same, edit_safetensors, run
from safetensors.torch import load_file
from torch import nn
from transformers.pytorch_utils import Conv1D

TOWER = re.compile(r"vision|visual|projector\.")
LEFT_WHOLE = re.compile(rf"{TOWER.pattern}|\.(gate|router|shared_expert_gate|conv1d|in_proj_a|in_proj_b)\.|A_log|bias$")
IN_LAYER = re.compile(r"(layers?|h|block)\.\d+\.")
IN_MLP = re.compile(
    r"\.\d+\.(mlp|ffn|feed_forward|block_sparse_moe|experts|intermediate|output|fc\d|DenseReluDense)\.",
)
WITHOUT_TOKENS = ["dinov2", "dinov2_with_registers", "resnet", "vit", "wav2vec2"]
# They have no MLP, or no key in their config for its width.
FIXED_WIDTH = ["bloom", "dinov2", "dinov2_with_registers", "mamba2", "openai-gpt", "resnet"]
STACKED = ["gemma4", "gpt_oss", "granitemoe", "llama4_text", "mixtral", "qwen3_5_moe"]


def edited(name, model, tmp_path, command, is_original=True):
    model.save_pretrained(tmp_path / "source", save_original_format=is_original)
    verb, *options = command.split()
    run(verb, tmp_path / "source", "-o", tmp_path / "out", *options)
    return load_exactly(name, tmp_path / "out")


def is_stack(key):
    return ".experts." in key


@pytest.mark.parametrize("name", FAMILIES | UNDESCRIBED)
def test_pruning_takes_the_layers_matrices_and_leaves_routers_and_towers(name, tmp_path):
    model = tiny_model(name)
    pruned = edited(name, model, tmp_path, "prune --method l1").state_dict()
    for key, old in model.named_parameters():
        module = model.get_submodule(key.rpartition(".")[0])
        if LEFT_WHOLE.search(key) or old.ndim < 2 or isinstance(module, nn.Embedding):
            assert torch.equal(pruned[key], old), key
        elif IN_LAYER.search(key) and (is_stack(key) or isinstance(module, nn.Linear | Conv1D)):
            assert (pruned[key] == 0).sum() == old.numel() // 2, key
            assert torch.equal(pruned[key], old * (pruned[key] != 0)), key


@pytest.mark.parametrize("name", [*STACKED, "olmoe"])
@pytest.mark.parametrize("options", ["ln --amount 25% --mask-bias", "nm"])
def test_each_stacked_expert_is_pruned_as_a_matrix(name, options, tmp_path):
    model = tiny_model(name)
    pruned = edited(name, model, tmp_path, f"prune --method {options}", is_original=False).state_dict()
    stacks = {key: old for key, old in model.state_dict().items() if is_stack(key) and old.ndim == 3}
    assert stacks
    for key, stack in stacks.items():
        old, new = (each.mT if name in ("gpt_oss", "llama4_text") else each for each in (stack, pruned[key]))
        if options == "nm":
            kept = (old.abs().unflatten(-1, (-1, 4)).argsort().argsort() >= 2).flatten(-2)
        else:
            kept = (old.double().norm(dim=2).argsort().argsort() >= old.shape[1] // 4)[..., None]
            if name == "gpt_oss":
                assert_same(pruned[f"{key}_bias"], model.state_dict()[f"{key}_bias"] * kept[..., 0])
        assert_same(new, old * kept)


@pytest.mark.parametrize("name", [name for name in FAMILIES | UNDESCRIBED if name not in WITHOUT_TOKENS])
def test_padding_keeps_the_old_logits_and_adds_no_likely_token(name, tmp_path):
    model = tiny_model(name)
    padded = edited(name, model, tmp_path, "pad --vocab --to 128")
    before, after = outputs(model), outputs(padded)
    assert after.shape[-1] == 128
    torch.testing.assert_close(after[..., :VOCABULARY], before, atol=1e-4, rtol=1e-4)
    assert after.softmax(-1)[..., VOCABULARY:].max() <= 1 / VOCABULARY
    tables = [module for key, module in padded.named_modules() if "embed_tokens" in key and hasattr(module, "weight")]
    assert all(len(table.weight) == 128 for table in tables)


def test_padding_is_refused_beside_a_tensor_that_may_count_tokens(tmp_path):
    tiny_model("olmoe").save_pretrained(tmp_path / "source")
    strange = {"model.token_mixer": torch.ones(4, VOCABULARY)}
    edit_safetensors(tmp_path / "source/model.safetensors", lambda tensors: tensors.update(strange))
    errors = run("pad", tmp_path / "source", "-o", tmp_path / "out", "--vocab", "--to", 128, status=1).stderr
    assert "'olmoe' model" in errors
    assert "model.token_mixer" in errors
    assert not (tmp_path / "out").exists()


def kill_a_quarter(model):
    """Zeroes the outgoing weights of other channels in each MLP and expert. Returns the widths that are left."""
    widths = {}
    for key, weight in model.named_parameters():
        is_down = re.search(r"(down_proj|c_proj|fc2|fc_out|lin2|wo|4h_to_h|output.dense)(\.weight)?$", key)
        if is_down and IN_MLP.search(key) and not TOWER.search(key):
            module = model.get_submodule(key.rpartition(".")[0])
            is_transposed = isinstance(module, Conv1D) or getattr(module, "is_transposed", False)
            is_transposed |= type(module).__name__ == "Llama4TextExperts"
            by_channel = weight.data if is_transposed else weight.data.mT
            for matrix in by_channel if weight.ndim == 3 else [by_channel]:
                matrix[torch.randperm(len(matrix))[: len(matrix) // 4]] = 0
            widths[key] = weight.numel() * 3 // 4
    return widths


@pytest.mark.parametrize(
    ("name", "is_original"),
    [(name, True) for name in FAMILIES if name not in FIXED_WIDTH] + [("mixtral", False), ("qwen2_moe", False)],
)
def test_narrowing_removes_the_dead_channels_of_every_mlp_and_expert(name, is_original, tmp_path):
    model = tiny_model(name)
    sizes = kill_a_quarter(model)
    assert sizes
    narrowed = edited(name, model, tmp_path, "prune --method mlp", is_original)
    assert {key: narrowed.get_parameter(key).numel() for key in sizes} == sizes
    torch.testing.assert_close(outputs(narrowed), outputs(model), atol=1e-4, rtol=1e-4)
    for key, old in model.named_parameters():
        assert not TOWER.search(key) or torch.equal(narrowed.get_parameter(key), old), key


@pytest.mark.parametrize("name", FIXED_WIDTH + list(UNDESCRIBED))
def test_narrowing_is_refused_by_name_where_it_is_not_described(name, tmp_path):
    tiny_model(name).save_pretrained(tmp_path / "source")
    done = run("prune", tmp_path / "source", "-o", tmp_path / "out", "--method", "mlp", "--by-weights", status=1)
    assert f"'{name}'" in done.stderr
    assert not (tmp_path / "out").exists()


def test_draft_layers_are_narrowed_with_the_others(tmp_path):
    tiny_model("qwen3_5_text").save_pretrained(tmp_path / "source")

    def add_draft(tensors):
        first = {key: tensor for key, tensor in tensors.items() if "layers.0.mlp" in key}
        tensors.update({"mtp." + key[key.index("layers.") :]: tensor for key, tensor in first.items()})

    edit_safetensors(tmp_path / "source/model.safetensors", add_draft)
    run("prune", tmp_path / "source", "-o", tmp_path / "out", "--method", "mlp", "--by-weights")
    assert load_file(tmp_path / "out/model.safetensors")["mtp.layers.0.mlp.up_proj.weight"].shape == (120, 64)
