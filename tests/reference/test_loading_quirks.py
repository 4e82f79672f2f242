"""Quantized exports of architectures that transformers loads in ways of their own."""

import json

import pytest
import torch
import transformers
from families import descriptions
from harness import report, run, tensors_of
from safetensors.torch import save_file

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
IMAGES = SIZES | {"image_size": 16, "patch_size": 8}
TEXT = SIZES | {"vocab_size": 99, "pad_token_id": 1}
SOUND = SIZES | {"conv_dim": (64, 64), "conv_stride": (4, 4), "conv_kernel": (8, 8), "num_conv_pos_embeddings": 16}
SIDES = {"d_model": 64} | {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in [("layers", 2), ("attention_heads", 2), ("ffn_dim", 128)]
}
TOKENS = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1, "decoder_start_token_id": 2}
BACKBONE = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8], "depths": [1], "out_indices": [1]}
DETR = SIDES | {"backbone_config": BACKBONE, "num_queries": 4, "num_feature_levels": 1}
T5 = TOKENS | {"d_model": 64, "d_kv": 32, "d_ff": 128, "num_layers": 1, "num_heads": 2}
SWIN = {"image_size": 16, "patch_size": 2, "embed_dim": 64, "depths": [1, 1], "num_heads": [2, 2], "window_size": 2}
RENAMED = {
    **dict.fromkeys(
        ["vit", "vit_msn", "beit", "ijepa", "dinov2", "dinov2_with_registers"], ("ForImageClassification", IMAGES)
    ),
    **dict.fromkeys(["deit", "vit_mae", "vivit", "audio-spectrogram-transformer", "dinov3_vit"], ("", IMAGES)),
    **dict.fromkeys(["detr", "conditional_detr"], ("ForObjectDetection", DETR)),
    "swin": ("ForImageClassification", SWIN),
}
LEFT_WHOLE = dict.fromkeys(["t5", "mt5", "umt5"], ("ForSeq2SeqLM", T5)) | {"wavlm": ("ForCTC", SOUND)}
OTHERS = {
    "deformable_detr": ("ForObjectDetection", DETR),
    "bart": ("ForSeq2SeqLM", SIDES | TOKENS),
    "whisper": ("ForSpeechSeq2Seq", SIDES | TOKENS | {"max_source_positions": 4, "begin_suppress_tokens": None}),
    "wav2vec2": ("ForCTC", SOUND),
    "siglip_vision_model": ("", IMAGES),
    "deberta-v2": ("ForMaskedLM", TEXT),
    "modernbert": ("ForMaskedLM", TEXT),
}
INPUTS = {
    "input_ids": torch.arange(3, 11)[None],
    "pixel_values": torch.linspace(-1, 1, 768).view(1, 3, 16, 16),
    "input_values": torch.linspace(-9, 9, 800).sin()[None],
    "input_features": torch.ones(1, 80, 8),
}


def saved(kind, folder):
    task, sizes = (RENAMED | LEFT_WHOLE | OTHERS)[kind]
    config = transformers.AutoConfig.for_model(kind, **json.loads(json.dumps(sizes)))
    model = getattr(transformers, f"AutoModel{task}").from_config(config).eval()
    model.save_pretrained(folder)
    return model


@torch.no_grad()
def logits(model):
    inputs = {model.main_input_name: INPUTS[model.main_input_name]}
    if model.config.is_encoder_decoder and model.can_generate():
        # First, since it calls the encoder without the hook that decodes compressed weights.
        model.generate(**inputs, max_new_tokens=2)
        inputs["decoder_input_ids"] = INPUTS["input_ids"]
    output = model(**inputs)
    return (output.logits if "logits" in output else output.pooler_output).float()


def assert_runs_after_its_line(original, folder, *options):
    line = report("quantize", folder / "in", "-o", folder / "out", "--force", "--type", *options)["load"][
        "transformers"
    ]
    model, info = eval(line.removesuffix(")") + ", output_loading_info=True)")
    assert not info["missing_keys"]
    expected = logits(original)
    assert (logits(model) - expected).norm() < (0.5 if "nf4" in options else 0.15) * expected.norm()


def test_every_family_with_such_facts_is_one_of_transformers():
    rows = {name for name, facts in descriptions().items() if "loading" in facts}
    assert set(RENAMED | LEFT_WHOLE) <= rows <= set(transformers.CONFIG_MAPPING.keys())


@pytest.mark.parametrize("kind", RENAMED)
def test_just_the_layers_that_are_renamed_cannot_be_skipped(kind, tmp_path):
    loaded = dict(saved(kind, tmp_path).named_modules())
    listed = tensors_of(report("inspect", tmp_path))
    modules = [name.removesuffix(".weight") for name in listed if listed[name]["role"] == "linear"]
    assert set(modules) - set(loaded)
    for module in modules:
        done = run("quantize", tmp_path, "--dry-run", "--type", "int8", "--skip", module, status=module not in loaded)
        assert module in loaded or f"renames '{module}'" in done.stderr


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("dinov2", "nf4 --skip *.fc1"),
        ("detr", "fp8 --skip *.q_proj"),
        ("mt5", "nf4"),
        ("umt5", "int8"),
        ("t5", "w8a16"),
        ("t5", "fp8"),
        ("bart", "w8a16"),
        ("whisper", "fp8"),
        ("whisper", "w8a16"),
        ("wav2vec2", "w8a16"),
        ("wav2vec2", "nf4 --skip *.layers.0"),
        ("vit", "w8a16 --skip *.0"),
        ("wavlm", "nf4"),
        ("wavlm", "w8a16"),
        ("siglip_vision_model", "nf4"),
        ("siglip_vision_model", "fp8"),
        ("deberta-v2", "nf4 --skip *.0"),
        ("modernbert", "nf4 --skip *.0"),
        ("modernbert", "w8a16"),
    ],
)
def test_the_printed_line_gives_a_model_that_runs(kind, options, tmp_path):
    assert_runs_after_its_line(saved(kind, tmp_path / "in"), tmp_path, *options.split())


def test_a_vit_that_was_saved_with_its_new_names_can_be_quantized_in_part(tmp_path):
    model = saved("vit", tmp_path / "in")
    save_file(model.state_dict(), tmp_path / "in/model.safetensors", {"format": "pt"})
    assert_runs_after_its_line(model, tmp_path, "nf4", "--skip", "*.0")


def test_what_transformers_cannot_load_is_refused(tmp_path):
    def said(kind, *options, status=0):
        saved(kind, tmp_path / kind)
        return run("quantize", tmp_path / kind, "--dry-run", "--type", *options, status=status).stderr

    assert "use nf4, fp4 or int8" in said("dinov2", "fp8", status=1)
    assert "use a cast" in said("deformable_detr", "int8", status=1)
    assert "renames" in said("detr", "fp8", "--tensor-type", "*.q_proj=w8a16", status=1)
    assert "several types" in said("bart", "fp8", "--tensor-type", "*.fc1=w8a16", status=1)
    assert "which it must leave" in said("t5", "nf4", "--only", "*.wo", status=1)
    (tmp_path / "bart/config.json").write_text('{"layers": 18}')
    assert (
        "no model_type" in run("quantize", tmp_path / "bart", "-o", tmp_path / "out", "--type", "nf4", status=1).stderr
    )
