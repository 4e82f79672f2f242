"""`doctor` on made-up machines, and against the real loader, torch and bitsandbytes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import bitsandbytes
import pytest
import torch
from bitsandbytes import cextension
from bitsandbytes.cuda_specs import CUDASpecs
from harness import BUILD, PROGRAM, run

DRIVER = BUILD / "fakes/driver"
NVML = BUILD / "fakes/nvml"
GIB = 1 << 30


@pytest.fixture
def doctor(tmp_path):
    """Runs on a machine with no /proc, /sys or /etc, and with the stand-in driver after `libraries`."""

    def examine(*args, libraries=(), text=False, **variables):
        environment = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")} | {
            "HOME": tmp_path / "home",
            "WEIGHTSCOPE_SYSTEM_ROOT": tmp_path / "root",
            "WEIGHTSCOPE_CUDA_MODULES": BUILD / "fakes/faithful",
            "LD_LIBRARY_PATH": ":".join(map(str, [*libraries, DRIVER])),
        }
        environment = {name: str(value) for name, value in (environment | variables).items()}
        output = run("doctor", *args, *([] if text else ["--json"]), env=environment).stdout
        return output if text else json.loads(output)

    return examine


def problems(found):
    """But for the lack of LibTorch, which depends on the build."""
    return [f"{p['message']}; {p['fix']}" for p in found["problems"] if "no LibTorch" not in p["message"]]


def only_problem(found):
    (problem,) = problems(found)
    return problem


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def library(path, *flags):
    """An empty shared library, which needs those among `flags`."""
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler to make libraries with")
    path.parent.mkdir(parents=True, exist_ok=True)
    linking = ["-shared", "-nostdlib", f"-Wl,-soname,{path.name},--no-as-needed", *flags]
    subprocess.run(["cc", "-x", "c", os.devnull, "-x", "none", "-o", path, *linking], check=True)
    return path


def toolkit(folder, name, version):
    link = folder / f"{name}.so.{version.split('.')[0]}"
    library(link).rename(folder / f"{name}.so.{version}")
    link.symlink_to(f"{name}.so.{version}")
    return folder


def environment(folder, cuda="12.1", bnb=None, files=()):
    site = folder / "lib/python3.10/site-packages"
    write(folder / "pyvenv.cfg", "home = /usr/bin\n")
    write(site / "torch/version.py", f"__version__ = '2.4.0'\ncuda: Optional[str] = {cuda!r}\nhip = None\n")
    if bnb:
        write(site / "bitsandbytes/__init__.py")
        write(site / f"bitsandbytes-{bnb}.dist-info/RECORD")
        for name in files:
            write(site / f"bitsandbytes/libbitsandbytes_{name}.so")
    return site


def pip_runtime(site, tags):
    runtime = library(site / "nvidia/cuda_runtime/lib/libcudart.so.12")
    write(site / "nvidia_cuda_runtime_cu12-12.4.127.dist-info/RECORD", f"{runtime.relative_to(site)},,\n")
    library(site / "torch/lib/libtorch_cuda.so", runtime, f"-Wl,{tags},-rpath,$ORIGIN/../../nvidia/cuda_runtime/lib")
    return runtime


def linked_by(path, libraries=()):
    variables = os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, libraries))}
    listing = subprocess.run(["ldd", path], env=variables, capture_output=True, text=True, check=True).stdout
    return {
        Path(file).resolve() for file in re.findall(r"lib(?:cudart|cublas|cublasLt|cudnn|nccl)\.\S+ => (/\S+)", listing)
    }


def loaded_by_torch(found):
    return {Path(copy["path"]).resolve() for copy in found["library_copies"] if copy["loaded_by_torch"]}


def test_two_unlike_gpus(doctor):
    found = doctor(libraries=[NVML])
    assert found["backend"]["device"] == "cuda:0"
    assert found["driver"] == {"version": "550.54.15", "cuda": "12.4"}
    fields = ("name", "capability", "memory", "free_memory", "bf16", "fp8", "int8_matmul", "usable")
    assert [tuple(gpu[field] for field in fields) for gpu in found["gpus"]] == [
        ("Fake Large", "9.0", 80 * GIB, 70 * GIB, True, True, True, True),
        ("Fake Small", "7.5", 16 * GIB, 15 * GIB, False, False, True, True),
    ]
    assert problems(found) == found["unused_gpus"] == []
    assert "bf16: no, fp8: no, 8-bit cuBLASLt: yes" in doctor(text=True)
    assert doctor(libraries=[NVML], FAKE_NVML_STATUS=3)["gpus"][1]["free_memory"] == 8 * GIB


def test_hidden_gpus_are_named_and_are_no_problem(doctor):
    found = doctor(libraries=[NVML], CUDA_VISIBLE_DEVICES="1")
    assert [(gpu["index"], gpu["name"], gpu["free_memory"]) for gpu in found["gpus"]] == [(0, "Fake Small", 15 * GIB)]
    assert [(gpu["name"], gpu["hidden"]) for gpu in found["unused_gpus"]] == [("Fake Large", True)]
    found = doctor(CUDA_VISIBLE_DEVICES="")
    assert "CUDA_VISIBLE_DEVICES is ''" in found["backend"]["reason"]
    assert problems(found) == []


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"FAKE_CUDA_VERSION": 11080}, "too old.*11.8.*update the NVIDIA driver"),
        ({"FAKE_CUDA_STATUS": 34}, "stub.*LD_LIBRARY_PATH"),
        ({"FAKE_CUDA_STATUS": 803}, "kernel module.*restart"),
        ({"WEIGHTSCOPE_CUDA_MODULES": "/absent"}, "no CUDA module in /absent.*nvcc"),
    ],
)
def test_a_problem_has_a_cause_and_a_fix(doctor, variables, words):
    found = doctor(**variables)
    assert found["backend"]["name"] == "cpu"
    assert re.search(words, only_problem(found))
    assert not any(gpu["usable"] for gpu in found["gpus"])
    assert re.search("Problem .*" + words, doctor(text=True, **variables), re.DOTALL)


def test_a_card_without_a_driver(doctor, tmp_path):
    found = doctor(LD_LIBRARY_PATH="")
    if found["libraries"][0]["found"]:
        pytest.skip("this machine has an NVIDIA driver")
    assert problems(found) == []
    for name, value in {"class": "0x030200", "vendor": "0x10de", "device": "0x2330"}.items():
        write(tmp_path / "root/sys/bus/pci/devices/0000:17:00.0" / name, value)
    found = doctor(LD_LIBRARY_PATH="")
    assert "has no driver; install the NVIDIA driver" in only_problem(found)
    assert found["unused_gpus"][0]["name"] == "NVIDIA GPU 10de:2330"


def test_the_toolkits_stub(doctor, tmp_path):
    stub = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64/stubs/libcuda.so"
    if not stub.exists():
        pytest.skip("there is no CUDA Toolkit")
    (tmp_path / "libcuda.so.1").symlink_to(stub)
    assert f"{tmp_path}/libcuda.so.1 is the CUDA Toolkit's stub" in only_problem(doctor(libraries=[tmp_path]))


def test_missing_dependencies_are_named(doctor, tmp_path):
    gone = library(tmp_path / "libgone.so.3")
    library(tmp_path / "broken/libcuda.so.1", gone)
    library(tmp_path / "copy/lib/weightscope/libweightscope-engine.so", gone)
    library(tmp_path / "modules/libweightscope-cuda12.so", gone)
    gone.unlink()
    assert "NVIDIA driver needs libgone.so.3" in only_problem(doctor(libraries=[tmp_path / "broken"]))
    assert "libgone.so.3" in only_problem(doctor(WEIGHTSCOPE_CUDA_MODULES=tmp_path / "modules"))
    (tmp_path / "copy/bin").mkdir()
    done = subprocess.run(
        [shutil.copy(PROGRAM, tmp_path / "copy/bin"), "doctor", "--json"], capture_output=True, check=True
    )
    assert re.search("LibTorch module needs libgone.so.3.*install libgone.so.3", problems(json.loads(done.stdout))[-1])


def test_runtimes_conflict_only_when_an_older_hides_a_newer(doctor, tmp_path):
    old, new, other = (
        toolkit(tmp_path / version, "libcudart", version) for version in ("12.1.105", "12.4.127", "13.0.9")
    )
    assert f"take {old} out of LD_LIBRARY_PATH" in only_problem(doctor(libraries=[old, new]))
    assert problems(doctor(libraries=[new, old, other])) == []
    assert problems(doctor(libraries=[old, other])) == []
    assert problems(doctor(libraries=[old, new], FAKE_CUDA_STATUS=100)) == []


def test_cublas_and_cublaslt_must_be_of_one_release(doctor, tmp_path):
    first = toolkit(tmp_path / "first", "libcublas", "12.4.5.8")
    second = toolkit(toolkit(tmp_path / "second", "libcublas", "12.1.3.1"), "libcublasLt", "12.1.3.1")
    assert "pair cuBLAS 12.4.5.8" in only_problem(doctor(libraries=[first, second]))
    assert problems(doctor(libraries=[second, first])) == []


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_torch_gets_the_copy_that_the_loader_gives_it(doctor, tmp_path, tags):
    site = environment(tmp_path / "env")
    own = pip_runtime(site, tags)
    assert problems(doctor("--python-env", tmp_path / "env")) == []
    other = toolkit(tmp_path / "toolkit", "libcudart", "12.1.105")
    found = doctor("--python-env", tmp_path / "env", libraries=[other])
    expected = linked_by(site / "torch/lib/libtorch_cuda.so", [other])
    assert loaded_by_torch(found) == expected
    assert (expected == {own.resolve()}) == (tags == "--disable-new-dtags") == (problems(found) == [])
    assert all("instead of its own 12.4.127" in problem for problem in problems(found))


def test_the_real_environment(doctor):
    found = doctor("--python-env", sys.executable, FAKE_CUDA_VERSION=99000)
    python = found["python"]
    assert python["version"] == f"{sys.version_info.major}.{sys.version_info.minor}"
    assert (python["torch"]["version"], python["torch"]["cuda"]) == (torch.__version__, torch.version.cuda)
    assert python["bitsandbytes"]["version"] == bitsandbytes.__version__
    if not torch.version.cuda:
        pytest.skip("this torch is not built for CUDA")
    assert problems(found) == []
    assert loaded_by_torch(found) == linked_by(Path(torch.__file__).parent / "lib/libtorch_cuda.so") != set()
    assert found["libtorch_has_cuda"] == found["libraries"][-1]["found"]
    if not torch.cuda.is_available():
        without = doctor("--python-env", sys.prefix, FAKE_CUDA_STATUS=100)["python"]["bitsandbytes"]
        assert without["library"] == {"file": Path(cextension.lib._lib._name).name, "exists": True}
        assert without["with_cuda"] == python["bitsandbytes"]["library"]


@pytest.mark.parametrize(
    ("cuda", "forced"),
    [(cuda, None) for cuda in ("10.2", "11.7", "12.0", "12.4", "12.9", "13.1", "14.0")]
    + [("12.4", forced) for forced in ("118", "125", "", "12.4")],
)
def test_the_library_is_the_one_that_bitsandbytes_picks(doctor, tmp_path, monkeypatch, cuda, forced):
    site = environment(tmp_path / "env", cuda)
    (site / "bitsandbytes").symlink_to(Path(bitsandbytes.__file__).parent)
    variables = {} if forced is None else {"BNB_CUDA_VERSION": forced}
    monkeypatch.setattr(os, "environ", variables)
    version = tuple(map(int, cuda.split(".")))
    try:
        path = cextension.get_cuda_bnb_library_path(CUDASpecs((9, 0), cuda.replace(".", ""), version))
        expected = {"file": path.name, "exists": path.exists()}
    except RuntimeError:
        expected = {"file": None, "exists": False}
    monkeypatch.undo()
    found = doctor("--python-env", site, FAKE_CUDA_VERSION=14000, **variables)
    assert found["python"]["bitsandbytes"]["library"] == expected
    assert expected["exists"] or "bitsandbytes" in only_problem(found)


@pytest.mark.parametrize(
    ("release", "capability", "forced", "name"),
    [
        ("0.42.0", 70, "", "cuda121_nocublaslt"),
        ("0.42.0", 75, "118", "cuda118"),
        ("0.42.0", 70, "118", "cuda121_nocubla118"),
        ("0.43.3", 70, "118", "cuda121_nocublaslt118"),
        ("0.44.1", 70, "118", "cuda118_nocublaslt"),
        ("0.44.1", 75, "", "cuda121"),
        ("0.45.0", 70, "", "cuda121"),
        ("0.49.2", 70, "", "cuda121"),
        ("0.50.0", 70, None, "cuda124"),
    ],
)
def test_older_releases_have_their_own_rules(doctor, tmp_path, release, capability, forced, name):
    files = ("cuda118", "cuda118_nocublaslt", "cuda121_nocublaslt", "cuda124")[3 if forced is None else 0 :]
    environment(tmp_path / "env", "12.1", release, files)
    variables = {"FAKE_CUDA_CAPABILITY_0": 61, "FAKE_CUDA_CAPABILITY_1": capability}
    found = doctor(
        "--python-env", tmp_path / "env", **variables, **({} if forced is None else {"BNB_CUDA_VERSION": forced})
    )
    package = found["python"]["bitsandbytes"]
    assert package["library"] == {"file": f"libbitsandbytes_{name}.so", "exists": name in files}
    assert ("_nocubla" in package["by_gpu"][0]["file"]) == (release < "0.45")
    # Where the CUDA module is built, these GPUs are too old for it as well.
    assert any("bitsandbytes" in problem for problem in problems(found)) == (name not in files)


def test_what_keeps_an_environment_from_the_gpu(doctor, tmp_path):
    def examine(name, **variables):
        return doctor("--python-env", tmp_path / name, **variables)

    environment(tmp_path / "cpu", None, "0.45.0", ["cpu"])
    assert "built for the CPU only" in only_problem(examine("cpu"))
    assert problems(examine("cpu", FAKE_CUDA_STATUS=100)) == []
    environment(tmp_path / "new", "13.0", "0.48.2", ["cpu", "cuda130"])
    assert "the driver runs CUDA only up to 12.4" in only_problem(examine("new"))
    assert examine("new")["python"]["bitsandbytes"]["library"]["file"] == "libbitsandbytes_cpu.so"

    site = environment(tmp_path / "env", "12.4", "0.45.0")
    runtime = pip_runtime(site, "--disable-new-dtags")
    library(site / "bitsandbytes/libbitsandbytes_cuda124.so", runtime)
    library(site / "bitsandbytes/libbitsandbytes_cuda118.so", library(tmp_path / "libcudart.so.11.0"))
    assert problems(examine("env")) == []
    assert "missing libcudart.so.11.0; clear the override" in only_problem(examine("env", BNB_CUDA_VERSION=118))
    runtime.unlink()
    assert "torch 2.4.0 needs libcudart.so.12" in only_problem(examine("env"))


def test_the_active_environment_is_found_and_never_run(doctor, tmp_path):
    for name, cuda in {"venv": "12.1", "conda": "11.8", "path": "12.4", "home/.local": "12.2"}.items():
        environment(tmp_path / name, cuda)
    write(tmp_path / "path/bin/python3", f"#!/bin/sh\n: > {tmp_path}/ran\n").chmod(0o755)
    variables = {"VIRTUAL_ENV": tmp_path / "venv", "CONDA_PREFIX": tmp_path / "conda", "PATH": tmp_path / "path/bin"}
    for source, cuda in zip(list(variables), ("12.1", "11.8", "12.4"), strict=True):
        python = doctor(**variables)["python"]
        assert (python["source"], python["torch"]["cuda"]) == (source, cuda)
        del variables[source]
    assert doctor()["python"] is None
    assert not (tmp_path / "ran").exists()

    (tmp_path / "conda/pyvenv.cfg").unlink()  # Outside a virtual environment, the user's packages come first.
    assert doctor("--python-env", tmp_path / "conda")["python"]["torch"]["cuda"] == "12.2"
    write(
        tmp_path / "editable/lib/python3.10/site-packages/a.pth",
        f"import os\n{tmp_path}/path/lib/python3.10/site-packages\n",
    )
    write(tmp_path / "editable/pyvenv.cfg", "home = /usr/bin\n")
    assert doctor("--python-env", tmp_path / "editable")["python"]["torch"]["cuda"] == "12.4"


def test_a_wrong_environment_is_an_error_and_its_text_stays_text(doctor, tmp_path):
    assert "no such folder" in run("doctor", "--python-env", tmp_path / "absent", status=1).stderr
    assert "not a Python environment" in run("doctor", "--python-env", tmp_path, status=1).stderr
    site = environment(tmp_path / "env", bnb="0.45.0")
    (site / "torch/version.py").write_bytes(b"__version__ = '\x1b[2J\xff'\ncuda = '99999999999999999999999.'\n")
    assert "\x1b" not in doctor("--python-env", site, text=True)
    assert doctor("--python-env", site)["python"]["torch"]["version"] == r"\x1b[2J\xff"
