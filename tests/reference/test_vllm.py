"""What vLLM's loaders need of a compressed-tensors export. `./dev vllm` checks the same with vLLM itself."""

import json
import re
import shutil

import pytest
from families import load_exactly, tiny_model
from harness import SAMPLE, run, tensors_of
from safetensors.torch import load_file, save_file

pytestmark = pytest.mark.filterwarnings("ignore")
WHOLE, FP8, INT4, INT8 = "float32", "fp8_e4m3fn", "int4_packed", "int8_packed"


def saved(name, folder, stacked=False, **settings):
    tiny_model(name, **settings).save_pretrained(folder / "in", save_original_format=not stacked)
    for file in SAMPLE.glob("tokenizer*"):
        shutil.copy(file, folder / "in")


def rename(folder, old, new):
    file = folder / "in/model.safetensors"
    save_file({name.replace(old, new): each.clone() for name, each in load_file(file).items()}, file, {"format": "pt"})


class Export:
    def __init__(self, folder, options):
        done = run("quantize", folder / "in", "-o", folder / "out", "--force", "--json", "--type", *options.split())
        self.said, self.report = done.stderr, json.loads(done.stdout)
        self.names_vllm = "vLLM" in self.report["load"]
        self.config = json.loads((folder / "out/config.json").read_text())
        self.settings = self.config["quantization_config"]

    def types(self, pattern):
        return {tensor["dtype"] for name, tensor in tensors_of(self.report).items() if re.search(pattern, name)}


def matches(entries, module):
    """As vLLM matches a target or an entry of `ignore`."""
    return any(re.match(entry[3:], module) if entry.startswith("re:") else entry == module for entry in entries)


@pytest.mark.parametrize(
    ("name", "options", "fused", "kind"),
    [
        ("llama", "fp8 --skip *.1.*.k_proj", r"\.1\..*[qkv]_proj", WHOLE),
        ("llama", "w4a16 --tensor-type *.up_proj=w8a16", "(gate|up)_proj", INT8),
        ("llama", "w4a16 --tensor-type *.v_proj=fp8", "[qkv]_proj", FP8),
        ("llama", "fp8 --only *.self_attn --skip *.q_proj", "[qkv]_proj", WHOLE),
        ("deepseek_v3", "fp8 --skip *.q_a_proj", "q_a_proj|kv_a_proj", WHOLE),
        ("qwen3_5_text", "fp8 --skip *.in_proj_z", "in_proj_(qkv|z)", WHOLE),
        ("llama4_text", "fp8 --skip *.3.*.experts.2.up_proj", r"\.3\..*\.experts\.", WHOLE),
    ],
)
def test_a_fused_layer_gets_its_most_precise_type(name, options, fused, kind, tmp_path):
    saved(name, tmp_path)
    export = Export(tmp_path, options)
    assert export.types(fused) == {kind}
    assert export.types("o_proj") == {INT4 if options.startswith("w4a16") else FP8}
    assert "vLLM fuses them" in export.said
    assert export.names_vllm
    load_exactly(name, tmp_path / "out")


def test_experts_that_no_group_fits_keep_their_layers_others_whole(tmp_path):
    saved("llama4_text", tmp_path, intermediate_size=48)
    export = Export(tmp_path, "w4a16")
    assert export.types(r"\.experts\.") == {WHOLE}
    assert export.names_vllm


@pytest.mark.parametrize(
    ("name", "options", "settings", "reason"),
    [
        ("llama", "fp8 --only *.q_proj", {}, "qkv_proj"),
        ("llama", "w4a16 --skip *.k_proj --tensor-type *.[qv]_proj=w4a16", {}, "qkv_proj"),
        ("deepseek_v3", "fp8 --only *.q_a_proj", {}, "fused_qkv_a_proj"),
        ("qwen3_5_text", "fp8 --only *.in_proj_a", {}, "in_proj_ba"),
        ("bloom", "w4a16", {}, "query_key_value.weight_packed"),
        ("cohere", "fp8", {"tie_word_embeddings": False}, "lm_head.weight"),
        ("mamba2", "fp8 --only lm_head", {}, "lm_head.weight_scale"),
        ("mixtral", "fp8", {"stacked": True}, ".mlp."),
        ("deepseek_v3", "fp8 --skip *.experts.*", {"stacked": True}, "experts.down_proj"),
        ("qwen3_vl", "fp8 --only *.merger.*", {}, "merger"),
    ],
)
def test_what_vllm_cannot_load_has_no_line_for_it(name, options, settings, reason, tmp_path):
    saved(name, tmp_path, **settings)
    (tmp_path / "in/preprocessor_config.json").write_text("{}")
    export = Export(tmp_path, options)
    assert list(export.report["load"]) == ["transformers"]
    assert re.search(f"for transformers alone.*{re.escape(reason)}", export.said)


def test_a_model_with_a_tower_needs_its_processor_and_the_published_names(tmp_path):
    saved("gemma3", tmp_path)
    (tmp_path / "in/preprocessor_config.json").write_text("{}")
    assert not Export(tmp_path, "fp8").names_vllm
    rename(tmp_path, "vision_tower.", "vision_tower.vision_model.")
    assert Export(tmp_path, "fp8").names_vllm
    (tmp_path / "in/preprocessor_config.json").unlink()
    assert not Export(tmp_path, "fp8").names_vllm


@pytest.mark.parametrize(("name", "prefix"), [("jamba", ""), ("mistral", "model.")])
def test_undescribed_families_and_bare_names_have_no_line(name, prefix, tmp_path):
    saved(name, tmp_path)
    rename(tmp_path, prefix, "")
    assert not Export(tmp_path, "fp8").names_vllm


@pytest.mark.parametrize(
    ("name", "glob", "asked"),
    [
        ("qwen2_moe", "*.experts.*", "model.layers.1.mlp.experts.0.gate_proj"),
        ("gpt_oss", "*.experts.*", "model.layers.1.mlp.experts.0.down_proj"),
        ("granitemoe", "*put_linear*", "model.layers.1.block_sparse_moe.experts.0.w1"),
    ],
)
def test_stacks_that_stay_whole_are_ignored_by_their_first_experts_names(name, glob, asked, tmp_path):
    saved(name, tmp_path, stacked=name == "qwen2_moe")
    export = Export(tmp_path, f"w4a16 --skip {glob}")
    assert matches(export.settings["ignore"], asked)
    packed = [key.removesuffix(".weight") for key, each in tensors_of(export.report).items() if each["dtype"] == INT4]
    assert packed
    assert not any(matches(export.settings["ignore"], module) for module in packed)
    load_exactly(name, tmp_path / "out")


def test_fused_layers_are_named_as_vllm_names_them(tmp_path):
    saved("qwen3_moe", tmp_path)
    settings = Export(tmp_path, "w4a16 --tensor-type *attn*=fp8 --skip *.0.mlp").settings
    assert matches(settings["ignore"], "model.layers.0.mlp.gate_up_proj")
    bits = {
        module: [
            each["weights"]["num_bits"]
            for each in settings["config_groups"].values()
            if matches(each["targets"], module)
        ]
        for module in ("model.layers.0.mlp.gate_up_proj", "model.layers.2.mlp.gate_up_proj")
    }
    assert list(bits.values()) == [[], [4]]


def test_deepseeks_routing_is_written_out(tmp_path):
    saved("deepseek_v3", tmp_path)
    config = Export(tmp_path, "fp8").config
    assert (config["topk_method"], config["scoring_func"]) == ("noaux_tc", "sigmoid")
