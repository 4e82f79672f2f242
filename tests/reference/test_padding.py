"""Padding and nested tensors, against accelerate, PyTorch and transformers."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch._dynamo
from harness import (
    PROGRAM,
    SAMPLE,
    apply,
    assert_same,
    load_whole,
    logits_of,
    report,
    run,
    save_recipe,
    small_decoder,
    tensors_of,
)
from safetensors.torch import load_file, save_model
from torch import nn
from transformers import BartConfig, BartForConditionalGeneration


def pad(saved, tmp_path, *options, status=0):
    """Returns what the export loads as, and the messages."""
    torch.save(saved, tmp_path / "a.pt")
    done = run("pad", tmp_path / "a.pt", "-o", tmp_path / "out.pt", "--force", *options, status=status)
    return torch.load(tmp_path / "out.pt", weights_only=True) if status == 0 else None, done.stderr


def test_equal_to_accelerate_in_two_processes(tmp_path):
    kinds = [(torch.float32, 0), (torch.bfloat16, -1.5), (torch.int64, -100)]
    cases = [
        {
            "tensors": [(50 * torch.randn(shape)).to(dtype) for shape in [(2, 7, 3), (5, 4, 3)]],
            "options": {"dim": dim, "pad_index": value, "pad_first": first},
        }
        for (dtype, value), dim, first in itertools.product(kinds, [0, 1, -1, -2, -3, 3, -4], [False, True])
    ]
    torch.save(cases, tmp_path / "cases.pt")
    script = Path(__file__).with_name("accelerate_rank.py")
    ranks = [subprocess.Popen([sys.executable, script, str(rank), tmp_path]) for rank in range(2)]
    try:
        assert [rank.wait(timeout=240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for case, *expected in zip(cases, torch.load(tmp_path / "0.pt"), torch.load(tmp_path / "1.pt"), strict=True):
        dim, value, first = case["options"].values()
        padded, _ = pad(case["tensors"], tmp_path, "--dim", dim, "--longest", "--value", value, *["--first"] * first)
        assert_same(padded, expected)


def test_the_report(tmp_path):
    short = torch.tensor([[7.0, 1, 7], [2, 3, 4]])
    saved = {"short": short, "tied": short, "long": torch.full((2, 10), 7.0), "vector": torch.full((3,), 7.0)}
    _, text = pad(saved, tmp_path, "--dim", 1, "--to", 8, "--value", 7, "--block-size", 4, "--tp", 8)
    assert "since they are long enough: long." in text
    assert "since they have no dimension 1: vector." in text
    assert "Padding adds 40 B to 1 tensor." in text
    assert "already occurs 2 times" in text
    assert "1 tensor misses the block size 4: long (10)." in text
    assert "1 tensor misses the tensor-parallel degree 8: long (10)." in text
    _, text = pad(saved, tmp_path, "--dim", 1, "--to", 8, "--value", 9, "--tp", 2)
    assert "already occurs" not in text
    assert "No tensor misses the tensor-parallel degree 2." in text


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (torch.tensor([-0.0, 0.0, 1.0]), 0),
        (torch.tensor([float("nan"), -float("nan"), 1.0]), "nan"),
        (torch.tensor([0.1, 0.1, 1.0]).bfloat16(), 0.1),
        (torch.tensor([2**60, 2**60, 2**60 + 1]), 2**60),
        (torch.tensor([1, 1, -1, 1j]), 1),
        (torch.tensor([True, True, False]), 1),
    ],
)
def test_the_pad_value_is_counted_as_its_type_holds_it(data, value, tmp_path):
    padded, text = pad(data, tmp_path, "--dim", 0, "--to", 6, "--value", value)
    assert "already occurs 2 times" in text
    assert_same(padded[-1], data[1])


@pytest.mark.parametrize(
    ("dtype", "value", "status", "message"),
    [
        (torch.float16, 1e6, 1, "cannot hold"),
        (torch.float16, 1e-10, 1, "cannot hold"),
        (torch.int32, 0.5, 1, "cannot hold"),
        (torch.int32, "inf", 1, "cannot hold"),
        (torch.bool, 2, 1, "cannot hold"),
        (torch.int64, 2**53 + 1, 2, "would be rounded"),
        (torch.bfloat16, 50257, 0, "the pad value 50257 becomes 50176"),
    ],
)
def test_a_value_never_changes_silently(dtype, value, status, message, tmp_path):
    assert (
        message in pad(torch.ones(2, dtype=dtype), tmp_path, "--dim", 0, "--to", 4, "--value", value, status=status)[1]
    )


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float16])
def test_padding_after_a_cast_counts_as_no_error(dtype, tmp_path):
    torch.save({"w": torch.ones(2, dtype=dtype)}, tmp_path / "a.pt")
    steps = [{"step": "cast", "dtype": "f32"}, {"step": "pad", "dim": 0, "to": 4, "value": 1e6}]
    recipe = save_recipe(tmp_path, *steps)
    assert tensors_of(report("apply", tmp_path / "a.pt", "--recipe", recipe, "--dry-run"))["w"]["rmse"] == 0


def test_breaking_the_config_is_warned_of():
    done = run("pad", SAMPLE, "--dry-run", "--dim", 0, "--multiple", 1000, "--only", "model.norm")
    assert "no longer match config.json" in done.stderr
    assert "model.norm.weight" in done.stderr


@pytest.mark.parametrize("mean", [False, True])
def test_a_real_model_keeps_its_logits_for_the_old_tokens(mean, download, tmp_path):
    source = download("distilbert/distilgpt2")
    run("pad", source, "-o", tmp_path / "out", "--vocab", "--multiple", 128, *[] if mean else ["--value", 0])
    before, after = logits_of(load_whole(source)), logits_of(load_whole(tmp_path / "out"))
    assert after.shape[-1] == 50304
    torch.testing.assert_close(after[..., :50257], before)
    added = before.mean(-1, keepdim=True) * mean
    torch.testing.assert_close(after[..., 50257:], added.expand(-1, -1, 47), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", ["phi", "bart"])
def test_an_untied_head_and_its_bias_get_their_own_means(kind, tmp_path):
    if kind == "phi":
        model = small_decoder("phi")
    else:
        sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24}
        model = BartForConditionalGeneration(BartConfig(vocab_size=96, **sizes)).eval()
    (model.lm_head.bias.data if kind == "phi" else model.final_logits_bias).normal_().sub_(50)
    model.save_pretrained(tmp_path / "in")
    assert "warning" not in run("pad", tmp_path / "in", "-o", tmp_path / "out", "--vocab", "--to", 128).stderr.lower()
    before, after = logits_of(model), logits_of(load_whole(tmp_path / "out", type(model)))
    torch.testing.assert_close(after, torch.cat([before, before.mean(-1, keepdim=True).expand(-1, -1, 32)], -1))


@pytest.mark.parametrize(("stated", "mean"), [({}, True), ({"mean": True}, True), ({"value": 0.0}, False)])
def test_a_stored_step_takes_the_mean_unless_it_states_a_value(stated, mean, tmp_path):
    apply(SAMPLE, tmp_path / "out", [{"step": "pad", "vocab": True, "to": 512, **stated}])
    rows = load_file(tmp_path / "out/model.safetensors")["model.embed_tokens.weight"]
    assert_same(rows[-1], rows[:500].double().mean(0).bfloat16() if mean else torch.zeros_like(rows[0]))


def test_a_tie_that_is_stored_only_as_the_head(tmp_path):
    model = small_decoder(tie_word_embeddings=True)
    model.save_pretrained(tmp_path / "in")
    save_model(model, tmp_path / "in/model.safetensors", {"format": "pt"})
    assert "model.embed_tokens.weight" not in load_file(tmp_path / "in/model.safetensors")
    run("pad", tmp_path / "in", "-o", tmp_path / "out", "--vocab", "--to", 128, "--value", 0)
    torch.testing.assert_close(logits_of(load_whole(tmp_path / "out")), nn.functional.pad(logits_of(model), (0, 32)))


def nested_tensors():
    rows = [torch.randn(2, 3, 4), torch.randn(5, 3, 4), torch.randn(0, 3, 4)]
    jagged = torch.nested.nested_tensor(rows, layout=torch.jagged)
    starts, lengths = torch.tensor([1, 2]), torch.tensor([3, 2])
    return {
        "strided": torch.nested.nested_tensor(rows),
        "strided_turned": torch.nested.nested_tensor(rows).transpose(1, 2),
        "uneven": torch.nested.nested_tensor([torch.randn(700, 301), torch.randn(3, 450)], dtype=torch.bfloat16),
        "ids": torch.nested.nested_tensor([torch.arange(3) + 2**60, torch.arange(1)], layout=torch.jagged),
        "jagged": jagged,
        "doubled": jagged * 2,
        "jagged_turned": jagged.transpose(1, 2),
        "square": torch.nested.nested_tensor([torch.randn(4, 4)], layout=torch.jagged).transpose(1, 2),
        "with_gaps": torch.nested.narrow(torch.randn(2, 6, 3), 1, starts, lengths, torch.jagged),
    }


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        (["pad", "--dim", -1, "--to", 999], "Nested tensors are not padded"),
        (["convert", "--dtype", "f16"], "Nested tensors are not cast"),
    ],
)
def test_nested_tensors_stay_as_they_were(command, warning, tmp_path):
    saved = nested_tensors()
    torch.save({"batch": saved, "plain": torch.ones(2)}, tmp_path / "a.pt")
    assert warning in run(command[0], tmp_path / "a.pt", "-o", tmp_path / "out.pt", *command[1:]).stderr
    loaded = torch.load(tmp_path / "out.pt", weights_only=True, mmap=True)["batch"]
    for name, tensor in saved.items():
        assert loaded[name].layout == tensor.layout
        assert_same(loaded[name].unbind(), tensor.unbind())
        assert_same(loaded[name].values(), tensor.values())
    assert_same(loaded["jagged"].to_padded_tensor(0), saved["jagged"].to_padded_tensor(0))
    assert_same((loaded["jagged"] + loaded["doubled"]).values(), saved["jagged"].values() * 3)
    assert [isinstance(size, int) for size in loaded["square"].shape] == [True, True, False]
    listed = [tensors_of(report("inspect", tmp_path / name))["batch.with_gaps"] for name in ("a.pt", "out.pt")]
    assert listed[0] == listed[1]


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_a_nested_tensor_still_requires_its_gradient(layout, tmp_path):
    saved = torch.nested.nested_tensor([torch.ones(2), torch.ones(1)], layout=layout, requires_grad=True)
    assert pad(saved, tmp_path, "--dim", 0, "--to", 9)[0].requires_grad


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.uint16, torch.complex64])
def test_unusual_types_become_dense(dtype, tmp_path):
    saved = torch.nested.nested_tensor([torch.ones(1).to(dtype), torch.ones(2).to(dtype)], layout=torch.jagged)
    loaded, _ = pad(saved, tmp_path, "--dim", 1, "--longest", "--nested", "dense", "--value", 2)
    assert loaded["tensor"].dtype == dtype
    assert loaded["tensor"].tolist() == [[1, 2], [1, 1]]


def test_what_cannot_take_a_nested_tensor_refuses(tmp_path):
    torch.save({"fc.weight": nested_tensors()["strided"].select(2, 0).contiguous()}, tmp_path / "a.pt")
    for output in ("out.safetensors", "folder"):
        assert "cannot hold the nested" in run("convert", tmp_path / "a.pt", "-o", tmp_path / output, status=1).stderr
    run("prune", tmp_path / "a.pt", "-o", tmp_path / "out.pt", "--method", "l1", status=1)
    assert "is nested" in run("quantize", tmp_path / "a.pt", "--dry-run", "--type", "nf4", status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.pt"]


def test_dense_is_to_padded_tensor_with_the_lengths(tmp_path):
    saved = nested_tensors()
    saved["flags"] = torch.nested.nested_tensor([torch.zeros(2).bool(), torch.zeros(1).bool()])
    loaded, _ = pad({"batch": saved}, tmp_path, "--dim", 0, "--to", 1, "--nested", "dense", "--value", 1)
    for name, tensor in saved.items():
        # PyTorch does not pad these two as they are.
        whole = torch.nested.nested_tensor(list(tensor.unbind())) if name in ("with_gaps", "strided_turned") else tensor
        assert_same(loaded["batch"][name], whole.to_padded_tensor(1))
    for name in ("strided", "jagged", "jagged_turned"):
        assert_same(loaded["batch"][f"{name}_lengths"], torch.tensor([2, 5, 0]))
    assert_same(loaded["batch"]["uneven_lengths"], torch.tensor([[700, 301], [3, 450]]))
    assert loaded["batch"]["strided_lengths"].data_ptr() != loaded["batch"]["jagged_lengths"].data_ptr()


@pytest.mark.parametrize(("dim", "padding", "lengths"), [(1, (0, 5), [3, 1]), (0, (0, 0, 0, 6), [3, 1] + [0] * 6)])
def test_a_dense_tensor_is_padded_like_any_other(dim, padding, lengths, tmp_path):
    ids = torch.nested.nested_tensor([torch.tensor([4, -1, 6]), torch.tensor([7])], layout=torch.jagged)
    options = ["--dim", dim, "--multiple", 8, "--nested", "dense", "--value", -1, "--save-recipe", tmp_path / "r.json"]
    loaded, text = pad(ids, tmp_path, *options)
    dense = nn.functional.pad(ids.to_padded_tensor(-1), padding, value=-1)
    assert_same(loaded, {"tensor": dense, "tensor_lengths": torch.tensor(lengths)})
    assert "already occurs 1 time " in text
    run("apply", tmp_path / "a.pt", "--recipe", tmp_path / "r.json", "-o", tmp_path / "out.safetensors")
    run("diff", tmp_path / "out.pt", tmp_path / "out.safetensors")


def test_what_dense_needs(tmp_path):
    saved = {"x": nested_tensors()["jagged"]}
    dense = ["--dim", 1, "--longest", "--nested", "dense"]
    assert "needs --value" in pad(saved, tmp_path, *dense, status=2)[1]
    assert "cannot come first" in pad(saved, tmp_path, *dense, "--value", 0, "--first", status=2)[1]
    assert "is taken" in pad(saved | {"x_lengths": torch.ones(1)}, tmp_path, *dense, "--value", 0, status=1)[1]
    torch.save(saved, tmp_path / "a.pt")
    (tmp_path / "bin").mkdir()
    alone = [
        shutil.copy(PROGRAM, tmp_path / "bin"),
        "pad",
        tmp_path / "a.pt",
        "--dry-run",
        *map(str, dense),
        "--value=0",
    ]
    done = subprocess.run(alone, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "no LibTorch module" in done.stderr
