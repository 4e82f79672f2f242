"""`inspect --stats`, judged by PyTorch in float64."""

import bitsandbytes
import gguf
import pytest
import torch
from dtype_harness import KEPT, WIDENED, every_bit_pattern
from gguf_harness import write
from harness import packed_layers, quantized_by_bitsandbytes, report, run, small_decoder, tensors_of
from safetensors.torch import load_file, save_file

PIECE, CHUNK = 4096, 2**17
FLOATS = [torch.bfloat16, torch.float16, torch.float32, torch.float64]


def statistics_of(tensor):
    values = (tensor.to(torch.complex128).abs() if tensor.is_complex() else tensor.double()).flatten()
    finite = values[values.isfinite()]
    counts = {"zeros": values == 0, "nans": values.isnan(), "infs": values.isinf()}
    expected = {key: int(mask.sum()) for key, mask in counts.items()} | dict.fromkeys(["min", "max", "mean", "std"])
    if finite.numel() == 0:
        return expected
    # PyTorch's squares overflow and vanish at float64's ends. Dividing by a power of two rounds nothing.
    scale = 2.0 ** (int(torch.frexp(finite.abs().max()).exponent) - 1)
    scaled = finite / scale
    # Unless the values are centred first, its own deviation is off by 5e-5 where the mean is 1e12 times the spread.
    moments = {"mean": scaled.mean().item() * scale, "std": (scaled - scaled.mean()).std(correction=0).item() * scale}
    return expected | moments | {"min": finite.min().item(), "max": finite.max().item()}


def assert_statistics(path, tensors):
    listed = tensors_of(report("inspect", path, "--stats"))
    assert tensors
    for name, tensor in tensors.items():
        found, expected = listed[name]["stats"], statistics_of(tensor)
        assert found.keys() == expected.keys()
        for key, value in expected.items():
            if value is None or key in ("zeros", "nans", "infs") or (key in ("min", "max") and not tensor.is_complex()):
                assert found[key] == value, (name, key)
            else:
                # Where the values cancel, the mean is only rounding, on both sides.
                noise = 1e-14 * expected["std"] if key == "mean" else 0
                assert found[key] == pytest.approx(value, rel=1e-6, abs=noise), (name, key)


def assert_saved(tensors, tmp_path):
    torch.save(tensors, tmp_path / "a.pt")
    assert_statistics(tmp_path / "a.pt", tensors)


def test_every_element_type(tmp_path):
    tensors = {f"bits.{dtype}": every_bit_pattern(dtype) for dtype in WIDENED + KEPT}
    usual = torch.rand(CHUNK + 77) * 100
    tensors |= {f"usual.{dtype}": usual.to(dtype) for dtype in WIDENED + KEPT}
    tensors |= {"complex128": torch.randn(999, dtype=torch.complex128), "bool": usual > 30}
    assert_saved(tensors, tmp_path)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_last_value_counts_at_every_edge(dtype, tmp_path):
    sizes = [*range(1, 70), *(edge + step for edge in (PIECE, CHUNK, 2 * CHUNK + PIECE) for step in (-1, 0, 1))]
    tensors = {}
    for size in sizes:
        values = torch.randn(size) + 3
        for last in (0.0, -50.0, 50.0, torch.nan):
            values[-1] = last
            tensors[f"{size}.{last}"] = values.to(dtype, copy=True)
    assert_saved(tensors, tmp_path)


@pytest.mark.parametrize(
    ("dtype", "mean", "spread"),
    [
        (torch.bfloat16, 1e30, 1e27),
        (torch.float16, 6e4, 10),
        (torch.float32, 1e4, 1e-3),
        (torch.float32, -1e30, 2e22),
        (torch.float64, 1e9, 1e-3),
        (torch.float64, -1e15, 1),
        (torch.int32, 2e9, 1),
        (torch.int64, 1e12, 1),
    ],
)
def test_a_large_mean_with_a_tiny_spread(dtype, mean, spread, tmp_path):
    values = (mean + spread * torch.randn(3 * CHUNK + 5, dtype=torch.float64)).to(dtype)
    lone = torch.full_like(values, values.min().item())
    lone[CHUNK + 9] = values.max()
    assert values.min() < values.max()
    assert_saved({"spread": values, "lone": lone, "sorted": values.sort().values}, tmp_path)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_constant_has_no_spread(dtype, tmp_path):
    constant = torch.full((CHUNK + PIECE + 3,), 0.1, dtype=dtype)
    save_file({"constant": constant}, tmp_path / "a")
    found = report("inspect", tmp_path / "a", "--stats")["tensors"][0]["stats"]
    assert (found["mean"], found["std"]) == (constant[0].item(), 0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_first_value_is_an_outlier(dtype, tmp_path):
    """Sums are taken relative to the first value of each piece, so this is their worst case."""
    tensors = {}
    for outlier in (1e3, -6e4, torch.finfo(dtype).max):
        for stride in (PIECE, 3 * CHUNK):
            values = (1 + 0.01 * torch.randn(2 * CHUNK + 9)).to(dtype)
            values[::stride] = outlier
            tensors[f"{outlier}.{stride}"] = values
    assert_saved(tensors, tmp_path)


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_inf_are_counted_and_left_out(dtype, tmp_path):
    tensors = {"nothing_finite": torch.tensor([torch.nan, torch.inf, -torch.inf] * PIECE, dtype=dtype)}
    places = {"first": 0, "edge": slice(PIECE - 1, PIECE + 1), "chunk": slice(CHUNK), "many": slice(5, None, 7)}
    for odd in (torch.nan, torch.inf, -torch.inf):
        for name, place in places.items():
            values = torch.randn(CHUNK + 2 * PIECE).relu().to(dtype)
            values[place] = odd
            tensors[f"{name}.{odd}"] = values
    assert_saved(tensors, tmp_path)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_ends_of_the_range(dtype, tmp_path):
    limits = torch.finfo(dtype)
    shares = torch.rand(CHUNK + 11, dtype=torch.float64)
    tensors = {
        "huge": shares * limits.max,
        "both_signs": (2 * shares - 1) * limits.max,
        "denormal": shares * limits.smallest_normal,
        "signed_zeros": torch.tensor([0.0, -0.0, limits.smallest_normal * limits.eps, 1] * 9, dtype=torch.float64),
    }
    assert_saved({name: values.to(dtype) for name, values in tensors.items()}, tmp_path)


def test_empty_tensors_scalars_and_views(tmp_path):
    base = torch.randn(70, 90, 50)
    tensors = {"empty": torch.zeros(0), "no_columns": torch.zeros(3, 0, dtype=torch.int64), "scalar": torch.tensor(2.5)}
    assert_saved(tensors | {"slice": base[3:, ::2, 7:], "expanded": base[1, 2].expand(4000, 50)}, tmp_path)


def test_packed_weights_are_described_by_their_decoded_values(tmp_path):
    small_decoder(num_hidden_layers=1).save_pretrained(tmp_path / "plain")
    model = quantized_by_bitsandbytes(tmp_path / "plain")
    model.save_pretrained(tmp_path / "nf4")
    decoded = {
        f"{name}.weight": bitsandbytes.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
        for name, layer in packed_layers(model).items()
    }
    assert_statistics(tmp_path / "nf4", decoded)

    kinds = [gguf.GGMLQuantizationType[name] for name in ("Q4_0", "Q5_1", "Q8_0")]
    blocks = {kind.name: (gguf.quantize(torch.randn(300, 512).numpy(), kind), kind) for kind in kinds}
    decoded = {name: torch.from_numpy(gguf.dequantize(*packed)) for name, packed in blocks.items()}
    assert_statistics(write(tmp_path / "a.gguf", blocks), decoded)


def test_threads_change_no_digit(tmp_path):
    tensors = {f"{dtype}.{size}": torch.randn(size).to(dtype) for dtype in FLOATS for size in (99, 11 * CHUNK + 1)}
    save_file(tensors, tmp_path / "a")
    printed = {
        run("inspect", tmp_path / "a", "--stats", "--json", "--threads", count).stdout for count in (1, 2, 3, 16)
    }
    assert len(printed) == 1
    assert_statistics(tmp_path / "a", tensors)


def test_a_real_model(download):
    folder = download("microsoft/resnet-50")
    assert_statistics(folder, load_file(f"{folder}/model.safetensors"))
