"""Files written by PyTorch and safetensors, read by Weightscope."""

import argparse
import os

import pytest
import torch
from dtype_harness import KEPT, WIDENED, every_bit_pattern
from harness import assert_same, dump, report, run, small_network, tensors_of
from safetensors.torch import load_file, save_file
from torch import nn


@pytest.mark.parametrize("save", [save_file, torch.save])
def test_every_element_type(save, tmp_path):
    tensors = {str(dtype).removeprefix("torch."): every_bit_pattern(dtype) for dtype in WIDENED + KEPT}
    tensors |= {"bool": torch.rand(7) > 0.5, "scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3)}
    save(tensors, tmp_path / "types")
    run("convert", tmp_path / "types", "-o", tmp_path / "copy.safetensors")
    copy = load_file(tmp_path / "copy.safetensors")
    for name, tensor in tensors.items():
        assert_same(dump(tmp_path / "types", name, tmp_path), tensor.float() if tensor.dtype in WIDENED else tensor)
        assert copy[name].dtype == tensor.dtype
        assert torch.equal(copy[name].flatten().view(torch.uint8), tensor.flatten().view(torch.uint8))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_views_in_nested_containers(protocol, tmp_path):
    base = torch.randn(40, 90, 70)
    views = {"permuted": base.permute(2, 0, 1), "slice": base[3:9:2, 5:, ::3], "wide": base[1, 2].expand(4, 70)}
    noted = torch.randn(3)
    noted.comment = "an attribute"
    loop = [views, noted]
    loop.append(loop)
    torch.save({"epoch": 3, "args": argparse.Namespace(lr=0.1), 7: loop}, tmp_path / "a.pt", pickle_protocol=protocol)
    expected = {f"7.0.{name}": view for name, view in views.items()} | {"7.1": noted}
    assert tensors_of(report("inspect", tmp_path / "a.pt")).keys() == expected.keys()
    for name, view in expected.items():
        assert_same(dump(tmp_path / "a.pt", name, tmp_path), view)
    assert "epoch, args" in run("convert", tmp_path / "a.pt", "-o", tmp_path / "a.safetensors").stderr


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickled_module_is_counted_by_its_flags(zipped, tmp_path):
    network = small_network()
    network[0].requires_grad_(False)
    network.register_buffer("scale", torch.ones(9))
    network.register_buffer("cache", torch.ones(9), persistent=False)
    torch.save(network, tmp_path / "module.pt", _use_new_zipfile_serialization=zipped)
    found = report("inspect", tmp_path / "module.pt")
    assert tensors_of(found).keys() == network.state_dict().keys()
    assert found["parameters"]["total"] == sum(p.numel() for p in network.parameters())
    assert found["parameters"]["trainable"] == sum(p.numel() for p in network.parameters() if p.requires_grad)
    assert found["parameters"]["trainable_basis"] == "flags"


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.RMSprop])
@pytest.mark.parametrize("ema", ["EMA", "model_ema_state_dict", "modelEMA", "swa_model"])
def test_training_state_is_not_counted(kind, ema, tmp_path):
    network = small_network()
    optimizer = kind(network.parameters())
    loss = network(torch.randn(2, 3, 4, 4)).sum()
    loss.backward()
    optimizer.step()
    state = {
        "net": network.state_dict(),
        ema: small_network().state_dict(),
        "opt": optimizer.state_dict(),
        "loss": loss,
    }
    torch.save(state, tmp_path / "run.pt")
    counts = report("inspect", tmp_path / "run.pt")["parameters"]
    assert (counts["total"], counts["trainable_basis"]) == (sum(p.numel() for p in network.parameters()), "assumed")


@pytest.mark.parametrize(
    "beside",
    [
        lambda: {"extra_state": {"ema": small_network().state_dict()}},
        lambda: {"hyper_parameters": {"backbone": small_network()}},
        lambda: {"losses": [torch.rand(1), torch.rand(1)], "mean": torch.rand(3)},
    ],
)
def test_what_stands_beside_the_model_is_not_counted(beside, tmp_path):
    torch.save({"state_dict": small_network().state_dict()} | beside(), tmp_path / "a.pt")
    assert report("inspect", tmp_path / "a.pt")["parameters"]["total"] == 201


def test_an_average_with_nothing_to_repeat_is_the_model(tmp_path):
    torch.save({"ema": small_network().state_dict(), "fitness": torch.tensor(0.5)}, tmp_path / "a.pt")
    assert report("inspect", tmp_path / "a.pt")["parameters"]["total"] == 201


def test_layers_named_like_training_state_are_counted(tmp_path):
    network = nn.ModuleDict({name: nn.Linear(8, 8) for name in ["a", "scheduler", "ema_block", "optimizer_net"]})
    network.logit_scale = nn.Parameter(torch.tensor(1.0))
    for saved in (network, network.state_dict()):
        torch.save(saved, tmp_path / "a.pt")
        assert report("inspect", tmp_path / "a.pt")["parameters"]["total"] == 4 * 72 + 1


def test_a_pickle_is_named_and_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": torch.ones(2), "trap": Trap()}, tmp_path / "trap.pt")
    assert "posix.mkdir" in run("inspect", tmp_path / "trap.pt").stderr
    assert not (tmp_path / "ran").exists()


def test_a_tensor_that_is_not_decoded_is_counted_and_blocks_the_export(tmp_path):
    odd = {"conjugate": torch.ones(2, dtype=torch.complex64).conj(), "meta": torch.empty(3, 4, device="meta")}
    torch.save({"dense": torch.ones(2)} | odd, tmp_path / "a.pt")
    found = report("inspect", tmp_path / "a.pt", "--stats")
    assert found["parameters"]["total"] == 16
    assert {name for name, tensor in tensors_of(found).items() if tensor["stats"] is None} == odd.keys()
    assert "not decoded" in run("convert", tmp_path / "a.pt", "-o", tmp_path / "a.safetensors", status=1).stderr


def test_a_pickle_with_billions_of_paths_is_refused(tmp_path):
    nest = [torch.ones(1)]
    for _ in range(40):
        nest = [nest, nest]
    torch.save(nest, tmp_path / "a.pt")
    assert "nests or repeats" in run("inspect", tmp_path / "a.pt", status=1).stderr


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_statistics(dtype, tmp_path):
    values = (1000 + torch.randn(500, 700, dtype=torch.float64) * (0.01 if dtype.itemsize > 2 else 20)).to(dtype)
    values[0, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    save_file({"w": values, "z": torch.tensor([0.0, -0.0, 1.0], dtype=dtype)}, tmp_path / "a.safetensors")
    found = tensors_of(report("inspect", tmp_path / "a.safetensors", "--stats"))
    finite = values[values.isfinite()].double()
    expected = {"min": finite.min(), "max": finite.max(), "mean": finite.mean(), "std": finite.std(correction=0)}
    assert found["w"]["stats"] == pytest.approx(
        {k: v.item() for k, v in expected.items()} | {"zeros": 0, "nans": 1, "infs": 2}, rel=1e-9
    )
    assert found["z"]["stats"]["zeros"] == 2
