"""The ranks that DeepSpeed and FSDP save, against what their own code gathers."""

import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from format_harness import assert_has_parameters, assert_has_values
from harness import PROGRAM, counts_of, load_whole, report, run
from seeds import zero3_ranks


@pytest.fixture(scope="module")
def runs(tmp_path_factory, worker_id):
    """Saved once for all workers."""
    root = tmp_path_factory.getbasetemp()
    root = (root if worker_id == "master" else root.parent) / "runs"
    with FileLock(f"{root}.lock"):
        if not (root / "zero3.pt").exists():
            root.mkdir(exist_ok=True)
            done = subprocess.run(
                [sys.executable, Path(__file__).with_name("save_runs.py"), root],
                capture_output=True,
                text=True,
                timeout=600,
            )
            assert done.returncode == 0, done.stderr[-3000:]
    return root


def gathered(path):
    state = torch.load(path)
    return {name: values for name, values in state.items() if name not in ("lm_head.weight", "seen")}


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_zero_is_joined_and_exported(stage, runs, tmp_path):
    source, expected = runs / f"zero{stage}", gathered(runs / f"zero{stage}.pt")
    # DeepSpeed's own script loses the frozen parameters of stage 1.
    frozen = "model.layers.0.mlp.up_proj.weight"
    expected.setdefault(frozen, gathered(runs / "zero2.pt")[frozen])
    assert_has_parameters(source, expected, tmp_path, 0, in_window=stage == 3)
    assert_has_values(source, {"seen": torch.arange(3.0)}, tmp_path)
    counts = counts_of(source)
    assert counts["total"] - counts["trainable"] == 18 * 22
    for inner in ("latest", "global_step1"):
        assert counts_of(source / inner) == counts
    run("convert", source / "global_step1", "-o", tmp_path / "out")
    for name, values in load_whole(tmp_path / "out").named_parameters():
        assert torch.equal(values, expected[name].to(values.dtype)), name


@pytest.mark.parametrize("name", ["fsdp", "hybrid", "tensor parallel", "sharded tensor"])
def test_fsdp_is_joined(name, runs, tmp_path):
    assert_has_values(runs / name, torch.load(runs / "fsdp.pt"), tmp_path, 0)
    assert counts_of(runs / name)["exact"]


def test_verls_run_opens_at_every_level_and_exports(runs, tmp_path):
    actor = shutil.copytree(runs / "fsdp", tmp_path / "run/global_step_7/actor")
    (tmp_path / "run/latest_checkpointed_iteration.txt").write_text("7\n")
    expected = gathered(runs / "fsdp.pt")
    for path in (tmp_path / "run", actor.parent, actor / "model_world_size_4_rank_2.pt"):
        assert_has_parameters(path, expected, tmp_path, 0, in_window=path != actor.parent)
    run("convert", actor, "-o", tmp_path / "out")
    for name, values in load_whole(tmp_path / "out").named_parameters():
        assert torch.equal(values, expected[name])


@pytest.mark.parametrize(
    ("name", "removed", "cause"),
    [
        ("zero2", "*/*rank_3_*optim*", "rank 3"),
        ("zero3", "*/*rank_1_*optim*", "rank 1"),
        ("zero3", "*/*rank_2_*model*", "rank 2"),
        ("zero3", "*/*rank_0_*model*", "rank 0"),
        ("zero3", "*/*optim*", "rank 0"),
        ("fsdp", "*rank_3.pt", "rank 3"),
        ("hybrid", "*rank01.pt", "rank 1"),
        ("tensor parallel", "*rank03.pt", "last ranks"),
    ],
)
def test_a_missing_rank_is_named(name, removed, cause, runs, tmp_path):
    source = shutil.copytree(runs / name, tmp_path / "in")
    for path in source.glob(removed):
        path.unlink()
    assert cause in run("convert", source, "-o", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


def test_one_rank_alone_is_in_doubt(runs, tmp_path):
    alone = shutil.copy(runs / "fsdp/model_world_size_4_rank_1.pt", tmp_path)
    assert not counts_of(alone)["exact"]
    assert "one rank's share" in run("convert", alone, "-o", tmp_path / "out.safetensors", status=1).stderr


def test_stage_2_without_its_optimizer_has_the_weights_in_16_bits(runs, tmp_path):
    source = shutil.copytree(runs / "zero2", tmp_path / "in", ignore=shutil.ignore_patterns("*optim*"))
    run("convert", source, "-o", tmp_path / "out")
    for name, values in load_whole(tmp_path / "out").named_parameters():
        assert torch.equal(values.bfloat16(), gathered(runs / "zero2.pt")[name].bfloat16())


def test_plain_ranks_that_differ_are_not_exported(tmp_path):
    for rank in range(2):
        torch.save({"fc.weight": torch.randn(4, 4)}, tmp_path / f"model_world_size_2_rank_{rank}.pt")
    assert not counts_of(tmp_path)["exact"]
    assert "nothing says how" in run("convert", tmp_path, "-o", tmp_path / "out.safetensors", status=1).stderr


def test_joining_takes_less_memory_than_one_tensor(tmp_path):
    """`./dev bench growth` has the figures."""
    for name, data in zero3_ranks({"big.weight": torch.zeros(8192, 8192)}).items():
        (tmp_path / name).write_bytes(data)
    limit = 128 << 20
    command = [PROGRAM, "convert", tmp_path, "-o", tmp_path / "out.safetensors", "--threads", "2", "--device", "cpu"]
    subprocess.run(command, check=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)))
    assert (tmp_path / "out.safetensors").stat().st_size > 2 * limit


@pytest.mark.parametrize("stage", [2, 3])
def test_a_run_without_its_frozen_parameters_gets_no_loading_line(stage, runs, tmp_path):
    source = shutil.copytree(runs / f"trained{stage}", tmp_path / "in")
    shutil.copy(runs / "zero2/config.json", source)
    assert not counts_of(source)["exact"]
    assert not report("convert", source, "-o", tmp_path / "out")["load"]


def test_an_edit_cannot_hide_the_run(runs, tmp_path):
    source = shutil.copytree(runs / "zero2", tmp_path / "in")
    assert "instead" in run("convert", source, "-o", source / "model.safetensors", "--dtype", "f16", status=1).stderr
