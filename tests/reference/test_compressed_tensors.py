"""w4a16, w8a16 and fp8, as written, against compressed-tensors and transformers."""

import json

import pytest
import torch
import transformers
from architecture_harness import MODELS, STRANGERS, logits, save_model
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationConfig, preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams
from harness import (
    SAMPLE,
    assert_same,
    continuation,
    dump,
    edit_safetensors,
    load_whole,
    logits_of,
    report,
    run,
    save_recipe,
    small_decoder,
    tensors_of,
)
from packing_harness import DTYPES, awkward_rows, quantized_file, rmse
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, CompressedTensorsConfig

pytestmark = pytest.mark.filterwarnings("ignore")
PRESETS = {"w4a16": "W4A16", "w8a16": "W8A16", "fp8": "FP8_DYNAMIC"}


def preset(kind, group=128):
    scheme = preset_name_to_scheme(PRESETS[kind], ["Linear"])
    scheme.format = "float-quantized" if kind == "fp8" else "pack-quantized"
    scheme.weights.group_size = None if kind == "fp8" else group
    return scheme


def settings_of(folder):
    return json.loads((folder / "config.json").read_text())["quantization_config"]


def types_of(folder):
    return {name: tensor["dtype"] for name, tensor in tensors_of(report("inspect", folder)).items()}


def assert_loads_as_read(folder, scratch, model_class=AutoModelForCausalLM, forward=logits_of):
    """transformers comes to the weights that Weightscope reads. Returns the model."""
    run("convert", folder, "-o", scratch / "decoded", "--dtype", "f32", "--force")
    model = load_whole(folder, model_class)
    assert forward(model).isfinite().all()  # The first pass decodes the weights.
    found = model.state_dict()
    for name, expected in load_whole(scratch / "decoded", model_class).state_dict().items():
        assert torch.equal(found[name], expected.to(found[name].dtype)), name
    return model


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("kind", "group"), [("w4a16", 128), ("w4a16", 32), ("w8a16", 64), ("fp8", None)])
def test_the_bytes_are_the_package_s_and_decode_to_the_preview(kind, group, dtype, tmp_path):
    largest = {"w4a16": 7.5, "w8a16": 127.5, "fp8": 448}[kind]
    steps = torch.arange(-1792.0, 1792) / 4
    ties = torch.stack([torch.cat([steps, steps / 512]).clamp(-largest, largest), torch.full((7168,), largest)], dim=1)
    tensors = {"a.weight": torch.randn(701, 384), "b.weight": awkward_rows(256), "ties.weight": ties.view(-1, 128)}
    if kind == "fp8":
        tensors |= {"odd.weight": torch.randn(901, 333), "long.weight": torch.randn(2, 200_003)}
    tensors = {name: tensor.to(dtype) for name, tensor in tensors.items()}
    stored, preview = quantized_file(tensors, tmp_path, "--type", kind, *(["--block-size", group] if group else []))
    scheme = preset(kind, group)
    compressor = BaseCompressor.get_value_from_registry(scheme.format)
    for name, tensor in tensors.items():
        module = name.removesuffix("weight")
        parts = {key.removeprefix(module): value for key, value in stored.items() if key.startswith(module)}
        groups = tensor.unflatten(1, (-1, group or tensor.shape[1]))
        scale, _ = calculate_qparams(groups.amin(2), groups.amax(2), scheme.weights)
        # In 16 bits the package would round each quotient twice, and miss the nearest code.
        expected = compressor.compress({"weight": tensor.float(), "weight_scale": scale.float()}, scheme)
        assert_same(parts, expected | {"weight_scale": scale})
        values = dump(tmp_path / "out.safetensors", name, tmp_path)
        assert_same(compressor.decompress(parts, scheme)["weight"], values.to(dtype))
        assert preview[name]["rmse"] == pytest.approx(rmse(values, tensor), rel=1e-5)
        assert preview[name]["zeros"] == (values == 0).sum()
        assert not values[tensor == 0].any()


@pytest.mark.parametrize("kind", PRESETS)
def test_the_config_is_the_preset_s(kind, tmp_path):
    small_decoder().bfloat16().save_pretrained(tmp_path / "plain")
    assert "rounded to nearest" in run("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--type", kind).stderr
    config = QuantizationConfig.model_validate(settings_of(tmp_path / "out"))
    assert [scheme.model_dump() for scheme in config.config_groups.values()] == [preset(kind).model_dump()]
    assert (config.format, config.ignore) == (preset(kind).format, ["lm_head"])
    assert_loads_as_read(tmp_path / "out", tmp_path)


@pytest.mark.parametrize("name", [name for name in MODELS | STRANGERS if name not in ("gpt2", "openai-gpt")])
def test_every_architecture_loads(name, tmp_path):
    _, model_class = save_model(name, tmp_path / "source")
    for kind in ["fp8"] if name in ("vit", "t5") else ["fp8", "w4a16"]:
        run("quantize", tmp_path / "source", "-o", tmp_path / kind, "--type", kind)
        assert_loads_as_read(tmp_path / kind, tmp_path, model_class, logits)


@pytest.mark.parametrize("kind", ["fp8", "w4a16"])
@pytest.mark.parametrize("family", ["mixtral", "qwen2_moe", "qwen3_moe"])
def test_experts_are_packed_and_routers_are_not(family, kind, tmp_path):
    sizes = {"num_local_experts": 3} if family == "mixtral" else {"num_experts": 3, "moe_intermediate_size": 128}
    sizes |= {"num_experts_per_tok": 2, "shared_expert_intermediate_size": 128}
    small_decoder(family, **sizes).save_pretrained(tmp_path / "plain")
    command = ("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--type", kind)
    assert "all experts by one scheme" in run(*command, "--skip", "*.experts.1", status=1).stderr
    run(*command)
    types = types_of(tmp_path / "out")
    assert "float32" not in {types[name] for name in types if ".experts." in name}
    assert {types[name] for name in types if name.endswith("gate.weight")} == {"float32"}
    assert_loads_as_read(tmp_path / "out", tmp_path)
    warnings = run(*command, "--force", "--skip", "*.experts.*", status=kind != "fp8").stderr
    assert ("will not load unquantized experts" in warnings) == (kind != "fp8")
    if kind == "fp8":
        assert_loads_as_read(tmp_path / "out", tmp_path)
    else:
        run(*command, "--force", "--tensor-type", "*.experts.*=w8a16")
        assert_loads_as_read(tmp_path / "out", tmp_path)


def test_conv1d_layers_are_refused(tmp_path):
    save_model("gpt2", tmp_path)
    assert "Conv1D" in run("quantize", tmp_path, "--dry-run", "--type", "fp8", status=1).stderr


def test_rows_that_do_not_divide_get_smaller_groups_or_none(tmp_path):
    small_decoder(hidden_size=192, intermediate_size=72).save_pretrained(tmp_path / "plain")
    done = run("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--type", "w4a16")
    assert "gets groups of 64" in done.stderr
    assert "Left unquantized, since their rows do not divide" in done.stderr
    assert "model.layers.1.mlp.down_proj" in settings_of(tmp_path / "out")["ignore"]
    expected = logits_of(assert_loads_as_read(tmp_path / "out", tmp_path))
    decoding = CompressedTensorsConfig(dequantize=True)
    assert_same(
        logits_of(AutoModelForCausalLM.from_pretrained(tmp_path / "out", quantization_config=decoding)), expected
    )
    refused = run("quantize", tmp_path / "plain", "--dry-run", "--type", "w4a16", "--only", "*.down_proj", status=1)
    assert "use fp8" in refused.stderr


@pytest.mark.parametrize("bare", [False, True])
def test_tensors_have_their_own_types(bare, tmp_path):
    small_decoder(num_hidden_layers=3, tie_word_embeddings=True).save_pretrained(tmp_path / "plain")
    if bare:
        weights = tmp_path / "plain/model.safetensors"
        renamed = {name.removeprefix("model."): tensor.clone() for name, tensor in load_file(weights).items()}
        save_file(renamed, weights, {"format": "pt"})
    own = ("--tensor-type", "*.down_proj=w8a16", "--tensor-type", "*.1.self_attn=fp8", "--skip", "*.2.*.o_proj")
    assert "vLLM" not in run("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--type", "w4a16", *own).stderr
    types = {name.removeprefix("model."): dtype for name, dtype in types_of(tmp_path / "out").items()}
    assert [types[f"layers.{n}.self_attn.o_proj.weight"] for n in range(3)] == ["int4_packed", "fp8_e4m3fn", "float32"]
    assert types["layers.1.mlp.down_proj.weight"] == "int8_packed"
    assert settings_of(tmp_path / "out")["format"] == "mixed-precision"
    assert_loads_as_read(tmp_path / "out", tmp_path)
    load_whole(tmp_path / "out", transformers.AutoModel)


def test_the_head_is_packed_on_request_unless_tied(tmp_path):
    for tied in (False, True):
        small_decoder(tie_word_embeddings=tied).save_pretrained(tmp_path / "plain")
        only = ("--only", "*.mlp.*", "--only", "model.layers.0") + (() if tied else ("--only", "lm_head"))
        run("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--force", "--type", "w8a16", *only)
        assert ("lm_head" in settings_of(tmp_path / "out")["ignore"]) == tied
        assert_loads_as_read(tmp_path / "out", tmp_path)


def test_a_tensors_type_must_match_a_tensor():
    assert (
        "matches no"
        in run("quantize", SAMPLE, "--dry-run", "--type", "fp8", "--tensor-type", "x=w4a16", status=1).stderr
    )


def test_later_steps_leave_a_config_that_loads(tmp_path):
    small_decoder(num_hidden_layers=3).save_pretrained(tmp_path / "plain")
    own = ("--tensor-type", "*.down_proj=w8a16")
    run("quantize", tmp_path / "plain", "-o", tmp_path / "first", "--type", "w4a16", *own)
    steps = [{"step": "drop_layers", "layers": "1"}]
    recipe = save_recipe(tmp_path, *steps)
    run("apply", tmp_path / "first", "-o", tmp_path / "shallow", "--recipe", recipe)
    assert len(assert_loads_as_read(tmp_path / "shallow", tmp_path).model.layers) == 2
    run("prune", tmp_path / "first", "-o", tmp_path / "pruned", "--method", "l1", "--only", "*.0.mlp.*")
    assert not hasattr(load_whole(tmp_path / "pruned").config, "quantization_config")


@pytest.mark.parametrize(("first", "second"), [("nf4", "w8a16"), ("w8a16", "nf4"), ("int8", "fp8"), ("fp8", "int8")])
def test_requantizing_warns_and_loads(first, second, tmp_path):
    run("quantize", SAMPLE, "-o", tmp_path / "first", "--type", first)
    done = run("quantize", tmp_path / "first", "-o", tmp_path / "out", "--type", second, "--skip", "model.layers.1")
    assert "quantizing again adds to the error" in done.stderr
    assert settings_of(tmp_path / "out")
    assert continuation(tmp_path / "out", "The ferry leaves").startswith(" the island at seven")


def test_scales_left_by_calibration_are_replaced(tmp_path):
    small_decoder().save_pretrained(tmp_path / "plain")
    stale = {"model.layers.0.mlp.up_proj.weight_scale": torch.ones(256, 1)}
    edit_safetensors(tmp_path / "plain/model.safetensors", lambda tensors: tensors.update(stale))
    run("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--type", "fp8")
    assert load_file(tmp_path / "out/model.safetensors")["model.layers.0.mlp.up_proj.weight_scale"].max() < 0.01


@pytest.mark.parametrize(
    ("kind", "bad", "message"),
    [("w4a16", torch.nan, "NaN or infinity"), ("fp8", torch.inf, "NaN or infinity"), ("w8a16", -65504, "a magnitude")],
)
def test_a_value_that_cannot_be_held_stops_the_export(kind, bad, message, tmp_path):
    weight = torch.randn(300, 1024).half()
    weight[250, 7] = bad
    save_file({"fc.weight": weight}, tmp_path / "a.safetensors")
    done = run("quantize", tmp_path / "a.safetensors", "-o", tmp_path / "out.safetensors", "--type", kind, status=1)
    assert f"'fc.weight' holds {message}" in done.stderr


@pytest.mark.parametrize("kind", PRESETS)
def test_a_real_model_in_shards_still_knows_its_facts(kind, download, tmp_path):
    source = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    run("quantize", source, "-o", tmp_path / "out", "--type", kind, "--shard-mb", 50)
    assert (tmp_path / "out/model.safetensors.index.json").exists()
    tokenizer = AutoTokenizer.from_pretrained(source)
    model = load_whole(tmp_path / "out")
    with torch.no_grad():
        token = model(**tokenizer("The president of the United States of", return_tensors="pt")).logits[0, -1].argmax()
    assert tokenizer.decode(token) == " America"
    name = "model.layers.29.self_attn.k_proj.weight"
    assert_same(model.state_dict()[name], dump(tmp_path / "out", name, tmp_path).bfloat16())
