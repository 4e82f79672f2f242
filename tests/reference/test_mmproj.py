"""The mmproj file beside the GGUF of a vision-language model, judged by llama.cpp's libmtmd."""

import copy
import json
import shutil

import numpy as np
import pytest
import torch
from families import FAMILIES, tiny_model
from harness import SAMPLE, edit_json, run
from llama_harness import LLAMA_CPP, keys_of, require_llama_cpp, types_of
from mmproj_harness import embedded_by_llama
from transformers import Gemma3ImageProcessorPil, Qwen2VLImageProcessorPil

PICTURE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype=np.uint8)
PIXELS = {"image_mean": [0.3, 0.5, 0.6], "image_std": [0.2, 0.4, 0.3]}


def save(name, folder, tower=None, dtype=torch.float32, **pixels):
    """Returns the model and its image processor, which leaves PICTURE its size."""
    settings = copy.deepcopy(FAMILIES[name][1])
    settings["text_config"] |= {"vocab_size": 512}
    settings["vision_config"] |= tower or {}
    if name == "gemma3":
        settings["vision_config"] |= {"image_size": 32}
        settings["mm_tokens_per_image"] = 4
        processor = Gemma3ImageProcessorPil(size={"height": 32, "width": 32}, **PIXELS | pixels)
    else:
        processor = Qwen2VLImageProcessorPil(patch_size=8, min_pixels=256, max_pixels=4096, **PIXELS | pixels)
    model = tiny_model(name, **settings).to(dtype)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    shutil.copy(SAMPLE / "tokenizer.json", folder)
    return model.float(), processor


@torch.no_grad()
def embedded_by_transformers(model, processor):
    inputs = processor(PICTURE, return_tensors="pt")
    inputs.pop("num_crops", None)
    if "image_grid_thw" not in inputs:
        return model.model.get_image_features(**inputs).pooler_output[0].numpy()
    result = model.model.visual(inputs.pixel_values, inputs.image_grid_thw)
    return torch.cat([result.pooler_output, *getattr(result, "deepstack_features", [])], dim=1).numpy()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gemma3", {}),
        ("gemma3", {"tower": {"vision_use_head": False, "layer_norm_eps": 0.01}, "rescale_factor": 0.002}),
        ("qwen3_vl", {"tower": {"depth": 3, "deepstack_visual_indexes": [2, 1]}}),
        ("qwen3_5", {"do_normalize": False}),
        ("qwen3_5_moe", {"dtype": torch.bfloat16}),
    ],
)
def test_llama_cpp_embeds_a_picture_as_transformers_does(name, options, tmp_path):
    require_llama_cpp()
    model, processor = save(name, tmp_path / "in", **options)
    done = run("convert", tmp_path / "in", "-o", tmp_path / "a.gguf")
    assert f"-m {tmp_path}/a.gguf --mmproj {tmp_path}/mmproj-a.gguf" in done.stdout
    assert "language model alone" not in done.stderr
    ours = embedded_by_llama(LLAMA_CPP, tmp_path / "a.gguf", tmp_path / "mmproj-a.gguf", PICTURE)
    right = embedded_by_transformers(model, processor)
    assert np.linalg.norm(ours - right) / np.linalg.norm(right) < (0.01 if "dtype" in options else 0.002)


def test_types_and_size(tmp_path):
    save("qwen3_vl", tmp_path / "in")
    # Newer versions of transformers save the image processor so.
    stated = json.loads((tmp_path / "in/preprocessor_config.json").read_text())
    (tmp_path / "in/preprocessor_config.json").unlink()
    (tmp_path / "in/processor_config.json").write_text(json.dumps({"image_processor": stated}))
    command = ["quantize", tmp_path / "in", "-o", tmp_path / "a.gguf", "--type", "q4_0", "--json"]
    planned = json.loads(run(*command, "--dry-run").stdout)
    assert not list(tmp_path.glob("*.gguf"))
    run(*command)
    mmproj = tmp_path / "mmproj-a.gguf"
    assert planned["mmproj"] == {"path": str(mmproj), "bytes": mmproj.stat().st_size}
    assert planned["total_bytes"] == mmproj.stat().st_size + (tmp_path / "a.gguf").stat().st_size
    types = types_of(mmproj)
    names = ["v.blk.0.attn_qkv.weight", "v.patch_embd.weight.1", "v.position_embd.weight", "mm.0.bias"]
    assert [types[name] for name in names] == ["f16", "f16", "f32", "f32"]
    assert keys_of(mmproj)["clip.vision.is_deepstack_layers"][1] == [True, False]


def test_both_files_are_written_or_neither(tmp_path):
    model, _ = save("gemma3", tmp_path / "in")
    output, mmproj = tmp_path / "out/a.gguf", tmp_path / "out/mmproj-a.gguf"
    output.parent.mkdir()
    mmproj.write_text("mine")
    assert "mmproj-a.gguf: it already exists" in run("convert", tmp_path / "in", "-o", output, status=1).stderr
    # The tower is written first, and then the language model fails.
    model.model.language_model.layers[0].mlp.up_proj.weight.data[0, 0] = 1e9
    model.save_pretrained(tmp_path / "in")
    assert "overflow" in run("convert", tmp_path / "in", "-o", output, "--dtype", "f16", "--force", status=1).stderr
    assert [(path.name, path.read_text()) for path in output.parent.iterdir()] == [("mmproj-a.gguf", "mine")]
    mmproj.chmod(0o600)
    run("convert", tmp_path / "in", "-o", output, "--force")
    assert sorted(output.parent.iterdir()) == [output, mmproj]
    assert keys_of(mmproj)["clip.projector_type"][1] == "gemma3"
    assert mmproj.stat().st_mode & 0o777 == 0o600


def test_the_language_model_is_written_without_a_tower_that_cannot_be(tmp_path):
    folder = tmp_path / "in"
    save("gemma3", folder)
    config = json.loads((folder / "config.json").read_text())

    def remarks():
        done = run("convert", folder, "-o", tmp_path / "a.gguf", "--force")
        assert [path.name for path in tmp_path.glob("*.gguf")] == ["a.gguf"]
        assert "--mmproj" not in done.stdout
        return done.stderr

    edit_json(folder / "config.json", vision_config=config["vision_config"] | {"hidden_act": "relu"})
    assert "hidden_act" in remarks()
    edit_json(folder / "config.json", vision_config=config["vision_config"] | {"intermediate_size": 40})
    assert "fc1.weight" in remarks()
    edit_json(folder / "preprocessor_config.json", do_pan_and_scan=True)
    assert "do_pan_and_scan" in remarks()
    (folder / "preprocessor_config.json").unlink()
    assert "no preprocessor_config.json" in remarks()
