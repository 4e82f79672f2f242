"""Checkpoints whose count is easy to get wrong: it is right, or it is not marked as exact."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from harness import (
    assert_reads,
    assert_same,
    counts_of,
    edit_json,
    edit_safetensors,
    load_whole,
    report,
    run,
    small_decoder,
    small_network,
    total_of,
)
from safetensors.torch import save_file
from torch import nn


def assert_counts(path, model):
    counts = counts_of(path)
    assert (counts["total"], counts["exact"]) == (total_of(model), True)


@pytest.mark.parametrize(
    ("keys", "models"),
    [
        (["model", "best_model"], 1),
        (["state_dict", "best_state_dict", "ema"], 1),
        (["net", "bestModelWeights"], 1),
        (["netG", "netG_avg"], 1),
        (["best_model", "last_model"], 1),
        (["ema_0999", "ema_09999"], 1),
        (["query_encoder", "passage_encoder"], 2),
        (["max_branch", "avg_branch"], 2),
        (["block", "last_block"], 2),
    ],
)
def test_a_copy_of_the_model_counts_once(keys, models, tmp_path):
    torch.save({key: small_network().state_dict() for key in keys}, tmp_path / "a.pt")
    assert_counts(tmp_path / "a.pt", nn.ModuleList(small_network() for _ in range(models)))


def test_an_averaged_model_is_a_copy_under_any_key(tmp_path):
    average = torch.optim.swa_utils.AveragedModel(small_network())
    torch.save({"student": small_network().state_dict(), "smooth": average.state_dict()}, tmp_path / "a.pt")
    assert_counts(tmp_path / "a.pt", small_network())
    torch.save({"smooth": average.state_dict()}, tmp_path / "a.pt")
    assert_counts(tmp_path / "a.pt", small_network())


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
@pytest.mark.parametrize("whole", [True, False])
def test_dynamically_quantized_recurrent_layers(dtype, whole, tmp_path):
    layers = [nn.LSTM(8, 12, 2, bidirectional=True), nn.GRU(8, 10), nn.Linear(24, 50)]
    model = nn.ModuleList([*layers, nn.LSTMCell(12, 20), nn.GRUCell(20, 6), nn.RNNCell(6, 7)])
    quantized = torch.ao.quantization.quantize_dynamic(model, dtype=dtype)
    torch.save(quantized if whole else quantized.state_dict(), tmp_path / "a.pt")
    assert_counts(tmp_path / "a.pt", model)


def test_a_head_beside_quantized_layers_is_counted(tmp_path):
    model = small_decoder()
    torch.save(torch.ao.quantization.quantize_dynamic(model, {"model.layers"}).state_dict(), tmp_path / "a.pt")
    assert_counts(tmp_path / "a.pt", model)


@pytest.mark.parametrize("left", [lambda values: torch.empty(0), lambda values: values.flatten()[:100]])
def test_a_model_that_was_not_gathered_is_not_exported(left, tmp_path):
    small_decoder().save_pretrained(tmp_path / "m")
    edit_safetensors(
        tmp_path / "m/model.safetensors",
        lambda tensors: tensors.update({name: left(values) for name, values in tensors.items() if values.ndim > 1}),
    )
    assert not counts_of(tmp_path / "m")["exact"]
    assert "gather the model" in run("convert", tmp_path / "m", "-o", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["model_world_size_2_rank_{}.pt", "checkpoint-rank-{}.pt", "rank{:02}/model.pt"])
def test_rank_files_are_not_counted_as_exact(name, tmp_path):
    for rank in range(2):
        (tmp_path / name.format(rank)).parent.mkdir(exist_ok=True)
        torch.save(small_network().state_dict(), tmp_path / name.format(rank))
        torch.save({"rng": {"cpu": torch.get_rng_state()}}, tmp_path / f"extra_state_world_size_2_rank_{rank}.pt")
    for opened in (tmp_path / name.format(1), (tmp_path / name.format(0)).parent):
        counts = counts_of(opened)
        assert (counts["total"], counts["exact"]) == (total_of(small_network()), False)


def test_a_rank_in_the_name_of_an_adapter_is_no_share(tmp_path):
    for rank in (1, 16):
        torch.save(small_network().state_dict(), tmp_path / f"lora_rank_{rank}.pt")
    assert_counts(tmp_path / "lora_rank_1.pt", small_network())


@pytest.mark.parametrize(("other", "exact"), [("encoder.fp16.pt", True), ("decoder.pt", False)])
def test_one_of_several_files_may_be_a_part_of_the_model(other, exact, tmp_path):
    for name in ("encoder.pt", other):
        torch.save(small_network().state_dict(), tmp_path / name)
    assert counts_of(tmp_path)["exact"] == exact


def test_integers_of_no_known_layout_put_the_count_in_doubt(tmp_path):
    tensors = {"fc.weight": torch.randn(8, 8), "attn.mask": torch.ones(8, 8, dtype=torch.uint8)}
    save_file(tensors, tmp_path / "a")
    assert counts_of(tmp_path / "a")["exact"]
    save_file(tensors | {"mlp.bits": torch.ones(8, 8, dtype=torch.int32)}, tmp_path / "a")
    assert not counts_of(tmp_path / "a")["exact"]


def test_a_whole_set_under_a_stale_index(tmp_path):
    model, index = small_decoder(), "model.safetensors.index.json"
    model.save_pretrained(tmp_path / "old", max_shard_size="300KB")
    model.save_pretrained(tmp_path / "m", max_shard_size="1MB")
    shutil.copy(tmp_path / "old" / index, tmp_path / "m")
    assert_counts(tmp_path / "m", model)
    # With one of its shards there, the index may be the newer, and its download unfinished.
    shutil.copy(
        tmp_path / "old" / min(json.loads((tmp_path / "m" / index).read_text())["weight_map"].values()), tmp_path / "m"
    )
    assert "open model-00001-of-00002.safetensors" in run("inspect", tmp_path / "m", status=1).stderr
    assert_counts(tmp_path / "m/model-00001-of-00002.safetensors", model)


def test_shards_are_read_as_transformers_reads_them(tmp_path):
    model, index = small_decoder(), tmp_path / "m/model.safetensors.index.json"
    model.save_pretrained(tmp_path / "m", max_shard_size="1MB")
    places = json.loads(index.read_text())["weight_map"]
    first, second = sorted(set(places.values()))
    del places["model.norm.weight"]
    edit_json(index, weight_map={name: first if shard == second else second for name, shard in places.items()})
    assert_counts(tmp_path / "m", load_whole(tmp_path / "m"))
    run("convert", tmp_path / "m", "-o", tmp_path / "out")
    assert_same(load_whole(tmp_path / "out").state_dict(), model.state_dict())


def test_the_index_decides_between_two_tensors_of_one_name(tmp_path, tmp_path_factory):
    save_file({"a": torch.ones(2), "b": torch.zeros(3)}, tmp_path / "first")
    save_file({"b": torch.ones(3)}, tmp_path / "second")
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": "first", "b": "second"}}))
    assert_reads(tmp_path, {"a": torch.ones(2), "b": torch.ones(3)}, tmp_path_factory.mktemp("dumps"))


def test_one_model_for_several_libraries_gets_no_warning(tmp_path):
    save_file(small_network().state_dict(), tmp_path / "model.safetensors")
    torch.save(small_network().state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "tf_model.h5").touch()
    assert not run("inspect", tmp_path).stderr


def environment_with(home, variables):
    names = ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME")
    return {name: value for name, value in os.environ.items() if name not in names} | {"HOME": str(home)} | variables


@pytest.mark.parametrize(
    "variables",
    [
        {"HUGGINGFACE_HUB_CACHE": "~/older", "HF_HOME": "~/other"},
        {"HF_HUB_CACHE": "${HOME}/new/$NOT_SET", "HUGGINGFACE_HUB_CACHE": "~/older"},
        {"HF_HOME": "~/models"},
        {"XDG_CACHE_HOME": "$HOME/cache"},
    ],
)
def test_the_cache_is_where_huggingface_hub_has_it(variables, tmp_path):
    environment = environment_with(tmp_path, variables)
    script = "from huggingface_hub import constants; print(constants.HF_HUB_CACHE)"
    cache = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip()
    snapshot = tmp_path / cache / "models--org--name/snapshots/abc"
    assert snapshot.is_relative_to(tmp_path)
    snapshot.mkdir(parents=True)
    save_file({"fc.weight": torch.ones(33, 100)}, snapshot / "model.safetensors")
    assert "3,300" in run("inspect", "org/name", env=environment).stdout


def test_a_revision_without_weights_leads_to_the_one_with_them(tmp_path):
    repository, environment = tmp_path / "models--org--name", environment_with(tmp_path, {"HF_HUB_CACHE": "~"})
    for folder in ("snapshots/0ld", "snapshots/abc", "refs"):
        (repository / folder).mkdir(parents=True)
    save_file({"fc.weight": torch.ones(33, 100)}, repository / "snapshots/0ld/model.safetensors")
    for name in ("config.json", "model.safetensors.index.json"):
        (repository / "snapshots/abc" / name).write_text("{}")
    assert "3,300" in run("inspect", "org/name", env=environment).stdout
    (repository / "refs/main").write_text("abc")
    assert f"open {repository}/snapshots/0ld" in run("inspect", "org/name", env=environment, status=1).stderr


@pytest.mark.parametrize(
    "linears", [["classifier.1"], ["module.fc"], ["head.fc"], ["classifier.0", "classifier.3", "classifier.10"]]
)
def test_the_last_linear_layer_of_a_convolutional_network_is_its_head(tmp_path, linears):
    tensors = {f"{name}.weight": torch.randn(5, 8) for name in ["se.fc", *linears]}
    torch.save(tensors | {"conv.weight": torch.randn(8, 3, 3, 3)}, tmp_path / "a.pt")
    heads = [each["name"] for each in report("inspect", tmp_path / "a.pt")["tensors"] if each["role"] == "head"]
    assert heads == [f"{linears[-1]}.weight"]
