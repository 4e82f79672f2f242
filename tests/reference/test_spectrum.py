"""Singular values and effective ranks, judged by torch.linalg.svdvals in float64."""

import pytest
import torch
from harness import needs_engine, report, run
from safetensors.torch import save_file

# LibTorch's threads spin while they wait, which takes many times longer on a busy machine.
ONE_THREAD = ["--threads", 1]


pytestmark = needs_engine


def saved(weight, tmp_path):
    save_file({"w": weight.contiguous()}, tmp_path / "a.safetensors")
    return tmp_path / "a.safetensors"


def spectrum_of(weight, tmp_path, *options):
    found = report("spectrum", saved(weight, tmp_path), "w", *ONE_THREAD, *options)
    return torch.tensor(found["singular_values"], dtype=torch.float64), found


def effective_rank(values):
    return torch.special.entr(values / values.sum()).sum().exp().item() if values.any() else 0


def with_outliers(rows, columns):
    weight = torch.randn(rows, columns)
    weight[:, :5] *= 1000
    return weight


MATRICES = {
    "gaussian": torch.randn,
    "decaying": lambda rows, columns: torch.randn(rows, columns) * torch.logspace(0, -3, columns),
    "power law": lambda rows, columns: torch.randn(rows, columns) / torch.arange(1, columns + 1),
    "low rank": lambda rows, columns: torch.randn(rows, 16) @ torch.randn(16, columns),
    "outliers": with_outliers,
}


@pytest.mark.parametrize("shape", [(9000, 300), (300, 9000), (40, 500), (16, 3, 5, 5)])
def test_exact_values(shape, tmp_path):
    weight = (torch.randn(shape) * torch.logspace(0, -3, shape[-1])).bfloat16()
    expected = torch.linalg.svdvals(weight.flatten(1).double())
    values, found = spectrum_of(weight, tmp_path)
    torch.testing.assert_close(values, expected, rtol=0, atol=1e-7 * expected[0].item())
    assert (found["randomized"], found["count"]) == (False, len(expected))
    assert found["effective_rank"] == pytest.approx(effective_rank(expected), rel=1e-6)


@pytest.mark.parametrize(
    ("kind", "shape", "tolerance"),
    [
        ("gaussian", (1100, 1700), 1e-3),
        ("decaying", (1300, 1100), 1e-6),
        ("power law", (1100, 1100), 1e-6),
        ("low rank", (1000, 1300), 1e-6),
        ("outliers", (1300, 1100), 1e-3),
    ],
)
def test_randomized_values(kind, shape, tolerance, tmp_path):
    weight = MATRICES[kind](*shape)
    expected = torch.linalg.svdvals(weight.double())
    values, found = spectrum_of(weight, tmp_path, "--randomized")
    torch.testing.assert_close(values, expected[:64], rtol=tolerance, atol=1e-7 * expected[0].item())
    assert (found["randomized"], found["count"]) == (True, min(shape))
    assert found["effective_rank"] == pytest.approx(effective_rank(expected), rel=0.03)


@pytest.mark.parametrize(("side", "ones", "options"), [(4097, 1000, []), (900, 0, ["--randomized"])])
def test_a_value_that_repeats_more_often_than_the_block_is_wide(side, ones, options, tmp_path):
    values, found = spectrum_of((torch.arange(side) < ones).half().diag(), tmp_path, *options)
    assert (found["randomized"], found["count"]) == (True, side)
    assert values.tolist() == pytest.approx([min(ones, 1)] * 64)
    assert found["effective_rank"] == pytest.approx(ones, rel=0.03)


def test_randomized_values_are_announced_and_repeatable(tmp_path):
    path = saved(torch.randn(832, 840), tmp_path)
    first, second = (run("spectrum", path, "w", "--randomized", *ONE_THREAD) for _ in range(2))
    assert (first.stdout, first.stderr) == (second.stdout, second.stderr)
    assert len([float(line) for line in first.stdout.splitlines()]) == 64
    assert "randomized" in first.stderr
    assert "effective rank" in first.stderr


def test_a_small_matrix_stays_exact(tmp_path):
    values, found = spectrum_of(torch.zeros(5, 7), tmp_path, "--randomized")
    assert (values.tolist(), found["randomized"], found["effective_rank"]) == ([0] * 5, False, 0)


def test_nan_is_refused(tmp_path):
    weight = torch.randn(840, 900)
    weight[-1, -1] = torch.nan
    assert "NaN" in run("spectrum", saved(weight, tmp_path), "w", "--randomized", status=1).stderr
