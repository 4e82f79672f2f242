"""Whatever goes wrong during an export, the output is the old one or the whole new one."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import BUILD, PROGRAM, SAMPLE, load_whole, run, small_decoder
from lora_harness import ATTENTION, trained
from meta_harness import PARAMS, meta_tensors, save_ranks
from safetensors.torch import save_file
from torch.distributed import checkpoint

KINDS = ["read", "write", "sync", "rename"]
LAYER = "model.layers.0.mlp.up_proj.weight"
# The source, the output, and the command.
WRITERS = {
    "safetensors": ("folder", "out.safetensors", "prune --method l1 --global"),
    "pytorch": ("a.pt", "out.pt", "convert --dtype f32"),
    "gguf": ("folder", "out.gguf", "quantize --type q4_0"),
    "gguf-copy": ("a.gguf", "out.gguf", "convert"),
    "folder": ("folder", "out", "quantize --type nf4"),
    "shards": ("a.gguf", "out", "convert --dtype f32 --shard-mb 1"),
    "deflated": ("deflated.pt", "out.safetensors", "convert"),
    "from-a-shard": ("sharded/b.safetensors", "out.safetensors", "convert"),
    "from-odd-names": ("odd", "out.safetensors", "convert"),
    "npy": ("folder", "out.npy", f"dump {LAYER}"),
}
# The readers that those leave out.
READERS = {
    "npz": ("a.npz", "out.safetensors", "convert"),
    "legacy": ("legacy.pt", "out.safetensors", "convert"),
    "ranks": ("ranks", "out", "convert"),
    "distributed": ("distributed", "out.safetensors", "convert"),
    "adapter": ("folder", "out", "convert --merge {sources}/adapter"),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    place = tmp_path_factory.mktemp("sources")
    run("convert", SAMPLE, "-o", place / "folder", "--drop-layers", "1-3")
    run("convert", place / "folder", "-o", place / "a.gguf")
    torch.save({"model": {"fc.weight": torch.randn(600, 500).bfloat16()}, "epoch": 3}, place / "a.pt")
    with (
        zipfile.ZipFile(place / "a.pt") as plain,
        zipfile.ZipFile(place / "deflated.pt", "w", zipfile.ZIP_DEFLATED) as deflated,
    ):
        for name in plain.namelist():
            deflated.writestr(name, plain.read(name))
    (place / "sharded").mkdir()
    for name in "ab":
        save_file({f"{name}.weight": torch.ones(64, 64)}, place / f"sharded/{name}.safetensors")
    index = {"weight_map": {f"{name}.weight": f"{name}.safetensors" for name in "ab"}}
    (place / "sharded/model.safetensors.index.json").write_text(json.dumps(index))
    (place / "odd").mkdir()
    shutil.copy(place / "a.pt", place / "odd/weights")
    np.savez(place / "a.npz", weight=np.ones((64, 64)))
    torch.save({"fc.weight": torch.ones(64, 64)}, place / "legacy.pt", _use_new_zipfile_serialization=False)
    save_ranks(place / "ranks", meta_tensors(small_decoder(num_hidden_layers=1)), 2, params=PARAMS | {"n_layers": 1})
    checkpoint.save({"fc.weight": torch.ones(64, 64)}, checkpoint_id=place / "distributed")
    trained(load_whole(place / "folder"), place, **ATTENTION)
    return place


def contents(place):
    return {str(path.relative_to(place)): path.is_file() and path.read_bytes() for path in place.rglob("*")}


class Export:
    """One writer, with what its folder holds before and after an export that goes well."""

    def __init__(self, writer, sources, scratch, replaces):
        source, output, command = (WRITERS | READERS)[writer]
        name, *options = (word.format(sources=sources) for word in command.split())
        self.place, self.mark, self.pristine = scratch / "place", scratch / "mark", scratch / "pristine"
        flag = "--save-recipe" if "--dry-run" in options else "-o"
        self.words = [name, sources / source, *options, flag, self.place / output, "--threads", "2"]
        self.pristine.mkdir()
        if replaces:
            self.words.append("--force")
            if "." in output:
                (self.pristine / output).write_text("the old output")
            else:
                shutil.copytree(SAMPLE, self.pristine / output)
                (self.pristine / output / "notes.txt").write_text("not the model's")
        self.old = contents(self.pristine)
        self.reset()
        run(*self.words)
        self.new = contents(self.place)
        assert self.new != self.old

    def reset(self):
        shutil.rmtree(self.place, ignore_errors=True)
        shutil.copytree(self.pristine, self.place)
        self.mark.unlink(missing_ok=True)

    def start(self, fault):
        faults = {"LD_PRELOAD": "libfaults.so", "LD_LIBRARY_PATH": str(BUILD / "fakes/faults")}
        environment = os.environ | faults | {"FAULT": fault, "FAULT_MARK": str(self.mark)}
        command = [PROGRAM, *self.words]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def paused_at(self, call, meanwhile):
        with self.start(f"{call} stop") as process:
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            try:
                assert self.mark.exists()
                meanwhile()
            finally:
                process.send_signal(signal.SIGCONT)
            errors = process.communicate(timeout=60)[1]
        return process.returncode, errors

    def with_each_fault(self, kind, effect):
        """Yields the status and the errors for the 1st call, the 2nd and so on, until the export has no such call."""
        for number in itertools.count(1):
            self.reset()
            process = self.start(f"{kind} {number} {effect}")
            errors = process.communicate(timeout=60)[1]
            if not self.mark.exists():
                assert number > 1, "no call was intercepted"
                assert process.returncode == 0, errors
                assert contents(self.place) == self.new
                return
            yield process.returncode, f"{errors}(at {kind} {number})"


def the_error_in(errors):
    lines = [line for line in errors.splitlines() if line.startswith("error: ")]
    assert len(lines) == 1, errors
    assert ".weightscope-" not in lines[0], "it names a temporary file"
    return lines[0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("replaces", [False, True], ids=["new", "replacing"])
@pytest.mark.parametrize("writer", WRITERS)
def test_every_failed_call_is_an_error_that_loses_nothing(writer, replaces, kind, sources, tmp_path):
    export = Export(writer, sources, tmp_path, replaces)
    for status, errors in export.with_each_fault(kind, "fail"):
        assert status == 1, errors
        assert "input/output error" in the_error_in(errors), errors
        isnt_replaced = "it was written" not in errors
        assert contents(export.place) == (export.old if isnt_replaced else export.new), errors


@pytest.mark.parametrize("reader", READERS)
def test_every_failed_read_of_the_other_formats_is_an_error(reader, sources, tmp_path):
    export = Export(reader, sources, tmp_path, replaces=False)
    for status, errors in export.with_each_fault("read", "fail"):
        assert status == 1, errors
        assert "input/output error" in the_error_in(errors), errors
        assert contents(export.place) == export.old, errors


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("writer", WRITERS)
def test_the_next_export_clears_what_a_killed_one_left(writer, kind, sources, tmp_path):
    export = Export(writer, sources, tmp_path, replaces=True)
    leftovers = 0
    for status, errors in export.with_each_fault(kind, "kill"):
        assert status == -signal.SIGKILL, errors
        found = contents(export.place)
        visible = {name: data for name, data in found.items() if not name.startswith(".")}
        assert visible in (export.old, export.new), errors
        leftovers += found != visible
        run(*export.words)
        assert contents(export.place) == export.new, errors
    assert leftovers


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("writer", WRITERS)
def test_short_reads_and_writes_change_nothing(writer, kind, sources, tmp_path):
    export = Export(writer, sources, tmp_path, replaces=False)
    status, errors = next(export.with_each_fault(kind, "short"))
    assert status == 0, errors
    assert contents(export.place) == export.new


@pytest.mark.parametrize("writer", WRITERS)
def test_a_disk_that_fills_up_meanwhile(writer, sources, tmp_path):
    export = Export(writer, sources, tmp_path, replaces=True)
    for status, errors in itertools.islice(export.with_each_fault("write", "full"), 4):
        assert status == 1, errors
        assert "no space left" in the_error_in(errors)
        assert contents(export.place) == export.old


@pytest.mark.parametrize("writer", WRITERS)
def test_a_disk_that_is_full(writer, sources, tmp_path):
    alone = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*alone, "true"], check=False, capture_output=True).returncode != 0:
        pytest.skip("a small file system cannot be mounted here, for lack of user namespaces")
    export = Export(writer, sources, tmp_path, replaces=False)
    script = 'mount -t tmpfs -o size=8k none "$0" && { "$@"; status=$?; ls -A "$0"; exit $status; }'
    done = run(*export.words, prefix=[*alone, "sh", "-c", script, export.place], status=1)
    assert "is free; free some space" in the_error_in(done.stderr)
    assert done.stdout == ""


@pytest.mark.parametrize("writer", WRITERS)
def test_a_read_only_folder(writer, sources, tmp_path):
    export = Export(writer, sources, tmp_path, replaces=True)
    export.reset()
    export.place.chmod(0o555)
    # Root may write anywhere, unless it gives that right up.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    errors = run(*export.words, prefix=prefix, status=1).stderr
    export.place.chmod(0o755)
    assert "permission denied" in the_error_in(errors)
    assert contents(export.place) == export.old


def test_a_write_protected_folder_is_not_replaced(sources, tmp_path):
    export = Export("folder", sources, tmp_path, replaces=True)
    export.reset()
    (export.place / "out").chmod(0o555)
    assert "write-protected" in the_error_in(run(*export.words, status=1).stderr)
    assert contents(export.place) == export.old


def test_a_file_that_appears_in_the_old_folder_is_kept(sources, tmp_path):
    export = Export("folder", sources, tmp_path, replaces=True)
    export.reset()
    errors = export.paused_at("rename 1", lambda: (export.place / "out/late.txt").write_text("late"))[1]
    (kept,) = export.place.glob("out.*/late.txt")
    assert str(kept.parent) in errors


@pytest.mark.parametrize("way", ["itself", "a link", "a hard link", "a detour"])
@pytest.mark.parametrize("source", ["folder", "a.pt", "a.gguf", "folder/model.safetensors"])
def test_the_source_as_the_destination(source, way, sources, tmp_path):
    place = shutil.copytree(sources, tmp_path / "place")
    output = place / f"other{Path(source).suffix}"
    if way == "a link":
        output.symlink_to(place / source)
    elif way == "a hard link" and source != "folder":
        output.hardlink_to(place / source)
    else:
        output = place / source if way == "itself" else place / "folder/.." / source
    before = contents(place)
    errors = run("convert", place / source, "-o", output, "--dtype", "f16", "--force", status=1).stderr
    assert "never modified" in the_error_in(errors)
    assert contents(place) == before


@pytest.mark.parametrize("pause", ["write 1", "sync 1", "rename 1"])
@pytest.mark.parametrize(("replaces", "forces"), [(False, False), (False, True), (True, True)])
@pytest.mark.parametrize("writer", ["safetensors", "pytorch", "gguf", "folder"])
def test_two_exports_to_one_place(writer, replaces, forces, pause, sources, tmp_path):
    export = Export(writer, sources, tmp_path, replaces)
    export.words += ["--force"] * (forces and not replaces)
    rival = ["convert", sources / "folder", *export.words[export.words.index("-o") :]]
    export.reset()
    run(*rival)
    rivals = contents(export.place)
    assert rivals != export.new
    export.reset()
    status, errors = export.paused_at(pause, lambda: run(*rival))
    assert status == (0 if forces else 1), errors
    assert forces or "already exists" in the_error_in(errors)
    assert contents(export.place) == (export.new if forces else rivals)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_recipe_is_saved_whole_or_not_at_all(kind, sources, tmp_path, monkeypatch):
    monkeypatch.setitem(WRITERS, "recipe", ("a.pt", "r.json", "prune --method l1 --dry-run"))
    export = Export("recipe", sources, tmp_path, replaces=True)
    for status, errors in export.with_each_fault(kind, "fail"):
        assert status == 1, errors
        assert "input/output error" in the_error_in(errors)
        assert contents(export.place) in (export.old, export.new)
