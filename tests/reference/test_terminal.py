"""What a person sees: help, tables and the progress bar."""

import contextlib
import json
import os
import pty
import re
import shlex
import signal
import struct
import subprocess

import pytest
import torch
from harness import PROGRAM, command_names, run
from safetensors.torch import save_file

WIPE = "\r\x1b[K"


def test_every_command_has_examples_that_parse(tmp_path):
    commands = command_names()
    assert {"inspect", "check", "diff", "history", "quantize"} <= set(commands)
    for command in ["", *commands]:
        text = run(*command.split(), "--help").stdout
        examples = re.findall(rf"^  weightscope ({command}.*)$", text, re.MULTILINE)
        assert examples, command
        for example in examples:
            # The models that they name are not here, which is status 1. A wrong flag would be 2.
            environment = os.environ | {"HF_HUB_CACHE": str(tmp_path)}
            run(
                *shlex.split(example), status=0 if command in ("doctor", "models") else 1, cwd=tmp_path, env=environment
            )


def test_tables_are_aligned_and_in_human_units(tmp_path):
    save_file({"größe.weight": torch.randn(1000, 1500).relu(), "b": torch.ones(3)}, tmp_path / "a")
    titles, small, large = run("inspect", tmp_path / "a", "--stats").stdout.splitlines()[:3]
    assert titles.index("Type") == small.index("float32") == large.index("float32")
    assert titles.index("Size") + len("Size") == small.index("12 B") + len("12 B") == large.index(" MB") + len(" MB")
    assert len(titles) == len(small) == len(large)
    assert re.search(r" 7\d\d,\d\d\d ", large)


def zeros(path, tensors):
    """A file of holes, which takes time to read and no room."""
    size = 2**25
    header = {
        f"{n}.weight": {"dtype": "BF16", "shape": [size // 2], "data_offsets": [n * size, (n + 1) * size]}
        for n in range(tensors)
    }
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + tensors * size)
    return path


@pytest.mark.parametrize("command", ["inspect A --stats", "check A", "diff A B"])
def test_a_terminal_gets_a_progress_bar_that_is_wiped(command, tmp_path):
    words = [zeros(tmp_path / word, 3000) if word in "AB" else word for word in command.split()]
    screen, terminal = pty.openpty()
    shown = ""
    with subprocess.Popen([PROGRAM, *words], stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        while shown.count("%") < 2:
            shown += os.read(screen, 999).decode()
        process.send_signal(signal.SIGINT)
        # Reading a terminal that the program has closed is an error.
        with contextlib.suppress(OSError):
            while more := os.read(screen, 999):
                shown += more.decode()
        assert process.stdout.read() == b""
    os.close(screen)
    first, *bars, last = shown.split(WIPE)
    assert (first, last, process.returncode) == ("", "error: Cancelled.\r\n", 1)
    assert all(re.fullmatch(r"[A-Z][a-z ]+ \[=* *\] +\d+%(  .+)?", bar) for bar in bars), bars


def test_a_pipe_gets_no_progress_bar(tmp_path):
    command = [PROGRAM, "inspect", zeros(tmp_path / "a", 3000), "--stats"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "error: Cancelled.\n"
