"""The whole job on downloaded models, on the command line and in the window."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
import transformers
from harness import (
    BUILD,
    assert_same,
    assert_same_packing,
    continuation,
    counts_of,
    load_whole,
    quantized_by_bitsandbytes,
    report,
    run,
    total_of,
)

PROMPT = "The capital of France is"


def assert_generates_text(folder):
    assert len(re.findall(r"\b[a-z]{2,}\b", continuation(folder, PROMPT))) >= 3


@pytest.mark.parametrize(
    ("name", "model_class"),
    [
        ("distilbert/distilgpt2", "AutoModelForCausalLM"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
        ("google-bert/bert-base-uncased", "AutoModelForPreTraining"),
        ("google-t5/t5-small", "AutoModelForSeq2SeqLM"),
        ("google/vit-base-patch16-224", "AutoModelForImageClassification"),
        ("microsoft/resnet-50", "AutoModelForImageClassification"),
        ("openai/whisper-tiny", "AutoModelForSpeechSeq2Seq"),
    ],
)
def test_counts(name, model_class, download):
    total = total_of(load_whole(download(name), getattr(transformers, model_class)))
    counts = counts_of(download(name))
    assert (counts["total"], counts["trainable"], counts["exact"]) == (total, total, True)


def test_a_downloaded_model_opens_by_name(real_model):
    name = Path(real_model).parents[1].name.removeprefix("models--").replace("--", "/")
    assert report("inspect", name) == report("inspect", real_model)


def test_nf4_has_the_logits_of_bitsandbytes(real_model, tmp_path):
    run("quantize", real_model, "-o", tmp_path / "nf4", "--type", "nf4")
    ours = load_whole(tmp_path / "nf4")
    theirs = quantized_by_bitsandbytes(real_model, bnb_4bit_compute_dtype=ours.dtype)
    assert_same_packing(ours, theirs)
    ids = torch.arange(1000, 1024).unsqueeze(0)
    with torch.no_grad():
        assert_same(ours(ids).logits, theirs(ids).logits)
    assert report("inspect", tmp_path / "nf4")["parameters"]["total"] == theirs.num_parameters()
    for side in Path(real_model).iterdir():
        if side.name not in ("config.json", "model.safetensors"):
            assert (tmp_path / "nf4" / side.name).read_bytes() == side.read_bytes()


def test_the_job_on_the_command_line(real_model, tmp_path):
    commands = [
        ["prune", "--method", "l1", "--amount", "15%"],
        ["pad", "--vocab", "--multiple", 1000],
        ["quantize", "--type", "nf4"],
    ]
    source, steps = real_model, []
    for name, *options in commands:
        run(name, source, "-o", tmp_path / name, *options, "--save-recipe", tmp_path / f"{name}.json")
        recipe = json.loads((tmp_path / f"{name}.json").read_text())
        source, steps = tmp_path / name, steps + recipe["steps"]
    assert_generates_text(source)

    (tmp_path / "all.json").write_text(json.dumps(recipe | {"steps": steps}))
    run("apply", real_model, "-o", tmp_path / "applied", "--recipe", tmp_path / "all.json")
    for file in source.iterdir():
        assert (tmp_path / "applied" / file.name).read_bytes() == file.read_bytes(), file.name


def test_the_job_in_the_window(real_model, tmp_path):
    driver = BUILD / "tests/tour"
    if not driver.exists() or not shutil.which("xvfb-run"):
        pytest.skip("this needs the window and xvfb-run")
    script = f"""
        open "{real_model}"
        click recipeToggle
        menu "Prune single weights"
        enter pruneAmount 15%
        start addQuantize
        wait 300
        pick quantizeMethod "Round to nearest"
        click addPad
        enter padSize 1000
        click export
        type exportPath "{tmp_path}/export"
        until exportSize "The export will take"
        click startExport
        until exportSuccess Wrote
    """
    command = ["xvfb-run", "-a", "-s", "-screen 0 1600x1000x24", driver]
    subprocess.run(command, input=script, text=True, env=os.environ | {"QT_QPA_PLATFORM": "xcb"}, check=True)
    assert json.loads((tmp_path / "export/config.json").read_text())["vocab_size"] % 1000 == 0
    assert_generates_text(tmp_path / "export")
