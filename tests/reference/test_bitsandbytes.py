"""FP4, block sizes, double quantization, storage types and LLM.int8, as written, against bitsandbytes."""

import json

import bitsandbytes
import pytest
import torch
from bitsandbytes.functional import QuantState, int8_vectorwise_dequant, int8_vectorwise_quant, quantize_4bit
from harness import (
    SAMPLE,
    assert_same,
    continuation,
    dump,
    load_whole,
    logits_of,
    packed_layers,
    run,
    small_decoder,
)
from packing_harness import DTYPES, awkward_rows, decoded, quantized_file, rmse, stored_form
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

pytestmark = pytest.mark.filterwarnings("ignore")


def as_bytes(tensors):
    return {name: (tensor.dtype, tensor.shape, tensor.flatten().view(torch.uint8).tolist()) for name, tensor in tensors}


def converted_by_transformers(folder, **options):
    config = BitsAndBytesConfig(**options)
    return AutoModelForCausalLM.from_pretrained(folder, quantization_config=config, device_map="cpu")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["nf4", "fp4"])
def test_the_bytes_at_every_block_size(kind, dtype, tmp_path):
    # Whole multiples of 1/768 of the largest value include every midpoint of FP4's levels.
    ties = torch.stack([torch.arange(-768.0, 769), torch.full((1537,), 768.0)], dim=1)
    tensors = {"a.weight": torch.randn(401, 403), "b.weight": awkward_rows(4096), "ties.weight": ties}
    tensors |= {f"tail{length}.weight": torch.randn(1, 64 + length) for length in range(64)}
    tensors = {name: tensor.to(dtype) for name, tensor in tensors.items()}
    for block in [32, 64, 128, 256, 512, 1024, 2048, 4096]:
        expected = {}
        for name, tensor in tensors.items():
            expected |= stored_form(name, *quantize_4bit(tensor, blocksize=block, quant_type=kind))
        assert_same(quantized_file(tensors, tmp_path, "--type", kind, "--block-size", block)[0], expected)


@pytest.mark.parametrize(("kind", "block"), [("nf4", 32), ("nf4", 64), ("fp4", 64), ("nf4", 4096)])
def test_double_quantization_has_no_more_error(kind, block, tmp_path):
    tensors = {"a.weight": torch.randn(1301, 902) * torch.rand(1301, 1), "small.weight": torch.randn(3, 50)}
    tensors |= {"zero.weight": torch.zeros(8, 64), "tiny.weight": torch.randn(9, 640) * 1e-30}
    tensors["a.weight"][7:30] = 0
    options = ("--type", kind, "--block-size", block, "--double-quant")
    stored, preview = quantized_file(tensors, tmp_path, *options, "--threads", 3)
    for name, tensor in tensors.items():
        codes, state = quantize_4bit(tensor, blocksize=block, quant_type=kind, compress_statistics=True)
        theirs = stored_form(name, codes, state)
        assert {key for key in stored if key.startswith(name)} == theirs.keys()
        for part in ("", ".quant_map", ".nested_quant_map"):
            assert_same(stored[name + part], theirs[name + part])
        parts = {key.removeprefix(f"{name}."): stored[key] for key in theirs if key != name}
        ours = QuantState.from_dict(parts, torch.device("cpu"))
        torch.testing.assert_close(ours.offset, state.offset, rtol=1e-6, atol=1e-38)
        exact = quantize_4bit(tensor, blocksize=block, quant_type=kind)[1].absmax
        our_error, their_error = (
            rmse(bitsandbytes.functional.dequantize_blockwise(each.absmax, each.state2) + each.offset, exact)
            for each in (ours, state)
        )
        assert our_error <= their_error * 1.0001 + 1e-7 * state.offset
        values = decoded(stored, name)
        assert_same(dump(tmp_path / "out.safetensors", name, tmp_path), values)
        assert preview[name]["rmse"] == pytest.approx(rmse(values, tensor), rel=1e-5, abs=0)
        assert not values[tensor == 0].any()
    assert_same(quantized_file(tensors, tmp_path, *options, "--threads", 1)[0], stored)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("storage", DTYPES)
def test_any_storage_loads_in_a_model_of_any_type(storage, dtype, tmp_path):
    small_decoder().to(dtype).save_pretrained(tmp_path / "plain")
    name = str(storage).removeprefix("torch.")
    run("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--type", "fp4", "--storage", name)
    ours = load_whole(tmp_path / "out")
    theirs = converted_by_transformers(
        tmp_path / "plain", load_in_4bit=True, bnb_4bit_quant_storage=storage, bnb_4bit_compute_dtype=dtype
    )
    assert as_bytes(ours.state_dict().items()) == as_bytes(theirs.state_dict().items())
    assert_same(logits_of(ours), logits_of(theirs))


def test_codes_that_do_not_fill_their_storage_stay_unpacked(tmp_path):
    small_decoder(hidden_size=36, intermediate_size=51, head_dim=8).save_pretrained(tmp_path / "plain")
    command = ("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--type", "nf4", "--storage", "fp32")
    assert "do not fill whole float32 elements" in run(*command).stderr
    model = load_whole(tmp_path / "out")
    assert {name.split(".")[3] for name in packed_layers(model)} == {"self_attn"}
    assert logits_of(model).isfinite().all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_bytes_of_llm_int8(dtype, tmp_path):
    ties = torch.cat([torch.arange(-254.0, 255), torch.arange(1024.0, 1100) / 1024 + 2**-11]).unsqueeze(0)
    tensors = {"a.weight": torch.randn(701, 403), "b.weight": awkward_rows(70), "ties.weight": ties}
    tensors |= {f"tail{length}.weight": torch.randn(2, length) for length in range(1, 34)}
    tensors["long.weight"] = torch.randn(3, 300_001)
    tensors = {name: tensor.to(dtype) for name, tensor in tensors.items()}
    stored, preview = quantized_file(tensors, tmp_path, "--type", "int8")
    expected = {}
    for name, tensor in tensors.items():
        codes, scales, _ = int8_vectorwise_quant(tensor.half())
        module = name.removesuffix("weight")
        expected |= {name: codes, f"{module}SCB": scales, f"{module}weight_format": torch.tensor(0, dtype=torch.uint8)}
        values = int8_vectorwise_dequant(codes, scales)
        assert preview[name]["rmse"] == pytest.approx(rmse(values, tensor), rel=1e-5)
        assert_same(dump(tmp_path / "out.safetensors", name, tmp_path), values)
    assert_same(stored, expected)


def test_llm_int8_leaves_skipped_layers_whole(tmp_path):
    run("quantize", SAMPLE, "-o", tmp_path / "out", "--type", "int8", "--skip", "model.layers.1")
    theirs = converted_by_transformers(SAMPLE, load_in_8bit=True, llm_int8_skip_modules=["lm_head", "model.layers.1"])
    assert_same(load_whole(tmp_path / "out").state_dict(), theirs.state_dict())
    assert continuation(tmp_path / "out", "The ferry leaves").startswith(" the island at seven")


def test_the_report_tells_of_decoding_that_changes_no_value(tmp_path):
    small_decoder().save_pretrained(tmp_path / "in")
    run("quantize", tmp_path / "in", "-o", tmp_path / "nf4", "--type", "nf4")
    packed = packed_layers(load_whole(tmp_path / "nf4"))
    assert f"Decoded {len(packed)} tensors" in run("convert", tmp_path / "nf4", "--dry-run", "--dtype", "f32").stdout


def test_requantizing_some_layers_keeps_one_scheme(tmp_path):
    run("quantize", SAMPLE, "-o", tmp_path / "first", "--type", "fp4", "--block-size", 128)
    again = ("quantize", tmp_path / "first", "-o", tmp_path / "out", "--only", "*.mlp.*")
    assert "packed another way" in run(*again, "--type", "nf4", status=1).stderr
    assert "quantizing again adds to the error" in run(*again, "--type", "fp4", "--double-quant").stderr
    assert continuation(tmp_path / "out", "The ferry leaves").startswith(" the island at seven")


@pytest.mark.parametrize(
    ("options", "bad", "message"),
    [
        (["fp4"], torch.nan, "holds NaN or infinity"),
        (["nf4", "--double-quant"], torch.inf, "holds NaN or infinity"),
        (["int8"], torch.nan, "holds NaN or infinity"),
        (["int8"], -65520, "holds a magnitude of 65520, which overflows float16"),
    ],
)
def test_a_value_that_cannot_be_held_stops_the_export(options, bad, message, tmp_path):
    weight = torch.randn(300, 1000)
    weight[250, 7] = bad
    save_file({"fc.weight": weight}, tmp_path / "a.safetensors")
    done = run("quantize", tmp_path / "a.safetensors", "-o", tmp_path / "out.safetensors", "--type", *options, status=1)
    assert f"'fc.weight' {message}" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.safetensors"]


def test_a_pytorch_file_holds_the_same_parts(tmp_path):
    for options in (["nf4", "--double-quant", "--storage", "bf16"], ["int8"]):
        tensors = {"a.weight": torch.randn(701, 400), "long.weight": torch.randn(2, 140_000)}
        stored, _ = quantized_file(tensors, tmp_path, "--type", *options)
        run("quantize", tmp_path / "a.safetensors", "-o", tmp_path / "out.pt", "--force", "--type", *options)
        assert as_bytes(torch.load(tmp_path / "out.pt").items()) == as_bytes(stored.items())


@pytest.mark.parametrize("kind", ["fp4", "int8"])
def test_a_real_model_has_the_logits_of_bitsandbytes(kind, real_model, tmp_path):
    run("quantize", real_model, "-o", tmp_path / "out", "--type", kind)
    ours = load_whole(tmp_path / "out")
    options = {"load_in_4bit": True, "bnb_4bit_compute_dtype": ours.dtype} if kind == "fp4" else {"load_in_8bit": True}
    ids = torch.tensor([[504, 3575, 282]])
    with torch.no_grad():
        assert_same(ours(ids).logits, converted_by_transformers(real_model, **options)(ids).logits)


def test_a_real_model_with_every_option_still_knows_its_facts(real_model, tmp_path):
    options = ("--double-quant", "--block-size", 32, "--storage", "bf16")
    run("quantize", real_model, "-o", tmp_path / "out", "--type", "nf4", *options)
    assert json.loads((tmp_path / "out/config.json").read_text())["quantization_config"]["bnb_4bit_use_double_quant"]
    ids = AutoTokenizer.from_pretrained(real_model)("The president of the United States of", return_tensors="pt")
    with torch.no_grad():
        token = load_whole(tmp_path / "out")(**ids).logits[0, -1].argmax()
    assert AutoTokenizer.from_pretrained(real_model).decode(token) == " America"
