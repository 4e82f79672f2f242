"""What the tests of the engine share."""

import math

import pytest
import torch
from harness import report
from llama_harness import STORY
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

TEXT = STORY[:600]


def save_text(folder, text=TEXT, name="text.txt"):
    (folder / name).write_text(text)
    return folder / name


def windows_of(folder, text, context):
    return torch.tensor(Tokenizer.from_file(f"{folder}/tokenizer.json").encode(text).ids).split(context)


def calibration_windows(folder, text, context):
    """Each begins with the tokenizer's first token, if it has one."""
    opening = torch.tensor(Tokenizer.from_file(f"{folder}/tokenizer.json").encode("").ids[:1], dtype=torch.long)
    return [torch.cat([opening, window[len(opening) :]]) for window in windows_of(folder, text, context)]


def in_float32(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@torch.no_grad()
def log_probabilities(model, windows):
    """Of what follows each token but a window's last, and the tokens that do follow."""
    logits = torch.cat([model(window[None], use_cache=False).logits[0, :-1] for window in windows])
    return logits.double().log_softmax(-1), torch.cat([window[1:] for window in windows])


def assert_scores(result, model, windows, tolerance=2e-3):
    """`result` is eval's JSON with --per-token. Each loss is compared, since errors could cancel in the mean."""
    expected, targets = log_probabilities(model, windows)
    losses = -expected.gather(1, targets[:, None])[:, 0]
    found = torch.tensor([token["loss"] for token in result["per_token"] if "loss" in token], dtype=torch.double)
    assert result["tokens"] == len(losses)
    torch.testing.assert_close(found, losses, atol=tolerance, rtol=0)
    assert result["perplexity"] == pytest.approx(math.exp(losses.mean()), rel=1e-4)
    error = math.exp(losses.mean()) * losses.std() / math.sqrt(len(losses))
    assert result["standard_error"] == pytest.approx(error.item(), rel=1e-3)


def evaluate(model, text, *options, context=48):
    return report("eval", model, "--text", text, "--context", context, *options)
