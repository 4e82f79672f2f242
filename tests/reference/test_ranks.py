"""Checkpoints that several ranks wrote: Meta's format and torch.distributed.checkpoint."""

import json
import subprocess
import sys

import pytest
import torch
from harness import assert_reads, assert_same, counts_of, load_whole, logits_of, run, small_decoder, total_of
from meta_harness import PARAMS, meta_tensors, save_ranks
from torch.distributed import checkpoint
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save


def meta_logits(tensors, ids):
    """Llama as Meta defines it, rotating neighbouring pairs as complex numbers."""

    def norm(x, name):
        return torch.nn.functional.rms_norm(x, (128,), tensors[f"{name}.weight"], 1e-6)

    angles = torch.outer(torch.arange(len(ids)), 10000 ** (-torch.arange(16) / 16))
    x = tensors["tok_embeddings.weight"][ids]
    for layer in ("layers.0", "layers.1"):
        weight = {name.split(".")[-2]: value.t() for name, value in tensors.items() if name.startswith(layer)}
        q, k, v = (
            (norm(x, f"{layer}.attention_norm") @ weight[w]).view(len(ids), -1, 32).transpose(0, 1)
            for w in ("wq", "wk", "wv")
        )
        q, k = (
            torch.view_as_real(torch.complex(t[..., ::2], t[..., 1::2]) * torch.exp(1j * angles)).flatten(2)
            for t in (q, k)
        )
        attended = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + attended.transpose(0, 1).flatten(1) @ weight["wo"]
        inner = norm(x, f"{layer}.ffn_norm")
        x = x + (torch.nn.functional.silu(inner @ weight["w1"]) * (inner @ weight["w3"])) @ weight["w2"]
    return norm(x, "norm") @ tensors["output.weight"].t()


@pytest.mark.parametrize(
    ("ranks", "embedding_axis", "pattern"), [(1, 0, "{:02}"), (2, 1, "{:02}"), (2, 0, "{}"), (4, 1, "{}")]
)
def test_meta_ranks_join_and_convert(ranks, embedding_axis, pattern, tmp_path):
    model = small_decoder()
    tensors = meta_tensors(model) | {"rope.freqs": torch.rand(16)}
    folder = save_ranks(tmp_path / "meta", tensors, ranks, embedding_axis, pattern)
    assert_reads(folder, tensors, tmp_path)
    assert counts_of(max(folder.glob("*.pth")))["total"] == total_of(model)
    run("convert", folder, "-o", tmp_path / "folder")
    converted = logits_of(load_whole(tmp_path / "folder"))
    assert_same(converted, logits_of(model))
    torch.testing.assert_close(converted[0], meta_logits(tensors, torch.arange(3, 43)), rtol=0, atol=1e-4)


def test_more_ranks_than_one_digit_are_joined_in_order(tmp_path):
    tensors = {
        "layers.0.attention.wq.weight": torch.randn(1200, 1200),
        "layers.0.attention.wo.weight": torch.randn(1200, 1200),
    }
    folder = save_ranks(tmp_path / "meta", tensors, 12, pattern="{}", params={"dim": 1200, "n_heads": 12})
    assert_reads(folder, tensors, tmp_path)


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_a_missing_rank_is_named(rank, tmp_path):
    folder = save_ranks(tmp_path / "meta", meta_tensors(small_decoder()), 4)
    (folder / f"consolidated.0{rank}.pth").unlink()
    assert f"consolidated.0{rank}.pth is missing" in run("inspect", folder, status=1).stderr


def test_meta_settings_carry_over_or_are_refused(tmp_path):
    scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    model = small_decoder(rope_theta=5e5, rope_scaling=scaling | {"original_max_position_embeddings": 8192})
    params = PARAMS | {"rope_theta": 5e5, "use_scaled_rope": True}
    folder = save_ranks(tmp_path / "meta", meta_tensors(model), 2, params=params)
    assert "scaling factor" in run("convert", folder, "-o", tmp_path / "folder").stderr
    assert_same(logits_of(load_whole(tmp_path / "folder")), logits_of(model))
    assert sorted(file.name for file in (tmp_path / "folder").iterdir()) == ["config.json", "model.safetensors"]

    (folder / "params.json").write_text(json.dumps(params | {"use_qk_norm": True}))
    assert "use_qk_norm" in run("convert", folder, "-o", tmp_path / "other", status=1).stderr


def test_meta_tensors_never_reach_a_folder_untranslated(tmp_path):
    tensors = meta_tensors(small_decoder())
    folder = save_ranks(tmp_path / "meta", tensors, 2)
    assert "loaded instead" in run("convert", folder, "-o", folder / "model.safetensors", status=1).stderr
    (folder / "params.json").unlink()
    assert "no params.json" in run("convert", folder, "-o", tmp_path / "out", status=1).stderr
    del tensors["output.weight"]
    headless = save_ranks(tmp_path / "headless", tensors, 2)
    assert "no output.weight" in run("convert", headless, "-o", tmp_path / "out", status=1).stderr


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", list(checkpoint.filesystem.SerializationFormat))
def test_a_distributed_checkpoint_with_a_config_converts(form, tmp_path):
    model = small_decoder()
    writer = checkpoint.FileSystemWriter(tmp_path / "saved", serialization_format=form)
    checkpoint.save({"app": {"model": model.state_dict()}, "step": torch.tensor(3.0)}, storage_writer=writer)
    model.config.save_pretrained(tmp_path / "saved")
    assert counts_of(tmp_path / "saved")["total"] == total_of(model)
    assert "'app.model.' is taken off" in run("convert", tmp_path / "saved", "-o", tmp_path / "out").stderr
    assert_same(logits_of(load_whole(tmp_path / "out")), logits_of(model))


SAVE_ON_EACH_RANK = """
import sys, torch
from torch import distributed, nn
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
folder, rank = sys.argv[1], int(sys.argv[2])
distributed.init_process_group("gloo", init_method=f"file://{folder}/meeting", rank=rank, world_size=4)
torch.manual_seed(0)
mesh = init_device_mesh("cpu", (2, 2))
network = nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5))
optimizer = torch.optim.Adam(network.parameters())
network(torch.randn(3, 6)).sum().backward()
optimizer.step()
model, optim = get_state_dict(network, optimizer)
cuts = {"tiles": ((701, 403), [Shard(0), Shard(1)]), "inner": ((3, 5, 7), [Shard(2), Replicate()]),
        "short": ((1, 9), [Shard(0), Shard(0)])}
for name, (shape, placements) in cuts.items():
    model[name] = distribute_tensor(torch.randn(shape).bfloat16(), mesh, placements)
checkpoint.save({"app": {"model": model, "optim": optim}, "epoch": 3}, checkpoint_id=f"{folder}/saved")
distributed.destroy_process_group()
"""


def flattened(value, name=""):
    if isinstance(value, dict):
        return {k: v for key, item in value.items() for k, v in flattened(item, f"{name}.{key}").items()}
    return {name[1:]: value} if isinstance(value, torch.Tensor) else {}


@pytest.mark.filterwarnings("ignore")
def test_a_distributed_checkpoint_from_four_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [subprocess.Popen([sys.executable, "-c", SAVE_ON_EACH_RANK, tmp_path, str(rank)]) for rank in range(4)]
    assert [rank.wait(300) for rank in ranks] == [0] * 4
    saved = tmp_path / "saved"
    dcp_to_torch_save(saved, tmp_path / "whole.pt")
    assert_reads(saved, flattened(torch.load(tmp_path / "whole.pt")), tmp_path)
    for path in (saved, saved / ".metadata", saved / "__2_0.distcp"):
        assert counts_of(path)["total"] == 35 + 10 + 701 * 403 + 105 + 9
    assert not run("inspect", saved).stderr

    (saved / "__1_0.distcp").write_bytes((saved / "__1_0.distcp").read_bytes()[:-7])
    assert "at least 7 of" in run("inspect", saved, status=1).stderr
    (saved / "__2_0.distcp").rename(tmp_path / "alone.pt")
    assert "__2_0.distcp is missing" in run("inspect", saved, status=1).stderr
    assert "several zip files" in run("inspect", tmp_path / "alone.pt", status=1).stderr


def test_ranks_whose_join_is_a_guess_are_not_exported(tmp_path):
    tensors = meta_tensors(small_decoder()) | {"vision.patches.weight": torch.randn(8, 8)}
    folder = save_ranks(tmp_path / "meta", tensors, 2)
    assert not counts_of(folder)["exact"]
    assert "vision.patches.weight join" in run("convert", folder, "-o", tmp_path / "a.safetensors", status=1).stderr
