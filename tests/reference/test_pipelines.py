"""Folders of diffusers and sentence-transformers as one model, and the LoRAs of diffusion models."""

import json
import shutil

import diffusers
import peft
import pytest
import torch
import transformers
from diffusers.loaders.lora_conversion_utils import _maybe_map_sgm_blocks_to_diffusers
from format_harness import assert_has_parameters, assert_opens_in_window, parameters_of, randomized
from harness import SAMPLE, counts_of, edit_json, report, run
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from torch import nn

COMPONENTS = ("unet", "vae", "text_encoder")


def small_unet():
    blocks = {
        "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D"],
        "up_block_types": ["CrossAttnUpBlock2D", "UpBlock2D"],
    }
    return randomized(
        diffusers.UNet2DConditionModel(
            8, block_out_channels=[8, 16], norm_num_groups=4, cross_attention_dim=64, **blocks
        )
    )


@pytest.fixture
def pipe(tmp_path):
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "vocab_size": 600,
    }
    encoder = randomized(transformers.CLIPTextModel(transformers.CLIPTextConfig(**sizes)))
    vae = randomized(diffusers.AutoencoderKL(block_out_channels=[8], norm_num_groups=4))
    scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SAMPLE)
    made = diffusers.StableDiffusionPipeline(vae, encoder, tokenizer, small_unet(), scheduler, None, None, None, False)
    made.save_pretrained(tmp_path / "pipe", max_shard_size="200KB")
    return made


def weights_of(pipe):
    return parameters_of(nn.ModuleDict({name: getattr(pipe, name) for name in COMPONENTS}))


def exported(command, tmp_path, *options):
    line = report(command, tmp_path / "pipe", "-o", tmp_path / "out", *options)["load"]["diffusers"]
    return eval(line, {"diffusers": diffusers})


def test_a_pipeline_counts_as_its_components(pipe, tmp_path):
    weights = weights_of(pipe)
    for path in (tmp_path / "pipe", tmp_path / "pipe/model_index.json"):
        counts = counts_of(path)
        assert (counts["total"], counts["exact"]) == (sum(values.numel() for values in weights.values()), True)
    run("convert", tmp_path / "pipe", "-o", tmp_path / "all.safetensors")
    torch.testing.assert_close(load_file(tmp_path / "all.safetensors"), weights)
    shutil.rmtree(tmp_path / "pipe/unet")
    assert not counts_of(tmp_path / "pipe")["exact"]
    assert "unet has no weights" in run("inspect", tmp_path / "pipe").stderr
    edit_json(tmp_path / "pipe/model_index.json", unet=[None, None], vae=[None, None])
    own = {name: values for name, values in weights.items() if name.startswith("text")}
    assert_has_parameters(tmp_path / "pipe", own, tmp_path, in_window=True)


def test_an_edit_of_one_component_exports_the_whole_pipeline(pipe, tmp_path):
    (tmp_path / "pipe/vae/secret.txt").write_text("no part of the model")
    for options in ([], ["--force", "--shard-mb", "1"]):
        loaded = exported("prune", tmp_path, "--method", "l1", "--amount", "50%", "--only", "unet.*.to_q", *options)
        for name, values in weights_of(loaded).items():
            kept = values != 0
            assert torch.equal(values[kept], weights_of(pipe)[name][kept]) if "to_q" in name else kept.all()
            assert kept.float().mean() == (0.5 if name.startswith("unet") and "to_q" in name else 1), name
    assert loaded.scheduler.config.steps_offset == 1
    assert loaded.tokenizer.encode("The cat") == pipe.tokenizer.encode("The cat")
    assert not (tmp_path / "out/vae/secret.txt").exists()


@pytest.mark.parametrize("kind", ["nf4", "w8a16"])
def test_quantizing_packs_the_text_encoder_and_casting_undoes_it(kind, pipe, tmp_path):
    tokens = torch.arange(9)[None]
    loaded, expected = exported("quantize", tmp_path, "--type", kind), pipe.text_encoder(tokens)[0]
    assert "quantization_config" in (tmp_path / "out/text_encoder/config.json").read_text()
    assert 0 < (loaded.text_encoder(tokens)[0] - expected).norm() < 0.1 * expected.norm()
    run("convert", tmp_path / "out", "-o", tmp_path / "plain", "--dtype", "f32")
    plain = diffusers.DiffusionPipeline.from_pretrained(tmp_path / "plain").text_encoder
    torch.testing.assert_close(plain(tokens)[0], loaded.text_encoder(tokens)[0], atol=1e-3, rtol=1e-2)


@pytest.mark.usefixtures("pipe")
def test_what_a_pipeline_would_not_load_is_refused(tmp_path):
    def refusal(command, *options, to="out"):
        return run(command, tmp_path / "pipe", "-o", tmp_path / to, *options, status=1).stderr

    assert "would not load" in refusal("quantize", "--type", "nf4", "--only", "unet.*")
    assert "folder of a component" in refusal("prune", "--method", "mlp")
    assert "folder of a component" in refusal("convert", to="out.gguf")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pipe"]


def test_sentence_transformers_with_every_module_in_a_subfolder(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SAMPLE)
    routes = [[modules.StaticEmbedding(tokenizer, embedding_dim=8), modules.Dense(8, 4)] for _ in range(2)]
    model = SentenceTransformer(modules=[modules.Router.for_query_document(*routes)], device="cpu")
    model.save(str(tmp_path / "in"), create_model_card=False)
    assert counts_of(tmp_path / "in")["total"] == sum(values.numel() for values in model.parameters())
    run("convert", tmp_path / "in", "-o", tmp_path / "out")
    loaded = SentenceTransformer(str(tmp_path / "out"), device="cpu")
    for encode in ("encode_query", "encode_document"):
        torch.testing.assert_close(
            *(getattr(each, encode)(["a cat"], convert_to_tensor=True) for each in (loaded, model))
        )


def kohya_tensors(named_layers, alpha):
    tensors = {}
    for name, layer in named_layers.items():
        outputs, inputs, *kernel = layer.weight.shape
        tensors[f"{name}.lora_down.weight"] = torch.randn(2, inputs, *kernel)
        tensors[f"{name}.lora_up.weight"] = torch.randn(outputs, 2, *(1 for _ in kernel))
        tensors[f"{name}.alpha"] = torch.tensor(alpha)
    return tensors


def layers_of(model, prefix, *endings):
    return {
        f"{prefix}_{name.replace('.', '_')}": layer for name, layer in model.named_modules() if name.endswith(endings)
    }


def assert_merges_as_diffusers(pipe, adapter, tmp_path):
    before = weights_of(pipe)
    pipe.load_lora_weights(adapter.parent, weight_name=adapter.name, unet_config=pipe.unet.config)
    pipe.fuse_lora()
    pipe.unload_lora_weights()
    assert any(not torch.equal(values, before[name]) for name, values in weights_of(pipe).items())
    torch.testing.assert_close(weights_of(exported("convert", tmp_path, "--merge", adapter)), weights_of(pipe))


def test_kohyas_lora_is_counted_and_merged(pipe, tmp_path):
    layers = layers_of(pipe.unet, "lora_unet", "to_k", "to_out.0", "net.0.proj", "proj_in", "conv1")
    tensors, adapter = kohya_tensors(layers, 0.5), tmp_path / "style.safetensors"
    save_file(tensors, adapter)
    factors = {name: values for name, values in tensors.items() if "alpha" not in name}
    assert counts_of(adapter)["total"] == sum(values.numel() for values in factors.values())
    assert_opens_in_window(adapter, counts_of(adapter)["total"])
    assert_merges_as_diffusers(pipe, adapter, tmp_path)


def test_kohyas_text_encoder_merges_or_is_named_as_left_out(pipe, tmp_path):
    name, adapter = "lora_te_text_model_encoder_layers_0_mlp_fc1", tmp_path / "style.safetensors"
    layer = next(layer for key, layer in pipe.text_encoder.named_modules() if key.endswith("fc1"))
    tensors = kohya_tensors({name: layer} | layers_of(pipe.unet, "lora_unet", "to_v"), 3.0)
    save_file(tensors, adapter)
    merged = next(
        values
        for key, values in weights_of(exported("convert", tmp_path, "--merge", adapter)).items()
        if key.endswith("fc1.weight")
    )
    torch.testing.assert_close(
        merged, layer.weight + 1.5 * tensors[f"{name}.lora_up.weight"] @ tensors[f"{name}.lora_down.weight"]
    )
    assert (
        "text_encoder are left out"
        in run("convert", tmp_path / "pipe/unet", "-o", tmp_path / "unet", "--merge", adapter).stderr
    )
    assert (
        "this is none"
        in run(
            "convert", SAMPLE, "-o", tmp_path / "x", "--merge", save_only(tensors, "lora_unet", tmp_path), status=1
        ).stderr
    )
    save_file(tensors | {f"{name}.dora_scale": torch.ones(64, 1)}, adapter)
    assert "dora_scale" in run("convert", tmp_path / "pipe", "-o", tmp_path / "x", "--merge", adapter, status=1).stderr


def save_only(tensors, prefix, tmp_path):
    save_file(
        {name: values for name, values in tensors.items() if name.startswith(prefix)}, tmp_path / "part.safetensors"
    )
    return tmp_path / "part.safetensors"


def test_kohyas_lora_with_stabilitys_names(pipe, tmp_path):
    inner = "transformer_blocks_0_attn1_to_q"
    places = {
        f"input_blocks_5_1_{inner}": "down_blocks.1.attentions.1.transformer_blocks.0.attn1.to_q",
        "input_blocks_2_0_in_layers_2": "down_blocks.0.resnets.1.conv1",
        "input_blocks_3_0_op": "down_blocks.0.downsamplers.0.conv",
        f"middle_block_1_{inner}": "mid_block.attentions.0.transformer_blocks.0.attn1.to_q",
        "middle_block_2_out_layers_3": "mid_block.resnets.1.conv2",
        f"output_blocks_1_1_{inner}": "up_blocks.0.attentions.1.transformer_blocks.0.attn1.to_q",
        "output_blocks_2_2_conv": "up_blocks.0.upsamplers.0.conv",
        "output_blocks_4_0_emb_layers_1": "up_blocks.1.resnets.1.time_emb_proj",
    }
    tensors = kohya_tensors(
        {f"lora_unet_{name}": pipe.unet.get_submodule(place) for name, place in places.items()}, 1.0
    )
    assert _maybe_map_sgm_blocks_to_diffusers(dict(tensors), pipe.unet.config).keys() != tensors.keys()
    save_file(tensors, tmp_path / "style.safetensors")
    assert_merges_as_diffusers(pipe, tmp_path / "style.safetensors", tmp_path)


@pytest.mark.parametrize("records_alpha", [False, True])
def test_diffusers_own_lora(records_alpha, pipe, tmp_path):
    config = peft.LoraConfig(
        r=2, lora_alpha=7, alpha_pattern={"to_v": 3}, target_modules=["to_q", "to_v", "conv2"], init_lora_weights=False
    )
    state = peft.get_peft_model_state_dict(peft.inject_adapter_in_model(config, small_unet()))
    recorded = (
        {"unet_lora_adapter_metadata": json.loads(json.dumps(config.to_dict(), default=list))} if records_alpha else {}
    )
    pipe.save_lora_weights(tmp_path / "lora", unet_lora_layers=state, **recorded)
    assert_merges_as_diffusers(pipe, tmp_path / "lora/pytorch_lora_weights.safetensors", tmp_path)


def test_an_export_cannot_hide_a_components_weights(pipe, tmp_path):
    pipe.save_pretrained(tmp_path / "old", safe_serialization=False)
    place = tmp_path / "old/unet/diffusion_pytorch_model.safetensors"
    assert "instead" in run("convert", tmp_path / "old", "-o", place, status=1).stderr
