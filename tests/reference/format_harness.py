"""What every format that is read must do."""

import os
import subprocess

import torch
from harness import BUILD, counts_of, dump, report

TOUR = BUILD / "tests/tour"


def follow_in_window(*lines, **variables):
    """Does nothing in a build without the window."""
    if TOUR.exists():
        environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"} | variables
        done = subprocess.run(
            [TOUR], input="\n".join(lines), env=environment, capture_output=True, text=True, timeout=200
        )
        assert done.returncode == 0, done.stdout + done.stderr


def assert_opens_in_window(path, total):
    shows_total = f"number totalParameters {total}"
    dialog = "Open model folder" if path.is_dir() else "Open file"
    follow_in_window(f'drop "{path}"', shows_total, "menu Close", f'file "{path}"', f'menu "{dialog}"', shows_total)


def parameters_of(model):
    return {name: values.detach().clone() for name, values in model.named_parameters()}


def randomized(model):
    for values in model.parameters():
        values.data.normal_(std=0.1)
    return model.eval()


def assert_has_values(path, expected, scratch, tolerance=1e-6):
    for name, values in expected.items():
        found = dump(path, name, scratch).float()
        torch.testing.assert_close(found, values.float(), rtol=tolerance, atol=tolerance * values.abs().max().item())


def assert_has_parameters(path, expected, scratch, tolerance=1e-6, in_window=False):
    """The count is exact, and every parameter has its name and its values."""
    counts, total = counts_of(path), sum(values.numel() for values in expected.values())
    assert (counts["total"], counts["exact"]) == (total, True)
    assert_has_values(path, expected, scratch, tolerance)
    if in_window:
        assert_opens_in_window(path, total)


def types_in(path):
    return {tensor["dtype"] for tensor in report("inspect", path)["tensors"]}
