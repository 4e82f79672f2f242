"""Files that are damaged, or are something else, and text that must stay text."""

import csv
import io
import json
import os
import re
import tarfile
import zipfile

import h5py
import numpy as np
import pytest
import torch
from harness import counts_of, report, run, small_decoder, small_network, total_of
from safetensors.torch import save_file


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file["kernel"] = np.ones(3)


def zip_of(*names):
    def save(path):
        with zipfile.ZipFile(path, "w") as archive:
            for name in names:
                archive.writestr(name, "{}")

    return save


def save_tar(path):
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name in ("sys_info", "pickle", "tensors", "storages"):
            archive.addfile(tarfile.TarInfo(name))


@pytest.mark.parametrize(
    ("save", "named"),
    [
        (save_hdf5, "HDF5"),
        (zip_of("config.json", "model.weights.h5"), "Keras"),
        (save_tar, "tar-format PyTorch"),
        (zip_of("notes.txt"), "not one that torch.save or NumPy wrote"),
    ],
)
def test_what_is_not_supported_is_named(save, named, tmp_path):
    save(tmp_path / "model.safetensors")
    assert named in run("inspect", tmp_path / "model.safetensors", status=1).stderr


@pytest.mark.parametrize(
    ("save", "slack"),
    [
        (save_file, 0),
        (lambda tensors, path: torch.save(tensors, path, _use_new_zipfile_serialization=False), 0),
        (torch.save, 2000),  # The size of a lost zip directory can only be estimated.
    ],
)
def test_a_truncated_file_says_how_much_is_missing(save, slack, tmp_path):
    save({name: torch.rand(10_000) for name in "abc"}, tmp_path / "a")
    whole = (tmp_path / "a").read_bytes()
    for missing in (1, 500, 50_000, 100_000):
        (tmp_path / "a").write_bytes(whole[:-missing])
        said = re.search(r"truncated, with at least (\d+) of", run("inspect", tmp_path / "a", status=1).stderr)
        assert missing - slack <= int(said[1]) <= missing


def test_a_download_that_was_filled_up_with_zeros(tmp_path):
    torch.save({name: torch.rand(10_000) for name in "abc"}, tmp_path / "a")
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-60_000] + bytes(60_000))
    assert "filled up with zeros" in run("inspect", tmp_path / "a", status=1).stderr


def test_a_folder_is_opened_by_content_and_a_shard_by_its_index(tmp_path):
    save_file({"a": torch.ones(2)}, tmp_path / "first")
    save_hdf5(tmp_path / "model.h5")
    assert counts_of(tmp_path)["total"] == 2
    save_file({"b": torch.ones(3)}, tmp_path / "second")
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": "first", "b": "second"}}))
    assert counts_of(tmp_path / "second")["total"] == 5


def test_one_of_deepspeeds_ranks_is_warned_of(tmp_path):
    for rank, exact in enumerate([True, False]):
        torch.save({"module": small_network().state_dict()}, tmp_path / f"mp_rank_0{rank}_model_states.pt")
        assert counts_of(tmp_path / "mp_rank_00_model_states.pt")["exact"] == exact


def test_no_permission(tmp_path):
    save_file({"w": torch.ones(1)}, tmp_path / "a")
    (tmp_path / "a").chmod(0)
    # Root may read anything, unless it gives that right up.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    assert "permission denied" in run("inspect", tmp_path / "a", status=1, prefix=prefix).stderr


def test_a_sharded_model_in_the_hugging_face_cache(tmp_path):
    model, repository = small_decoder(), tmp_path / "models--org--name"
    model.save_pretrained(repository / "blobs", max_shard_size="500KB")
    (repository / "snapshots/abc").mkdir(parents=True)
    for number, blob in enumerate(list((repository / "blobs").iterdir())):
        (repository / "snapshots/abc" / blob.name).symlink_to(f"../../blobs/{number}")
        blob.rename(blob.with_name(str(number)))
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path)}
    assert f"{total_of(model):,}" in run("inspect", "org/name", env=environment).stdout
    assert "no such model" in run("inspect", "org/other", env=environment, status=1).stderr
    assert "write org/name" in run("inspect", "name", env=environment, status=1).stderr


def test_side_files_as_windows_and_python_write_them(tmp_path):
    model = small_decoder(tie_word_embeddings=True)
    model.save_pretrained(tmp_path / "m", max_shard_size="500KB")
    for path in (tmp_path / "m").glob("*.json"):
        document = json.loads(path.read_text()) | {"odd": [float("nan"), float("inf"), -float("inf")]}
        path.write_text(json.dumps(document, indent=1), "utf-8-sig", newline="\r\n")
    assert counts_of(tmp_path / "m")["total"] == total_of(model)
    run("convert", tmp_path / "m", "-o", tmp_path / "out", "--dtype", "f16")
    assert json.loads((tmp_path / "out/config.json").read_text())["odd"][1:] == [float("inf"), -float("inf")]


def test_names_and_metadata_stay_text(tmp_path):
    names = ["=cmd|' /C calc'!A0", ' @SUM(1,"2")', "line\nbreak\x1b[2J", "evil\u202egnp.exe"]
    save_file({name: torch.ones(1) for name in names}, tmp_path / "a", {names[2]: names[2] + names[3]})
    assert {tensor["name"] for tensor in report("inspect", tmp_path / "a")["tensors"]} == set(names)
    for options in (["--metadata"], ["--json", "--metadata"], ["--csv"]):
        assert not re.search("[\x1b\u202e]", run("inspect", tmp_path / "a", *options).stdout)
    rows = list(csv.DictReader(io.StringIO(run("inspect", tmp_path / "a", "--csv", "--stats").stdout)))
    assert [row["name"] for row in rows[:2]] == ["'" + names[1], "'" + names[0]]
    assert [row["mean"] for row in rows] == ["1"] * 4


def test_counts_by_role_type_and_module(tmp_path):
    network = torch.nn.ModuleDict({"blocks": torch.nn.Sequential(small_network(), small_network().half())})
    torch.save(network.state_dict(), tmp_path / "a.pt")
    counts = counts_of(tmp_path / "a.pt")
    shares = {key: {share["name"]: share["parameters"] for share in counts[key]} for key in counts if "by_" in key}
    assert shares == {
        "by_role": {"convolution": 216, "linear": 160, "bias": 18, "norm": 8},
        "by_part": {"other": 394, "norm": 8},
        "by_type": {"float32": 201, "float16": 201},
        "by_module": {"blocks.*.*": 402},
    }


@pytest.mark.parametrize("save", [save_file, torch.save])
def test_a_tensor_past_the_limit_on_dimensions_is_not_called_damaged(save, tmp_path):
    save({"deep": torch.ones([1] * 65)}, tmp_path / "a")
    said = run("inspect", tmp_path / "a", status=1).stderr
    assert "'deep' has 65 dimensions, which passes the limit of 64" in said
    assert "is damaged" not in said
