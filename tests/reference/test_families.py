"""Each family's description, against the model that transformers builds."""

import dataclasses
import json
import re

import pytest
import torch
from families import FAMILIES, UNDESCRIBED, descriptions, load_exactly, outputs, tiny_model
from harness import ROOT, counts_of, report, run, tensors_of, total_of
from safetensors.torch import load_file, save_file
from transformers import CONFIG_MAPPING, GitConfig, GitForCausalLM

TOWER = re.compile(r"vision|visual|modal_projector")
ROUTER = re.compile(r"\.(gate|router|shared_expert_gate)\.")
DESCRIBED = {name: facts for name, facts in descriptions().items() if "axes" in facts or "language_model" in facts}


def active_in(model):
    config = model.config.get_text_config()
    stacks = [weight for name, weight in model.named_parameters() if ".experts." in name]
    chosen = getattr(config, "num_experts_per_tok", None) or getattr(config, "top_k_experts", None)
    return total_of(model) - sum(stack[chosen:].numel() for stack in stacks)


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config.get("text_config", config))
    (folder / "config.json").write_text(json.dumps(config))


def test_every_description_has_a_model():
    assert DESCRIBED.keys() - FAMILIES.keys() == {"qwen3_vl_text"}
    assert not UNDESCRIBED.keys() & DESCRIBED.keys()


def test_the_manuals_table_is_current():
    assert run("--print-families").stdout in (ROOT / "docs/formats.md").read_text()


@pytest.mark.parametrize("name", DESCRIBED)
def test_defaults_are_those_of_transformers(name):
    facts = DESCRIBED[name]
    theirs = {field.name: field.default for field in dataclasses.fields(CONFIG_MAPPING[name])}
    # The keys of a tower, and those that a GGUF sets, are not read from this config.
    own = {key: value for key, value in facts.items() if key not in ("mmproj", "llama_cpp")}
    read = set(re.findall(r"\$(\w+)", json.dumps(own))) | facts.get("defaults", {}).keys() | {"tie_word_embeddings"}
    for key in read & theirs.keys():
        usual = theirs[key] if isinstance(theirs[key], int | float | str) else None
        assert facts.get("defaults", {}).get(key, False) == (usual or False), key


@pytest.mark.parametrize("name", FAMILIES | UNDESCRIBED)
def test_parts_counts_and_shapes_in_both_layouts(name, tmp_path):
    model = tiny_model(name)
    for is_original in (True, False):
        folder = tmp_path / str(is_original)
        model.save_pretrained(folder, save_original_format=is_original)
        counts = counts_of(folder)
        assert (counts["total"], counts["active"]) == (total_of(model), active_in(model))
        for key, tensor in tensors_of(report("inspect", folder)).items():
            part = tensor["part"].split(".")
            assert (part[0] in ("vision", "projector")) == bool(TOWER.search(key)), key
            if TOWER.search(key) or name == "resnet":
                continue
            assert (part[0] == "router") == bool(ROUTER.search(key)), key
            if ".experts." in key or "put_linear" in key.replace("shared_mlp.input", "").replace("mlp.output", ""):
                assert part[0] == "experts", key
                assert tensor["role"] in ("linear", "bias"), key
            if re.search(r"(layers?|h|block)\.\d+\.", key) and "feature_extractor" not in key:
                assert tensor["part_inferred"] == (name in UNDESCRIBED), key
        done = run("check", folder, "--json")
        assert [each for each in json.loads(done.stdout)["findings"] if each["severity"] == "error"] == []
        assert done.stderr == ""


@pytest.mark.parametrize(
    ("name", "key", "size", "tensor"),
    [
        ("mixtral", "intermediate_size", 128, "experts.0.w1"),
        ("granitemoe", "num_local_experts", 4, "input_linear"),
        ("deepseek_v3", "kv_lora_rank", 32, "kv_b_proj"),
        ("gemma3", "head_dim", 32, "q_norm"),
        ("mamba2", "state_size", 16, "conv1d"),
        ("phi3", "num_key_value_heads", 4, "qkv_proj"),
    ],
)
def test_a_config_of_other_sizes_is_an_error(name, key, size, tensor, tmp_path):
    tiny_model(name).save_pretrained(tmp_path)
    edit_config(tmp_path, lambda config: config.update({key: size}))
    findings = json.loads(run("check", tmp_path, "--json", status=3).stdout)["findings"]
    assert any(tensor in (each["tensor"] or "") and "config calls for" in each["message"] for each in findings)


def test_a_size_that_is_no_number_is_named(tmp_path):
    tiny_model("llama").save_pretrained(tmp_path)
    edit_config(tmp_path, lambda config: config.update(head_dim="wide"))
    assert "no usable size as head_dim" in run("check", tmp_path, status=3).stdout


def test_active_parameters_are_unknown_without_a_config(tmp_path):
    tiny_model("mixtral").save_pretrained(tmp_path / "model")
    (tmp_path / "model/model.safetensors").rename(tmp_path / "alone.safetensors")
    listing = report("inspect", tmp_path / "alone.safetensors")
    assert listing["parameters"]["active"] is None
    assert tensors_of(listing)["model.layers.0.block_sparse_moe.gate.weight"]["part"] == "router"


def test_draft_layers_are_no_surplus(tmp_path):
    tiny_model("deepseek_v3").save_pretrained(tmp_path)
    edit_config(tmp_path, lambda config: config.update(num_hidden_layers=3, num_nextn_predict_layers=1))
    assert not [each for each in report("check", tmp_path)["findings"] if "calls for" in each["message"]]
    assert tensors_of(report("inspect", tmp_path))["model.layers.3.mlp.gate.weight"]["part"] == "draft.router"


def test_a_lone_vision_model_is_no_tower(tmp_path):
    tiny_model("llava").save_pretrained(tmp_path / "model")
    tensors = load_file(tmp_path / "model/model.safetensors")
    save_file({key: value for key, value in tensors.items() if "vision" in key}, tmp_path / "tower.safetensors")
    parts = {tensor["part"] for tensor in report("inspect", tmp_path / "tower.safetensors")["tensors"]}
    assert "mlp.up" in parts


TWO_STACKS = ["bart", "t5", "whisper"]
FIXED = ["dinov2", "dinov2_with_registers", "resnet"]


def skip_layer(model, index):
    def skip(_, arguments, output):
        return (arguments[0], *output[1:]) if isinstance(output, tuple | list) else arguments[0]

    stack = next(
        module
        for name, module in model.named_modules()
        if re.search(r"(layers?|\.h)$", name) and isinstance(module, torch.nn.ModuleList)
        if not TOWER.search(name) and "feature_extractor" not in name
    )
    stack[index].register_forward_hook(skip)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in TWO_STACKS + FIXED])
def test_dropping_a_layer_computes_what_skipping_it_does(name, tmp_path):
    model = tiny_model(name)
    model.save_pretrained(tmp_path / "source")
    # Published configs leave the pattern to the class, where dropping a layer would shift it.
    if not name.startswith("gemma4"):
        edit_config(tmp_path / "source", lambda config: [config.pop(key, 0) for key in ("layer_types", "moe_layers")])
    run("convert", tmp_path / "source", "-o", tmp_path / "out", "--drop-layers", 0)
    skip_layer(model, 0)
    torch.testing.assert_close(outputs(load_exactly(name, tmp_path / "out")), outputs(model), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", TWO_STACKS + FIXED + list(UNDESCRIBED))
def test_dropping_is_refused_where_it_is_not_described(name, tmp_path):
    tiny_model(name).save_pretrained(tmp_path / "source")
    done = run("convert", tmp_path / "source", "-o", tmp_path / "out", "--drop-layers", 0, status=1)
    assert name in done.stderr.replace(str(tmp_path), "") or "stages" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("layers", "cause"), [("2", "keys and values of layer 2"), ("5", "layer 4 the same settings")])
def test_a_layer_that_others_depend_on_stays(layers, cause, tmp_path):
    tiny_model("gemma4_text").save_pretrained(tmp_path / "source")
    assert (
        cause in run("convert", tmp_path / "source", "-o", tmp_path / "out", "--drop-layers", layers, status=1).stderr
    )


def test_draft_layers_follow_the_others(tmp_path):
    tiny_model("deepseek_v3").save_pretrained(tmp_path / "source")
    edit_config(tmp_path / "source", lambda config: config.update(num_hidden_layers=3, num_nextn_predict_layers=1))
    run("convert", tmp_path / "source", "-o", tmp_path / "out", "--drop-layers", -1)
    before, after = (load_file(tmp_path / folder / "model.safetensors") for folder in ("source", "out"))
    assert torch.equal(after["model.layers.2.mlp.gate.weight"], before["model.layers.3.mlp.gate.weight"])


@pytest.mark.parametrize("tensor", ["model.embed_tokens.weight", "model.norm.weight"])
def test_a_tensor_that_no_model_can_lack(tensor, tmp_path):
    tiny_model("llama").save_pretrained(tmp_path / "source")
    run("convert", tmp_path / "source", "-o", tmp_path / "out", "--drop", tensor)
    assert tensor in run("check", tmp_path / "out", status=3).stdout


def test_weights_of_another_family_are_an_error(tmp_path):
    tiny_model("gpt2").save_pretrained(tmp_path)
    tiny_model("llama").config.save_pretrained(tmp_path)
    assert "layers of a llama model" in run("check", tmp_path, status=3).stdout


@pytest.mark.parametrize(("name", "end"), [("deepseek_v3", "correction_bias"), ("mamba2", "A_log")])
def test_a_cast_keeps_what_runtimes_hold_in_float32(name, end, tmp_path):
    tiny_model(name).save_pretrained(tmp_path / "source")
    run("convert", tmp_path / "source", "-o", tmp_path / "out", "--dtype", "bf16")
    cast = load_file(tmp_path / "out/model.safetensors")
    assert {tensor.dtype for key, tensor in cast.items() if key.endswith(end)} == {torch.float32}
    assert {tensor.dtype for key, tensor in cast.items() if key.endswith("weight")} == {torch.bfloat16}


def test_a_tower_beside_a_language_model_of_other_names(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    GitForCausalLM(GitConfig(vision_config=sizes, vocab_size=99, **sizes)).save_pretrained(tmp_path)
    for key, tensor in tensors_of(report("inspect", tmp_path)).items():
        assert tensor["part"].startswith("vision") == ("image_encoder" in key), key
