"""`cmake --install` gives a tree that works wherever it is moved, and owes nothing to the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from harness import BUILD, ROOT, SAMPLE, command_names, needs_engine, report, run

ID = "org.weightscope.Weightscope"
TORCH = Path(torch.__file__).parent
needs_window = pytest.mark.skipif(not (BUILD / "bin/weightscope-gui").exists(), reason="this build has no window")


def output_of(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # By component, since a whole install would overwrite the manifest of one that the developer has made.
    for component in ("programs", "engine"):
        output_of("cmake", "--install", BUILD, "--prefix", home / ".local", "--component", component)
    yield (home / ".local").rename(home / "moved here")
    shutil.rmtree(home)


def installed(tree, *words, status=0, **variables):
    return output_of(tree / "bin/weightscope", *words, status=status, env=variables, cwd=tree)


def test_nothing_names_the_checkout_or_its_python(tree):
    paths = [f"-e{path}/" for path in (ROOT, BUILD, sys.prefix)]
    assert output_of("grep", "-rlF", *paths, tree, status=1) == ""
    assert all(path.resolve().is_relative_to(tree) for path in tree.rglob("*"))


def test_it_has_every_module_that_was_built(tree):
    def modules(root):
        return {path.name for path in root.glob("lib/weightscope/*.so")}

    assert modules(tree) == modules(BUILD)
    assert "Values  changed" in installed(tree, "quantize", "share/weightscope/toy-llama", "--type", "nf4", "--dry-run")


@needs_engine
def test_the_toy_is_evaluated_on_a_text_that_it_knows(tree):
    command = [tree / "bin/weightscope", "eval", tree / "share/weightscope/toy-llama", "--json"]
    assert json.loads(subprocess.check_output(command))["perplexity"] < 1.1


@needs_engine
def test_it_runs_a_model_on_its_own_libtorch(tree):
    log = installed(tree, "eval", "share/weightscope/toy-llama", LD_DEBUG="files")
    loaded = [Path(path).resolve() for path in re.findall(r"calling init: (.*)", log)]
    assert tree / "lib/weightscope/torch/libtorch_cpu.so" in loaded
    assert all(path.is_relative_to(tree) or path.parts[1] in ("usr", "lib", "lib64") for path in loaded), loaded
    assert json.loads(installed(tree, "eval", SAMPLE, "--json"))["perplexity"] == report("eval", SAMPLE)["perplexity"]


@needs_engine
def test_it_can_be_pointed_at_another_libtorch(tree, tmp_path):
    log = installed(tree, "eval", SAMPLE, LD_DEBUG="files", WEIGHTSCOPE_LIBTORCH=str(TORCH))
    assert re.findall(r"calling init: (.*libtorch_cpu.so)", log) == [str(TORCH / "lib/libtorch_cpu.so")]

    chosen = {"WEIGHTSCOPE_LIBTORCH": str(tmp_path), "status": 1}
    assert "WEIGHTSCOPE_LIBTORCH is set, but there is no" in installed(tree, "eval", SAMPLE, **chosen)
    (tmp_path / "lib").mkdir()
    shutil.copy(BUILD / "fakes/torch/libtorch_cpu.so", tmp_path / "lib")
    release = ".".join(torch.__version__.split(".")[:2])
    assert f"is 2.1, and Weightscope was built for {release}" in installed(tree, "eval", SAMPLE, **chosen)


@needs_window
def test_the_desktop_files_are_valid(tree):
    assert output_of("desktop-file-validate", tree / f"share/applications/{ID}.desktop") == ""
    assert (tree / f"share/icons/hicolor/scalable/apps/{ID}.svg").exists()
    metainfo = tree / f"share/metainfo/{ID}.metainfo.xml"
    done = subprocess.run(["appstreamcli", "validate", "--no-net", metainfo], capture_output=True, check=False)
    findings = re.findall(r"^[EW]: \S+ (\S+)", done.stdout.decode(), re.MULTILINE)
    assert b"Validation" in done.stdout + done.stderr
    # The project has no web site.
    assert set(findings) <= {"url-homepage-missing"}


@needs_window
@pytest.mark.parametrize(("suffix", "kind"), [("safetensors",) * 2, ("gguf",) * 2, ("pt", "pytorch")])
def test_checkpoints_get_their_mime_types(tree, suffix, kind, tmp_path):
    shutil.copytree(tree / "share/mime", tmp_path / "mime")
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path)}
    output_of("update-mime-database", tmp_path / "mime", env=environment)
    run("convert", SAMPLE, "-o", tmp_path / f"a.{suffix}")
    shutil.copy(tmp_path / f"a.{suffix}", tmp_path / "nameless")
    # safetensors has no signature.
    for name in [f"a.{suffix}"] + ["nameless"] * (kind != "safetensors"):
        said = output_of("gio", "info", "-a", "standard::content-type", tmp_path / name, env=environment)
        assert f"application/x-{kind}" in said
    assert f"application/x-{kind};" in (tree / f"share/applications/{ID}.desktop").read_text()


def test_the_man_page_has_every_option(tree):
    page = output_of("groff", "-man", "-Tascii", "-P-cbou", "-ww", tree / "share/man/man1/weightscope.1")
    assert "warning:" not in page
    for command in command_names():
        section = re.search(rf"^   {command}\n(.*?)^ ? ? ?\S", page, re.MULTILINE | re.DOTALL)[1]
        assert set(re.findall(r"--[a-z-]+", run(command, "--help").stdout)) - {"--help"} <= set(
            re.findall(r"--[a-z-]+", section)
        )


def completions(shell, tree, line):
    if shell == "fish":
        script = tree / "share/fish/vendor_completions.d/weightscope.fish"
        environment = os.environ | {"PATH": f"{tree}/bin:{os.environ['PATH']}"}
        said = output_of("fish", "-Nc", "source $argv[1]; complete -C $argv[2]", script, line, env=environment)
        return {each.split("\t")[0] for each in said.splitlines()}
    words = line.split(" ")
    script = """source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _weightscope weightscope "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    return set(output_of("bash", "-c", script, tree / "share/bash-completion/completions/weightscope", *words).split())


@pytest.mark.parametrize("shell", ["bash", "fish"])
def test_completion(shell, tree):
    assert completions(shell, tree, "weightscope qua") == {"quantize"}
    assert completions(shell, tree, "weightscope prune a --gl") == {"--global"}
    assert completions(shell, tree, "weightscope quantize a --type q4_k_") == {"q4_k_s", "q4_k_m"}


@pytest.mark.parametrize("start", ["prune --method", "convert --dtype", "pad --dim 0 --longest --value 0 --nested"])
def test_what_is_offered_is_accepted(start, tree):
    offered = completions("bash", tree, f"weightscope {start} ")
    assert offered
    for choice in offered:
        needed = ["--text", "absent.txt"] if choice == "vocabulary" else []
        run(*start.split(), choice, "absent", "--dry-run", *needed, status=1)


def test_the_zsh_script_parses(tree):
    output_of("zsh", "-n", tree / "share/zsh/vendor-completions/_weightscope")
    assert "name bash, zsh or fish" in run("--print-completion", "csh", status=2).stderr
