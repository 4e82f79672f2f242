"""Renaming and dropping tensors, and editing metadata."""

import json
import shutil

import pytest
import torch
from harness import SAMPLE, assert_same, load_whole, report, run, save_recipe, small_decoder, small_network, tensors_of
from safetensors import safe_open
from safetensors.torch import load_file, save_file


@pytest.fixture
def source(tmp_path):
    names = ["module.layers.1.weight", "module.layers.10.weight", "module_b.weight"]
    save_file({name: torch.randn(4, 64) for name in names}, tmp_path / "in.safetensors", {"author": "a", "old": "b"})
    return tmp_path / "in.safetensors"


def metadata_of(path):
    with safe_open(path, "pt") as file:
        return file.metadata()


def ties_of(path):
    return {name: tensor.get("tied_to") for name, tensor in tensors_of(report("inspect", path)).items()}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--strip-prefix", "module."], ["layers.1", "layers.10", "module_b"]),
        (["--strip-prefix", "module"], ["layers.1", "layers.10", "module_b"]),
        (["--rename", "module.layers.1=first"], ["first", "module.layers.10", "module_b"]),
        (["--rename", "module_=", "--rename", "=x."], ["x.module.layers.1", "x.module.layers.10", "x.b"]),
    ],
)
def test_renaming(options, names, source, tmp_path):
    result = report("convert", source, "-o", tmp_path / "out.safetensors", *options)
    before = load_file(source)
    pairs = dict(zip(sorted(before), (f"{name}.weight" for name in names), strict=True))
    assert_same(load_file(tmp_path / "out.safetensors"), {pairs[name]: tensor for name, tensor in before.items()})
    assert result["renamed"] == [{"from": old, "to": new} for old, new in pairs.items() if old != new]


def test_a_packed_weight_takes_its_parts_along(source, tmp_path):
    packed, output = tmp_path / "packed.safetensors", tmp_path / "out.safetensors"
    run("quantize", source, "-o", packed, "--type", "nf4")
    run("convert", packed, "-o", output, "--strip-prefix", "module.", "--drop", "module_b")
    kept = {name[7:]: tensor for name, tensor in load_file(packed).items() if name.startswith("module.")}
    assert_same(load_file(output), kept)
    assert "is packed" in run("convert", packed, "--dry-run", "--rename", "module_b.weight=b", status=1).stderr


@pytest.mark.parametrize(
    ("options", "ties"),
    [
        (["--drop", "a"], {"b.weight": None, "c.weight": "b.weight"}),
        (["--drop", "b"], {"a.weight": None, "c.weight": "a.weight"}),
        (["--drop", "[ab]"], {"c.weight": None}),
        (["--drop", "a", "--rename", "c=a"], {"a.weight": "b.weight", "b.weight": None}),
        (["--rename", "a=z"], {"b.weight": "z.weight", "c.weight": "z.weight", "z.weight": None}),
    ],
)
def test_ties(options, ties, tmp_path):
    shared = torch.randn(5, 5)
    torch.save({f"{name}.weight": shared for name in "abc"}, tmp_path / "in.pt")
    run("convert", tmp_path / "in.pt", "-o", tmp_path / "out.safetensors", *options)
    assert_same(load_file(tmp_path / "out.safetensors"), dict.fromkeys(ties, shared))
    assert ties_of(tmp_path / "out.safetensors") == ties


@pytest.mark.parametrize(
    ("options", "head"), [(["--drop", "*.embed_tokens"], "lm_head"), (["--rename", "lm_head=out"], "out")]
)
def test_a_folder_keeps_a_head_that_loading_cannot_restore(options, head, tmp_path):
    model = small_decoder(tie_word_embeddings=True)
    model.config.save_pretrained(tmp_path / "in")
    torch.save(model.state_dict(), tmp_path / "in/pytorch_model.bin")
    assert "config" in run("convert", tmp_path / "in", "-o", tmp_path / "out", *options).stderr
    assert_same(load_file(tmp_path / "out/model.safetensors")[f"{head}.weight"], model.lm_head.weight.data)


def test_a_wrapper_is_stripped_once(tmp_path):
    model = small_decoder()
    model.config.save_pretrained(tmp_path / "in")
    torch.save({"model": model.state_dict()}, tmp_path / "in/pytorch_model.bin")
    run("convert", tmp_path / "in", "-o", tmp_path / "out", "--strip-prefix", "model.")
    assert_same(load_file(tmp_path / "out/model.safetensors"), dict(model.state_dict()))


def test_dropping_the_optimizer(tmp_path):
    network = small_network()
    optimizer = torch.optim.Adam(network.parameters())
    network(torch.randn(2, 3, 4, 4)).sum().backward()
    optimizer.step()
    torch.save({"model": network.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "in.pt")
    output = tmp_path / "out.safetensors"
    done = run("convert", tmp_path / "in.pt", "-o", output, "--drop-optimizer", "--strip-prefix", "model.")
    assert_same(load_file(output), dict(network.state_dict()))
    assert "Dropped 15 tensors: optimizer.state.0.exp_avg" in done.stdout
    assert "Renamed 8 tensors: model.0.weight to 0.weight" in done.stdout
    assert "no use for" not in done.stderr


def test_an_edit_of_names_does_not_shadow_its_source(tmp_path):
    model = small_decoder()
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    done = run("convert", tmp_path, "-o", tmp_path / "model.safetensors", "--drop-layers", "1", status=1)
    assert "loaded instead" in done.stderr


def test_safetensors_metadata(source, tmp_path):
    output = tmp_path / "out.safetensors"
    done = run("convert", source, "-o", output, "--set", "a.b=x=1", "--unset", "old", "--unset", "absent")
    assert metadata_of(output) == {"format": "pt", "author": "a", "a.b": "x=1"}
    assert "no 'absent' to remove" in done.stderr


def test_config_keys(tmp_path):
    values = {"use_cache": "false", "a.b": "[1, 2]", "a.c": "plain, text", "a.d": '"7"', "a.e": "1, 2", "a.f": "null"}
    options = [word for key, value in values.items() for word in ("--set-config", f"{key}={value}")]
    run("convert", SAMPLE, "-o", tmp_path / "out", *options, "--unset-config", "architectures", "--unset-config", "x.y")
    expected = json.loads((SAMPLE / "config.json").read_text())
    del expected["architectures"]
    expected |= {"use_cache": False, "a": {"b": [1, 2], "c": "plain, text", "d": "7", "e": "1, 2", "f": None}}
    assert json.loads((tmp_path / "out/config.json").read_text()) == expected
    assert load_whole(tmp_path / "out").config.use_cache is False


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--rename", "model.layers.0=model.layers.1"], 1, "would both be named"),
        (["--rename", "absent=x"], 1, "no tensor's name starts with"),
        (["--strip-prefix", "model.norm.weight"], 1, "cannot be named"),
        (["--rename", "model"], 2, "joined by '='"),
        (["--drop", "absent"], 1, "matches no tensor"),
        (["--drop", "*"], 1, "no tensor would be left"),
        (["--set", "weightscope.conv1d=true"], 2, "the export sets it"),
        (["--set-config", "use_cache=False"], 2, "is not JSON"),
        (["--set-config", "hidden_size=1,5"], 1, "is a JSON number"),
        (["--set-config", "hidden_size.x=1"], 1, "no keys of its own"),
        (["--set-config", "a..b=1"], 2, "is not a key"),
    ],
)
def test_wrong_requests(options, status, message):
    assert message in run("convert", SAMPLE, "--dry-run", *options, status=status).stderr


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"step": "drop_layers"}, "which layers"),
        ({"step": "rename"}, "Give the prefix"),
        ({"step": "drop"}, "what to drop"),
        ({"step": "metadata"}, "Give the key"),
        ({"step": "merge"}, "Choose the LoRA adapter"),
        ({"step": "narrow"}, "one amount"),
        ({"step": "metadata", "file": "../config.json", "key": "a", "value": "1"}, "no JSON file"),
    ],
)
def test_incomplete_steps(step, message, tmp_path):
    assert message in run("apply", SAMPLE, "--dry-run", "--recipe", save_recipe(tmp_path, step), status=1).stderr


def test_a_saved_recipe_replays(source, tmp_path):
    first, second, recipe = tmp_path / "a.safetensors", tmp_path / "b.safetensors", tmp_path / "recipe.json"
    options = ["--drop", "*.10", "--drop-optimizer", "--rename", "module.=net.", "--set", "a=1", "--unset", "old"]
    run("convert", source, "-o", first, *options, "--save-recipe", recipe)
    run("apply", shutil.copy(source, tmp_path / "copy.safetensors"), "-o", second, "--recipe", recipe)
    assert first.read_bytes() == second.read_bytes()
    assert load_file(second).keys() == {"net.layers.1.weight", "module_b.weight"}
