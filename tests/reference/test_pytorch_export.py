"""PyTorch files that Weightscope writes, judged by torch.load and Python's zipfile."""

import argparse
import collections
import io
import json
import os
import pickletools
import shutil
import zipfile
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch
import torch._dynamo
from harness import (
    SAMPLE,
    assert_same,
    assert_same_packing,
    load_whole,
    logits_of,
    report,
    run,
    small_network,
    tensors_of,
)
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils import prune


def load(path):
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
    return torch.load(path, weights_only=True, mmap=True)


def convert(saved, tmp_path, *options, **saving):
    """Returns what the export loads as, and the warnings."""
    torch.save(saved, tmp_path / "a.pt", **saving)
    done = run("convert", tmp_path / "a.pt", "-o", tmp_path / "out.pt", "--force", *options)
    return load(tmp_path / "out.pt"), done.stderr


def assert_identical(actual, expected):
    """In types and order too."""
    assert type(actual) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert actual.requires_grad == expected.requires_grad
        assert_same(actual, expected)
    elif isinstance(expected, dict):
        assert_identical(list(actual.items()), list(expected.items()))
        assert getattr(actual, "_metadata", None) == getattr(expected, "_metadata", None)
    elif isinstance(expected, list | tuple):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_identical(ours, theirs)
    else:
        assert repr(actual) == repr(expected)


def training_checkpoint():
    network = small_network()
    optimizer = torch.optim.AdamW(network.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 8])
    network(torch.randn(2, 3, 4, 4)).sum().backward()
    optimizer.step()
    numbers = [0, 255, 256, -1, 2**31, -(2**63), 2**80, -(2**70), 0.1, -0.0, float("inf"), float("nan"), 1 - 2j]
    others = [None, True, "", "größe 重", b"", b"\x00\x7f\x80\xff", bytearray(b"\xe9"), {3}, set(), (), [], {}, ((1,),)]
    return {
        "epoch": 7,
        "model": network.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler.state_dict(),
        "settings": {"numbers": numbers, "others": others, (1, "a"): torch.Size([2, 3]), 2.5: list(range(2500))},
        "where": [torch.device("cuda", 1), torch.device("cpu"), torch.bfloat16],
        "mixed": (torch.ones(2, requires_grad=True), [1, nn.Parameter(torch.ones(3), requires_grad=False)]),
        "views": [torch.randn(5, 7).t(), torch.randn(9)[2::3], torch.zeros(0, 3), torch.tensor(4)],
        "rng": torch.get_rng_state(),
    }


@pytest.mark.parametrize(
    "saving", [{}, {"pickle_protocol": 4}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}]
)
def test_a_training_checkpoint_is_kept_whole(saving, tmp_path):
    saved = training_checkpoint()
    loaded, warnings = convert(saved, tmp_path, **saving)
    assert_identical(loaded, saved)
    assert not warnings
    run("diff", tmp_path / "a.pt", tmp_path / "out.pt")


def test_edits_land_in_place(tmp_path):
    saved = training_checkpoint()
    torch.save(saved, tmp_path / "a.pt")
    run("prune", tmp_path / "a.pt", "-o", tmp_path / "out.pth", "--method", "l1", "--only", "model.3.weight")
    weight = saved["model"]["3.weight"]
    weight.copy_(prune.L1Unstructured(0.5).prune(weight))
    assert_identical(load(tmp_path / "out.pth"), saved)


@pytest.mark.parametrize("saved", [torch.arange(3.0), [torch.ones(2), 5], (torch.ones(1),), {"": {"w": torch.ones(1)}}])
def test_any_root(saved, tmp_path):
    assert_identical(convert(saved, tmp_path)[0], saved)


def test_every_type_is_aligned_and_exact(tmp_path):
    names = "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu "
    names += "int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool complex64 complex128"
    data = torch.randint(0, 2, (3, 48), dtype=torch.uint8)
    saved = {name: data.clone().view(getattr(torch, name)) for name in names.split()}
    loaded, _ = convert(saved, tmp_path)
    for name, tensor in saved.items():
        assert loaded[name].dtype == tensor.dtype
        assert loaded[name].data_ptr() % 64 == 0
        assert torch.equal(loaded[name].view(torch.uint8), data)


def test_bytes_do_not_depend_on_threads_and_a_dry_run_knows_their_number(tmp_path):
    torch.save({"fc.weight": torch.randn(1100, 1001), "epoch": 1}, tmp_path / "a.pt")
    command = ["quantize", tmp_path / "a.pt", "--type", "nf4"]
    for threads in (1, 5):
        size = report(*command, "-o", tmp_path / f"{threads}.bin", "--threads", threads)["bytes"]
        assert size == (tmp_path / f"{threads}.bin").stat().st_size == report(*command, "--dry-run")["bytes"]
    assert (tmp_path / "1.bin").read_bytes() == (tmp_path / "5.bin").read_bytes()
    run(*command, "-o", tmp_path / "out.safetensors")
    loaded = load(tmp_path / "5.bin")
    assert list(loaded)[-1] == "epoch"
    assert loaded.pop("epoch") == 1
    assert_same(loaded, load_file(tmp_path / "out.safetensors"))


def test_ties_share_storage_and_nothing_else_does(tmp_path):
    shared, buffer = nn.Parameter(torch.randn(8, 8)), torch.arange(4)
    saved = {"a.weight": shared, "b.weight": shared, "c.weight": shared.detach().clone(), "x": buffer, "y": buffer[:]}
    loaded, _ = convert(saved | {"m": np.zeros(3), "n": np.zeros(3)}, tmp_path, "--dtype", "bf16")
    assert loaded["a.weight"] is loaded["b.weight"]
    assert loaded["x"].data_ptr() == loaded["y"].data_ptr()
    assert len({tensor.data_ptr() for tensor in loaded.values()}) == 5
    assert_same(loaded["b.weight"].detach(), shared.detach().bfloat16())


class Foreign:
    def __init__(self):
        self.table = torch.arange(3.0)
        self.label = "lost"


class Command:
    def __reduce__(self):
        return os.getcwd, ()


def test_what_is_not_kept_is_listed_and_no_foreign_name_is_written(tmp_path):
    network, loop = small_network(), [1]
    loop.append(loop)
    marked = torch.ones(2)
    marked.note = "lost"
    saved = {
        "model": network,
        "args": argparse.Namespace(lr=0.1, out=PurePosixPath("runs")),
        "best": np.float32(0.1),
        "worst": np.float64("-inf"),
        "counts": collections.defaultdict(int, a=1),
        "history": np.arange(3),
        "foreign": Foreign(),
        "calls": [Command(), 2],
        "loop": loop,
        "marked": marked,
    }
    loaded, warnings = convert(saved, tmp_path)
    small_network().load_state_dict(loaded["model"])
    assert_same(dict(loaded.pop("model")), dict(network.state_dict()))
    expected = {"args": {"lr": 0.1}, "best": float(np.float32(0.1)), "worst": float("-inf"), "counts": {"a": 1}}
    expected |= {"history": torch.arange(3), "foreign": collections.OrderedDict(table=torch.arange(3.0))}
    assert_identical(loaded, expected | {"calls": [None, 2], "loop": [1, None], "marked": torch.ones(2)})
    for part in ("model (torch.nn.modules.container.Sequential)", "args.out (pathlib", "args (argparse", "marked"):
        assert part in warnings
    assert "foreign (test_pytorch_export.Foreign), calls.0 (posix.getcwd), loop.1." in warnings
    assert "positions: calls.0, loop.1" in warnings
    with zipfile.ZipFile(tmp_path / "out.pt") as archive:
        program = pickletools.genops(io.BytesIO(archive.read("archive/data.pkl")))
        modules = {name.split()[0] for opcode, name, _ in program if opcode.name == "GLOBAL"}
    assert modules == {"collections", "torch", "torch._utils"}


def test_a_value_that_repeats_without_end_is_refused(tmp_path):
    value = ["x" * 100_000]
    for _ in range(40):
        value = [value, value]
    torch.save({"w": torch.ones(1), "value": value}, tmp_path / "a.pt")
    assert "repeat too much" in run("convert", tmp_path / "a.pt", "-o", tmp_path / "out.pt", status=1).stderr
    assert not (tmp_path / "out.pt").exists()


def test_a_masked_weight_takes_the_place_of_its_parts(tmp_path):
    layer = prune.l1_unstructured(nn.Linear(4, 3), "weight", 0.5)
    loaded, warnings = convert({"net": layer.state_dict(), "epoch": 2}, tmp_path)
    assert list(loaded["net"]) == ["bias", "weight"]
    assert_same(loaded["net"]["weight"], layer.weight.detach())
    assert "Pruning masks are applied" in warnings


@pytest.mark.parametrize("command", [["convert"], ["quantize", "--type", "nf4"]])
def test_transformers_loads_it_beside_a_config(command, tmp_path):
    run(command[0], SAMPLE, "-o", tmp_path / "folder", *command[1:])
    (tmp_path / "bin").mkdir()
    shutil.copy(tmp_path / "folder/config.json", tmp_path / "bin")
    done = run(command[0], SAMPLE, "-o", tmp_path / "bin/pytorch_model.bin", *command[1:])
    assert "holds no config" in done.stderr
    assert_same(dict(load(tmp_path / "bin/pytorch_model.bin")), load_file(tmp_path / "folder/model.safetensors"))
    ours, theirs = load_whole(tmp_path / "bin"), load_whole(tmp_path / "folder")
    assert_same(logits_of(ours), logits_of(theirs))
    if command[0] == "quantize":
        assert_same_packing(ours, theirs)


def test_metadata_survives_the_round_trip(tmp_path):
    save_file({"w": torch.ones(2)}, tmp_path / "a.safetensors", {"format": "pt", "licence": "MIT"})
    run("convert", tmp_path / "a.safetensors", "-o", tmp_path / "b.pt", "--save-recipe", tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["target"] == "pytorch"
    size = report("apply", tmp_path / "a.safetensors", "--recipe", tmp_path / "r.json", "--dry-run")["bytes"]
    assert size == (tmp_path / "b.pt").stat().st_size
    assert list(load(tmp_path / "b.pt")) == ["w"]
    run("convert", tmp_path / "b.pt", "-o", tmp_path / "c.safetensors")
    with safe_open(tmp_path / "c.safetensors", "pt") as file:
        assert file.metadata() == {"format": "pt", "licence": "MIT"}


def test_more_entries_than_a_classic_zip_file_holds(tmp_path):
    values = np.arange(66_000, dtype=np.int32)
    header = {f"t{n}": {"dtype": "I32", "shape": [], "data_offsets": [4 * n, 4 * n + 4]} for n in range(len(values))}
    text = json.dumps(header).encode()
    (tmp_path / "a.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + values.tobytes())
    run("convert", tmp_path / "a.safetensors", "-o", tmp_path / "out.pt")
    loaded = torch.load(tmp_path / "out.pt", weights_only=True, mmap=True)
    assert [tensor.item() for tensor in loaded.values()] == values.tolist()


def test_an_entry_past_4_gb(tmp_path):
    if shutil.disk_usage(tmp_path).free < 10**10:
        pytest.skip("this needs 10 GB of free space")
    rows = 2**13 + 1
    row = torch.randint(0, 2**62, (2**16,))
    torch.save({"large": row.expand(rows, -1), "after": torch.arange(5)}, tmp_path / "a.pt")
    try:
        run("convert", tmp_path / "a.pt", "-o", tmp_path / "out.pt")
        loaded = load(tmp_path / "out.pt")
        assert_same(loaded["large"][[0, rows // 2, -1]], row.expand(3, -1))
        assert_same(loaded["after"], torch.arange(5))
        assert tensors_of(report("inspect", tmp_path / "out.pt"))["large"]["bytes"] > 2**32
    finally:
        (tmp_path / "out.pt").unlink(missing_ok=True)


def test_a_renamed_dictionary_keeps_what_it_holds(tmp_path):
    layer = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(layer.parameters())
    layer(torch.ones(2)).sum().backward()
    optimizer.step()
    torch.save({"model": layer.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3}, tmp_path / "s.pt")
    run("convert", tmp_path / "s.pt", "-o", tmp_path / "o.pt", "--rename", "model=net", "--rename", "optimizer=opt")
    loaded = torch.load(tmp_path / "o.pt", weights_only=True, mmap=True)
    assert list(loaded) == ["net", "opt", "epoch"]
    torch.testing.assert_close(loaded["net"], layer.state_dict())
    torch.testing.assert_close(loaded["opt"]["state"], optimizer.state_dict()["state"])
    assert loaded["opt"]["param_groups"] == optimizer.state_dict()["param_groups"]
