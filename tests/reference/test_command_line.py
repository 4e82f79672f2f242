"""Exit statuses, streams and signals: what scripts rely on."""

import os
import signal
import subprocess

import pytest
import torch
from harness import BUILD, PROGRAM, SAMPLE, report, run
from safetensors.torch import load_file, save_file


@pytest.mark.parametrize(
    "words",
    [
        "insepct",
        "inspect",
        "inspect MODEL --no-such-option",
        "inspect MODEL --threads 0",
        "convert MODEL",
        "convert MODEL --dry-run --dtype f8",
        "convert MODEL --dry-run --device tpu",
        "prune MODEL --dry-run --method wander",
        "prune MODEL --dry-run --method l1 --amount 1.5",
        "prune MODEL --dry-run --method l1 --amount 0.1 --amount 0.2",
        "pad MODEL --dry-run --vocab --dim 0 --to 4",
        "pad MODEL --dry-run --vocab --multiple 0",
        "pad MODEL --dry-run --vocab --to 600 --first",
        "quantize MODEL --dry-run --type q4_k_xl",
        "quantize MODEL --dry-run --type int8 --double-quant",
        "quantize MODEL -o x.safetensors --type q4_k_m",
    ],
)
def test_wrong_usage_is_status_2(words):
    done = run(*[SAMPLE if word == "MODEL" else word for word in words.split()], status=2)
    assert done.stdout == ""
    assert done.stderr.startswith("error: ")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("inspect absent.pt --json", "absent.pt: it cannot be opened (no such file"),
        ("dump MODEL norm.weight -o x.npy", "try model.layers.0.input_layernorm.weight"),
        ("quantize MODEL -o x.gguf --type q4_0 --skip *", "no matrix is left"),
        ("convert MODEL -o taken.safetensors", "--force"),
        ("convert MODEL -o taken.safetensors/inside", "nothing can be written there"),
        ("convert MODEL -o . --force", "working folder"),
        ("convert MODEL -o x --save-recipe taken.safetensors", "--force"),
        ("quantize MODEL -o x --type nf4 --device cuda:99", "CUDA cannot be used"),
    ],
)
def test_bad_input_is_one_sentence_and_status_1(words, cause, tmp_path):
    (tmp_path / "taken.safetensors").write_text("mine")
    done = run(*[SAMPLE if word == "MODEL" else word for word in words.split()], status=1, cwd=tmp_path)
    assert done.stdout == ""
    (error,) = [line for line in done.stderr.splitlines() if not line.startswith("warning: ")]
    assert cause in error
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"taken.safetensors": "mine"}


def test_names_cannot_steer_the_terminal(tmp_path):
    save_file({"a\x1b[2J\x9b": torch.ones(1)}, tmp_path / "a.safetensors")
    for options in ([], ["--json"]):
        assert not {"\x1b", "\x9b"} & set(run("inspect", tmp_path / "a.safetensors", *options).stdout)


@pytest.mark.parametrize("display", [{}, {"DISPLAY": ":4242"}])
def test_without_a_display_it_points_to_the_command_line(display):
    if not (BUILD / "bin/weightscope-gui").exists():
        pytest.skip("this build has no window")
    environment = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and "QT_" not in key}
    assert "weightscope --help" in run(SAMPLE, status=1, env=environment | display).stderr


def test_the_command_line_links_nothing_heavy():
    linked = subprocess.run(["ldd", PROGRAM], capture_output=True, text=True, check=True).stdout
    assert "libspdlog" in linked
    assert not any(name in linked for name in ("libQt", "libtorch", "libcuda"))


def test_doctor_lists_gpus_and_explains_why_they_are_unused():
    environment = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "fakes/driver")}
    found = report("doctor")
    assert found["cpu"]["cores"] >= 1
    assert {"name", "found", "path", "version"} == found["libraries"][0].keys()
    text = run("doctor", env=environment).stdout
    assert "Fake Small, capability 7.5" in text
    assert "Back end   cpu" in text
    assert "Problem" in text
    done = run(
        "quantize", SAMPLE, "--dry-run", "--type", "nf4", env=environment | {"WEIGHTSCOPE_GPU_START_SECONDS": "0"}
    )
    assert "warning: The GPU is unavailable and the CPU is used, because" in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("output", "weights"), [("out", "out/model.safetensors"), ("out.safetensors",) * 2])
def test_a_stopped_export_leaves_the_old_output(stop, output, weights, tmp_path):
    save_file({"fc.weight": torch.ones(8000, 8000, dtype=torch.bfloat16)}, tmp_path / "large.safetensors")
    run("convert", SAMPLE / "model.safetensors", "-o", tmp_path / "small.pt")
    run("convert", tmp_path / "small.pt", "-o", tmp_path / output)
    old = (tmp_path / weights).read_bytes()
    command = ["convert", tmp_path / "large.safetensors", "-o", tmp_path / output, "--force", "--dtype", "f32"]
    with subprocess.Popen([PROGRAM, *command, "--threads", "1"]) as process:
        while not any(tmp_path.glob(".out*")):
            assert process.poll() is None
        process.send_signal(stop)
    assert process.returncode == (-stop if stop == signal.SIGKILL else 1)
    assert (tmp_path / weights).read_bytes() == old
    assert stop == signal.SIGKILL or not any(tmp_path.glob(".out*"))

    run(*command)
    assert load_file(tmp_path / weights).keys() == {"fc.weight"}
    assert not any(tmp_path.glob(".out*"))


def test_nothing_takes_the_place_of_a_source_or_export_file(tmp_path):
    torch.save({"fc.weight": torch.randn(4, 4)}, tmp_path / "pytorch_model-00001-of-00001.bin")
    index = tmp_path / "pytorch_model.bin.index.json"
    index.write_text('{"weight_map": {"fc.weight": "pytorch_model-00001-of-00001.bin"}}')
    prune = ("prune", tmp_path, "--method", "l1", "--force")
    assert "never modified" in run(*prune, "--dry-run", "--save-recipe", index, status=1).stderr
    assert "loaded instead" in run(*prune, "-o", tmp_path / "model.safetensors", status=1).stderr
    done = run(*prune, "-o", tmp_path / "out", "--save-recipe", tmp_path / "out/model.safetensors", status=2)
    assert "a file of the export" in done.stderr
    run("convert", tmp_path, "-o", tmp_path / "model.safetensors")


def test_a_newcomers_slips_are_met_halfway(tmp_path):
    assert run("help", cwd=tmp_path).stdout == run("--help").stdout
    prune = ("prune", SAMPLE, "--dry-run", "--method", "l1", "--amount")
    assert "is a count. For a share, write 30%" in run(*prune, "30").stderr
    assert "is a count" not in run(*prune, "30%").stderr


def test_an_error_calls_a_downloaded_model_by_its_name(download):
    download("distilbert/distilgpt2")
    errors = run("dump", "distilbert/distilgpt2", "absent", "-o", "a.npy", status=1).stderr
    assert errors.startswith("error: distilbert/distilgpt2: it has no tensor")


@pytest.mark.parametrize(
    ("command", "typed", "plain"),
    [
        ("plan", "--memory 24GB --context 8k --dtype FP16", "--memory 24 --context 8192 --dtype f16"),
        ("plan", "--cache-type float16 --batch 1,024", "--cache-type f16 --batch 1024"),
        ("plan", "--optimizer AdamW_8bit --precision fp32", "--optimizer adamw-8bit --precision f32"),
        ("convert --dry-run", "--dtype torch.bfloat16 --shard-mb 2GB", "--dtype bf16 --shard-mb 2000"),
        ("prune --dry-run", "--method L1 --amount 1k --device CPU", "--method l1 --amount 1000 --device cpu"),
        ("prune --dry-run", "--method Ln --norm L1", "--method ln --norm 1"),
        ("quantize --dry-run", "--type Q4-K-M --tensor-type *up*=FP16", "--type q4_k_m --tensor-type *up*=f16"),
    ],
)
def test_values_as_people_type_them(command, typed, plain):
    def result(options):
        name, *flags = command.split()
        found = report(name, SAMPLE, *flags, *options.split())
        # The system's free memory changes from run to run.
        return found | {"devices": found.get("devices", [])[: int("--memory" in options)], "seconds": 0}

    assert result(typed) == result(plain)
