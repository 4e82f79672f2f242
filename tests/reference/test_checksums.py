"""One flipped bit in a zip entry or a downloaded blob is found, and an intact file passes."""

import hashlib
import json
import zipfile

import numpy as np
import pytest
import torch
from harness import assert_same, run
from safetensors.torch import load_file, save_file


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def flip_in_largest_entry(path, fraction):
    with zipfile.ZipFile(path) as archive:
        data = archive.read(max(archive.infolist(), key=lambda entry: entry.file_size))
    flip(path, path.read_bytes().index(data) + int(fraction * (len(data) - 4)) // 4 * 4)


def save_npz(tensors, path):
    with path.open("wb") as file:
        np.savez(file, **{name: tensor.numpy() for name, tensor in tensors.items()})


def errors_of(path):
    findings = json.loads(run("check", path, "--json", status=3).stdout)["findings"]
    return [finding["message"] for finding in findings if finding["severity"] == "error"]


LAYOUTS = {
    "short": lambda: torch.randn(20, 30),
    "chunks": lambda: torch.randn(700, 601),
    "transposed": lambda: torch.randn(700, 601).T,
}


@pytest.mark.parametrize("save", [torch.save, save_npz])
@pytest.mark.parametrize(("layout", "fraction"), [("short", 0.5), ("chunks", 0.1), ("chunks", 1), ("transposed", 0.5)])
def test_whatever_reads_an_entry_verifies_it(save, layout, fraction, tmp_path):
    source, output = tmp_path / "a", tmp_path / "b.safetensors"
    tensors = {"fc.weight": LAYOUTS[layout](), "fc.bias": torch.randn(5)}
    save(tensors, source)
    run("check", source)
    run("convert", source, "-o", output)
    assert_same(load_file(output), tensors)
    output.unlink()

    flip_in_largest_entry(source, fraction)
    (error,) = errors_of(source)
    assert "checksum" in error
    for command in (
        ["convert", source, "-o", output],
        ["prune", source, "-o", tmp_path / "b.pt", "--method", "l1", "--amount", "0.5"],
        ["dump", source, "fc.weight", "-o", tmp_path / "b.npy"],
        ["inspect", source, "--stats"],
    ):
        assert "checksum" in run(*command, status=1).stderr
    assert list(tmp_path.iterdir()) == [source]


def test_opening_reads_no_large_entry(tmp_path):
    torch.save({"fc.weight": torch.randn(700, 601)}, tmp_path / "a.pt")
    flip_in_largest_entry(tmp_path / "a.pt", 0.5)
    assert "420,700" in run("inspect", tmp_path / "a.pt").stdout


def test_a_slice_of_a_damaged_storage_is_not_exported(tmp_path):
    torch.save({"fc.weight": torch.randn(700, 601)[:100]}, tmp_path / "a.pt")
    flip_in_largest_entry(tmp_path / "a.pt", 0.1)
    assert "checksum" in errors_of(tmp_path / "a.pt")[0]
    assert "checksum" in run("convert", tmp_path / "a.pt", "-o", tmp_path / "b.pt", status=1).stderr


def test_a_damaged_optimizer_beside_the_weights_is_a_finding(tmp_path):
    save_file({"fc.weight": torch.randn(8, 8)}, tmp_path / "model.safetensors")
    torch.save({"state": {0: {"exp_avg": torch.randn(100, 100)}}, "param_groups": []}, tmp_path / "optimizer.pt")
    flip_in_largest_entry(tmp_path / "optimizer.pt", 0.5)
    (error,) = errors_of(tmp_path)
    assert "optimizer.pt" in error


def test_a_file_saved_without_checksums_is_intact(tmp_path):
    tensors = {"fc.weight": torch.randn(700, 601)}
    with torch.utils.serialization.config.patch("save.compute_crc32", False):
        torch.save(tensors, tmp_path / "a.pt")
    run("check", tmp_path / "a.pt")
    run("convert", tmp_path / "a.pt", "-o", tmp_path / "b.pt")
    assert_same(torch.load(tmp_path / "b.pt"), tensors)


@pytest.mark.parametrize("store", ["repository", "shared", "ollama"])
def test_check_verifies_a_blob_by_its_name(store, tmp_path):
    save_file({"fc.weight": torch.randn(300, 300)}, tmp_path / "made")
    digest = hashlib.sha256((tmp_path / "made").read_bytes()).hexdigest()
    blobs, opened = tmp_path / "models--org--name/blobs", tmp_path / "models--org--name/snapshots/abc"
    for folder in (blobs, opened, tmp_path / "blobs/ab"):
        folder.mkdir(parents=True)
    (opened / "model.safetensors").symlink_to(f"../../blobs/{digest}")
    if store == "repository":
        blob = blobs / digest
    elif store == "shared":  # Its names come from another hash.
        blob = tmp_path / "blobs/ab" / ("ab" * 32)
        (blobs / digest).symlink_to(f"../../blobs/ab/{blob.name}")
    else:
        blob = opened = tmp_path / f"blobs/sha256-{digest}"
    (tmp_path / "made").rename(blob)
    run("check", opened)
    run("check", blob)
    flip(blob, -4)
    (error,) = errors_of(opened)
    assert digest in error
