"""The command line with the CUDA module's source running on the host, behind a stand-in driver."""

import json

import pytest
import torch
from harness import BUILD, SAMPLE, needs_engine, report, run, small_decoder, with_gpu
from safetensors.torch import save_file

pytestmark = pytest.mark.skipif(not (BUILD / "fakes/faithful").exists(), reason="the stand-ins are not built")


def contents(path):
    return [file.read_bytes() for file in (sorted(path.iterdir()) if path.is_dir() else [path])]


def assert_same_as_cpu(tmp_path, command, suffix="", device="cuda:1", **variables):
    """Returns the device that the result names, and the warnings."""
    outputs = [tmp_path / f"{name}{suffix}" for name in ("cpu", "gpu")]
    expected = report(*command, "-o", outputs[0], "--device", "cpu")
    done = run(*command, "-o", outputs[1], "--device", device, "--json", env=with_gpu(**variables))
    found = json.loads(done.stdout)
    assert contents(outputs[1]) == contents(outputs[0])
    assert found["tensors"] == expected["tensors"]
    assert any(tensor["rmse"] > 0 for tensor in found["tensors"])
    return found["device"], done.stderr


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    small_decoder(hidden_size=256, intermediate_size=768, vocab_size=512).bfloat16().save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).write_bytes((SAMPLE / name).read_bytes())
    return folder


@pytest.mark.parametrize(
    "options", ["nf4", "nf4 --double-quant", "fp4 --block-size 256", "int8", "w4a16", "w8a16", "fp8"]
)
def test_a_folder_has_the_cpus_bytes_and_errors(tmp_path, model, options):
    assert assert_same_as_cpu(tmp_path, ["quantize", model, "--type", *options.split()])[0] == "cuda:1"


@pytest.mark.parametrize("kind", ["q4_0", "q5_1", "q8_0", "q2_k", "q3_k_m", "q4_k_m", "q5_k_s", "iq4_xs"])
def test_a_gguf_has_the_cpus_bytes_and_errors(tmp_path, model, kind):
    assert assert_same_as_cpu(tmp_path, ["quantize", model, "--type", kind], ".gguf")[0] == "cuda:1"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_pruning_counts_on_the_gpu(tmp_path, dtype):
    source = tmp_path / "in.safetensors"
    save_file({"a.weight": torch.randn(2500, 2001).to(dtype), "b.weight": torch.randn(7, 9).to(dtype)}, source)
    command = ["prune", source, "--method", "l1", "--amount", "0.4", "--global"]
    assert assert_same_as_cpu(tmp_path, command, ".safetensors", "cuda")[0] == "cuda:0"


def test_wrong_counts_stop_pruning(tmp_path):
    """The first table passes the spot check, and the second is wrong."""
    source = tmp_path / "in.safetensors"
    save_file({"a.weight": torch.randn(70, 90), "b.weight": torch.randn(70, 90)}, source)
    command = ["prune", source, "--method", "l1", "--dry-run", "--device", "cuda"]
    assert "miscounted" in run(*command, status=1, env=with_gpu(FAKE_CUDA_CORRUPT_FROM="77")).stderr


def test_rows_longer_than_a_chunk(tmp_path):
    source = tmp_path / "in.safetensors"
    save_file({"a.weight": torch.randn(3, 200_001)}, source)
    assert assert_same_as_cpu(tmp_path, ["quantize", source, "--type", "int8"], ".safetensors")[0] == "cuda:1"


def test_the_cpu_finishes_after_a_gpu_error(tmp_path):
    source = tmp_path / "in.safetensors"
    save_file({f"{index}.weight": torch.randn(64, 64).bfloat16() for index in range(128)}, source)
    command = ["quantize", source, "--type", "nf4"]
    # The probe makes some 700 calls, and the job more than 1,000.
    device, warnings = assert_same_as_cpu(tmp_path, command, ".safetensors", FAKE_CUDA_FAIL_FROM="1200")
    assert device == "cuda:1+cpu"
    assert warnings.count("The CPU finishes the job") == 1


def test_a_gpu_that_goes_wrong_after_the_probe_writes_nothing(tmp_path, model):
    faulty = with_gpu(FAKE_CUDA_CORRUPT_FROM="76")
    done = run("quantize", model, "-o", tmp_path / "out", "--type", "nf4", "--device", "cuda", status=1, env=faulty)
    assert "disagree" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "value", "words"), [("int8", 1e6, "overflows"), ("nf4", torch.nan, "NaN"), ("fp8", torch.inf, "NaN")]
)
def test_bad_values_get_the_cpus_error(tmp_path, kind, value, words):
    weight = torch.randn(64, 128)
    weight[40, 3] = value
    folder = tmp_path / "model"
    model = small_decoder()
    model.model.layers[0].self_attn.k_proj.weight.data = weight
    model.save_pretrained(folder)
    command = ["quantize", folder, "--type", kind, "--dry-run", "--device"]
    expected = run(*command, "cpu", status=1).stderr
    assert words in expected
    assert run(*command, "cuda", status=1, env=with_gpu()).stderr == expected


@pytest.mark.parametrize("kind", ["nf4", "int8"])
def test_a_tensor_of_several_tasks(tmp_path, kind):
    source = tmp_path / "in.safetensors"
    save_file({"a.weight": torch.randn(4000, 576).bfloat16()}, source)
    assert assert_same_as_cpu(tmp_path, ["quantize", source, "--type", kind], ".safetensors")[0] == "cuda:1"


@pytest.mark.parametrize(
    "command", [["quantize", "--type", "nf4", "--dry-run"], pytest.param(["eval"], marks=needs_engine)]
)
def test_a_small_job_does_not_look_for_a_gpu(command):
    def loads_driver(seconds):
        variables = with_gpu(WEIGHTSCOPE_GPU_START_SECONDS=seconds, LD_DEBUG="files")
        return "fakes/driver/libcuda.so.1" in run(command[0], SAMPLE, *command[1:], env=variables).stderr

    assert not loads_driver("")
    assert loads_driver("0")


def test_auto_falls_back_with_one_warning(tmp_path, model):
    device, warnings = assert_same_as_cpu(
        tmp_path, ["quantize", model, "--type", "fp8"], device="auto", module="failing"
    )
    assert device == "cpu"
    assert "the CPU is used, because cuda:0 failed (out of memory)" in warnings


@pytest.mark.parametrize(("version", "warns"), [("", False), ("12", True)])
def test_an_override_warns_unless_it_is_empty(version, warns):
    done = run("quantize", SAMPLE, "--type", "nf4", "--dry-run", env=with_gpu(WEIGHTSCOPE_CUDA_VERSION=version))
    assert ("unset WEIGHTSCOPE_CUDA_VERSION" in done.stderr) == warns


def test_a_demanded_gpu_with_nothing_to_do_is_said_to_be_idle():
    done = run("convert", SAMPLE, "--dtype", "f16", "--dry-run", "--device", "cuda", "--json", env=with_gpu())
    assert json.loads(done.stdout)["device"] == "cpu"
    assert "ran on the CPU" in done.stderr


def test_auto_says_why_it_prefers_the_cpu():
    """The stand-in runs scalar code one thread at a time, and so is several times slower than the CPU's kernels."""
    done = run("quantize", SAMPLE, "--type", "nf4", "--dry-run", "--json", env=with_gpu())
    assert json.loads(done.stdout)["device"] == "cpu"
    assert "The CPU took nf4" in done.stderr


def test_a_demanded_gpu_that_cannot_be_used_gets_its_cause():
    command = ["quantize", SAMPLE, "--type", "nf4", "--dry-run", "--device", "cuda"]
    assert "CUDA_VISIBLE_DEVICES is ''" in run(*command, status=1, env=with_gpu(CUDA_VISIBLE_DEVICES="")).stderr
    assert "or choose cuda:1" in run(*command, status=1, env=with_gpu(FAKE_CUDA_CAPABILITY_0="61")).stderr


def test_the_self_test_fails_with_a_broken_driver():
    assert "not tested" in run("doctor", "--self-test", status=1, env=with_gpu(FAKE_CUDA_STATUS="803")).stdout


def test_the_self_test_covers_every_back_end():
    done = run("doctor", "--self-test", "--json", env=with_gpu(CUDA_VISIBLE_DEVICES="1"))
    tests = json.loads(done.stdout)["self_test"]
    assert [(test["device"], test["passed"]) for test in tests] == [("cpu", True), ("cuda:0", True)]
    rows = {row["type"]: row for row in tests[1]["types"]}
    assert rows.keys() >= {"nf4", "fp4", "int8", "fp8", "w4a16", "q4_0", "q8_0", "q2_k", "q6_k", "histogram"}
    assert all(row["cases"] > 0 and row["values_per_second"] > 0 for row in rows.values())


def test_the_self_test_fails_with_a_wrong_gpu():
    done = run("doctor", "--self-test", status=1, env=with_gpu("wrong", CUDA_VISIBLE_DEVICES="0"))
    assert "cuda:0 (Fake Large): differs from the reference" in done.stdout
