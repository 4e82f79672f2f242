"""Pruning, padding and casting, against PyTorch."""

import pytest
import torch
from harness import SAMPLE, apply, assert_same, continuation, load_whole, report, run, tensors_of
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils import prune


@pytest.fixture
def network(tmp_path):
    """Saved as source.safetensors. No two magnitudes are equal, so PyTorch's choice is defined."""
    layers = nn.Sequential(nn.Conv2d(3, 5, 3), nn.LayerNorm(7), nn.Linear(701, 403), nn.Linear(5, 5))
    weights = [layers[index].weight for index in (0, 2, 3)]
    sizes = [weight.numel() for weight in weights]
    values = (1 + torch.randperm(sum(sizes))) / 2**19 * (torch.randint(0, 2, (sum(sizes),)) * 2 - 1)
    for weight, part in zip(weights, values.split(sizes), strict=True):
        weight.data = part.reshape(weight.shape).clone()
    save_file(layers.state_dict(), tmp_path / "source.safetensors")
    return layers


def prune_in_pytorch(network, amount, across):
    targets = [(network[index], "weight") for index in (0, 2, 3)]
    for group in [targets] if across else [[target] for target in targets]:
        prune.global_unstructured(group, prune.L1Unstructured, amount=amount)


def assert_equals_network(path, network):
    for name, tensor in load_file(path).items():
        index, attribute = name.split(".")
        assert_same(tensor, getattr(network[int(index)], attribute).detach())


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("amount", [0.0, 0.1, 0.5, 0.999, 1.0, 17])
def test_l1_pruning(network, amount, across, tmp_path):
    options = ["--method", "l1", "--amount", amount] + ["--global"] * across
    run("prune", tmp_path / "source.safetensors", "-o", tmp_path / "out.safetensors", *options)
    prune_in_pytorch(network, amount, across)
    assert_equals_network(tmp_path / "out.safetensors", network)


def test_pruning_steps_compose(network, tmp_path):
    steps = [(0.3, False), (0.25, True), (0.5, False)]
    recipe = [{"step": "prune", "fraction": amount, "global": across} for amount, across in steps]
    apply(tmp_path / "source.safetensors", tmp_path / "out.safetensors", recipe)
    for amount, across in steps:
        prune_in_pytorch(network, amount, across)
    assert_equals_network(tmp_path / "out.safetensors", network)


def test_tied_weights_are_pruned_together(tmp_path):
    shared = torch.randn(8, 8)
    torch.save({"a.weight": shared, "b.weight": shared, "c.weight": torch.randn(8, 8)}, tmp_path / "a.pt")
    run("prune", tmp_path / "a.pt", "-o", tmp_path / "out.safetensors", "--method", "l1", "--global", "--amount", 50)
    out = load_file(tmp_path / "out.safetensors")
    assert_same(out["a.weight"], out["b.weight"])
    assert (out["a.weight"] == 0).sum() + (out["c.weight"] == 0).sum() == 50


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64, torch.int16])
@pytest.mark.parametrize(
    ("options", "padding"),
    [
        (["--dim", 0, "--to", 6], (0, 0, 0, 0, 0, 3)),
        (["--dim", 1, "--multiple", 64, "--first"], (0, 0, 20, 0)),
        (["--dim", -1, "--longest"], (0, 9)),
        (["--dim", -1, "--to", 2], ()),
    ],
)
def test_padding_a_dimension(dtype, options, padding, tmp_path):
    tensors = {
        "w": (100 * torch.randn(3, 300, 201)).to(dtype),
        "long": torch.ones(6, 64, 210),
        "scalar": torch.tensor(1),
    }
    save_file(tensors, tmp_path / "a.safetensors")
    run("pad", tmp_path / "a.safetensors", "-o", tmp_path / "out.safetensors", "--value", -3, *options)
    assert_same(
        load_file(tmp_path / "out.safetensors"), tensors | {"w": nn.functional.pad(tensors["w"], padding, value=-3)}
    )


def test_a_pad_value_must_fit_the_type(tmp_path):
    save_file({"ids": torch.ones(2, dtype=torch.uint8)}, tmp_path / "a.safetensors")
    done = run("pad", tmp_path / "a.safetensors", "--dry-run", "--dim", 0, "--to", 4, "--value", -1, status=1)
    assert "'ids' is uint8, which cannot hold -1" in done.stderr


@pytest.mark.parametrize("mean", [False, True])
def test_new_tokens_get_zero_or_mean_rows(mean, tmp_path):
    run("pad", SAMPLE, "-o", tmp_path / "out", "--vocab", "--multiple", 64, *[] if mean else ["--value", 0])
    before = load_whole(SAMPLE).get_input_embeddings().weight.detach()
    after = load_whole(tmp_path / "out").get_output_embeddings().weight.detach()
    row = before.double().mean(0).bfloat16() if mean else torch.zeros_like(before[0])
    assert_same(after, torch.cat([before, row.expand(12, -1)]))
    assert continuation(tmp_path / "out", "The ferry leaves").startswith(" the island at seven")


@pytest.mark.parametrize(("name", "dtype"), [("f16", torch.float16), ("bf16", torch.bfloat16)])
def test_casting_rounds_as_pytorch_does(name, dtype, tmp_path):
    bits = torch.randint(-(2**31), 2**31, (400_000,)).to(torch.int32)
    values = torch.cat([bits, bits & ~0xFFF, bits & ~0x7FFF]).view(torch.float32)
    values = values[values.to(dtype).isfinite() == values.isfinite()]
    save_file({"w": values, "ids": torch.arange(3)}, tmp_path / "a.safetensors")
    run("convert", tmp_path / "a.safetensors", "-o", tmp_path / "out.safetensors", "--dtype", name)
    assert_same(load_file(tmp_path / "out.safetensors"), {"w": values.to(dtype), "ids": torch.arange(3)})


def test_a_cast_folder_loads_in_its_new_type_from_shards(tmp_path):
    size = report("convert", SAMPLE, "-o", tmp_path / "out", "--dtype", "f32", "--shard-mb", 1)["bytes"]
    shards = list((tmp_path / "out").glob("model-*.safetensors"))
    assert len(shards) > 2
    assert size == sum(shard.stat().st_size for shard in shards)
    assert_same(load_whole(tmp_path / "out").state_dict(), load_whole(SAMPLE).float().state_dict())
    assert tensors_of(report("inspect", shards[0])).keys() == tensors_of(report("inspect", SAMPLE)).keys()
