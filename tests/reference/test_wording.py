"""The core's messages appear in the window too, where there are no flags to pass."""

import re

from harness import ROOT, SAMPLE, run

# Commands that are meant to be typed in a terminal, and the one error that the window replaces with a question.
FOR_A_TERMINAL = ("doctor --self-test", "--gpus all", "weightscope --help", "pip install", " --mmproj ", "pass --force")


def test_no_message_of_the_core_or_the_window_names_a_flag():
    found = [
        f"{path.name}: {text}"
        for folder in ("core", "views")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".cpp", ".h") and "doctor" not in path.parts
        for text in re.findall(r'"((?:[^"\\\n]|\\.)*)"', path.read_text())
        if re.search(r"(^|[ (`])--[a-z]{3,}", text) and not any(allowed in text for allowed in FOR_A_TERMINAL)
    ]
    assert found == []


def test_a_type_for_another_format_offers_both_ways_out(tmp_path):
    for kind, output in [("q4_0", "folder"), ("nf4", "a.gguf")]:
        advice = run("quantize", SAMPLE, "--type", kind, "-o", tmp_path / output, status=2).stderr
        assert re.search(r"export .*, or choose a type for", advice)
