"""4-bit weights, written and read, against bitsandbytes."""

import pytest
import torch
from bitsandbytes.functional import quantize_4bit
from harness import (
    SAMPLE,
    assert_same,
    assert_same_packing,
    continuation,
    dump,
    load_whole,
    packed_layers,
    quantized_by_bitsandbytes,
    report,
    run,
    save_recipe,
    tensors_of,
)
from packing_harness import decoded, stored_form
from safetensors.torch import load_file, save_file


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_the_bytes_are_those_of_bitsandbytes(dtype, tmp_path):
    awkward = torch.randn(6, 64) * torch.tensor([0, 1e-40, 1e-37, 1e-7, 1, 1e4]).unsqueeze(1)
    tensors = {"a.weight": torch.randn(701, 403), "b.weight": awkward, "c.weight": torch.zeros(3, 5)}
    tensors |= {f"tail{length}.weight": torch.randn(1, 64 + length) for length in range(64)}
    tensors = {name: tensor.to(dtype) for name, tensor in tensors.items()}
    save_file(tensors, tmp_path / "a.safetensors")
    run("quantize", tmp_path / "a.safetensors", "-o", tmp_path / "out.safetensors", "--type", "NF4")
    expected = {}
    for name, tensor in tensors.items():
        expected |= stored_form(name, *quantize_4bit(tensor, blocksize=64, quant_type="nf4"))
    assert_same(load_file(tmp_path / "out.safetensors"), expected)


@pytest.mark.parametrize("storage", [torch.uint8, torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize(("kind", "nested", "block"), [("nf4", False, 64), ("nf4", True, 128), ("fp4", True, 64)])
def test_reading_any_storage(storage, kind, nested, block, tmp_path):
    packed = quantize_4bit(
        torch.randn(404, 702), blocksize=block, quant_type=kind, compress_statistics=nested, quant_storage=storage
    )
    stored = stored_form("fc.weight", *packed)
    save_file(stored | {"fc.bias": torch.ones(404)}, tmp_path / "a.safetensors")
    found = report("inspect", tmp_path / "a.safetensors")
    assert (found["parameters"]["total"], found["parameters"]["trainable"]) == (404 * 703, 404)
    assert tensors_of(found)["fc.weight"]["bytes"] == sum(part.nbytes for part in stored.values())
    torch.testing.assert_close(
        dump(tmp_path / "a.safetensors", "fc.weight", tmp_path), decoded(stored, "fc.weight"), rtol=1e-6, atol=1e-6
    )
    run("convert", tmp_path / "a.safetensors", "-o", tmp_path / "copy.safetensors")
    copy = load_file(tmp_path / "copy.safetensors")
    assert all(torch.equal(copy[name].view(torch.uint8), part.view(torch.uint8)) for name, part in stored.items())


def test_the_preview_is_what_bitsandbytes_decodes(tmp_path):
    steps = [{"step": "prune", "fraction": 0.3, "global": True}, {"step": "quantize", "type": "nf4"}]
    recipe = save_recipe(tmp_path, *steps)
    command = ("apply", SAMPLE, "-o", tmp_path / "out", "--recipe", recipe)
    preview = report(*command, "--dry-run")
    assert not (tmp_path / "out").exists()
    # Only the command that measures the result differs.
    assert report(*command) | {"output": preview["output"]} == preview
    assert preview["bytes"] == (tmp_path / "out/model.safetensors").stat().st_size
    stored = load_file(tmp_path / "out/model.safetensors")
    for name, original in load_file(SAMPLE / "model.safetensors").items():
        values = (decoded(stored, name) if "_proj" in name else stored[name]).double()
        assert tensors_of(preview)[name]["zeros"] == (values == 0).sum()
        assert tensors_of(preview)[name]["rmse"] == pytest.approx(
            (values - original).square().mean().sqrt().item(), rel=1e-6
        )


def test_skipped_layers_stay_whole_when_loaded(tmp_path):
    run(
        "quantize",
        SAMPLE,
        "-o",
        tmp_path / "out",
        "--type",
        "nf4",
        "--skip",
        "model.layers.1",
        "--skip",
        "*.2.*.o_proj",
    )
    skipped = ["lm_head", "model.layers.1", "model.layers.2.self_attn.o_proj"]
    assert_same_packing(load_whole(tmp_path / "out"), quantized_by_bitsandbytes(SAMPLE, llm_int8_skip_modules=skipped))
    assert continuation(tmp_path / "out", "The ferry leaves").startswith(" the island at seven")


def test_editing_a_quantized_model_keeps_its_config_true(tmp_path):
    quantized_by_bitsandbytes(SAMPLE).save_pretrained(tmp_path / "nf4")
    done = run("prune", tmp_path / "nf4", "-o", tmp_path / "mixed", "--method", "l1", "--only", "*.0.mlp.*")
    assert "3 quantized weights of the source will be decoded" in done.stderr
    assert len(packed_layers(load_whole(tmp_path / "mixed"))) == 25

    run("convert", tmp_path / "nf4", "-o", tmp_path / "plain", "--dtype", "bf16")
    assert "quantization_config" not in (tmp_path / "plain/config.json").read_text()
    assert_same(load_whole(tmp_path / "plain").state_dict(), load_whole(tmp_path / "nf4").dequantize().state_dict())


@pytest.mark.parametrize("bad", [torch.nan, -torch.inf])
def test_a_value_that_is_not_finite_stops_the_export(bad, tmp_path):
    weight = torch.randn(300, 1000)
    weight[250, 7] = bad
    save_file({"fc.weight": weight}, tmp_path / "a.safetensors")
    done = run("quantize", tmp_path / "a.safetensors", "-o", tmp_path / "out.safetensors", "--type", "nf4", status=1)
    assert "'fc.weight' holds NaN or infinity" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.safetensors"]
