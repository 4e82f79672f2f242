"""The manual's examples run, its links lead somewhere, and it names every option."""

import os
import re
import shlex
import shutil

import pytest
from encoder_harness import photograph, save_picture_model, save_text_model
from harness import HAS_ENGINE, NO_ENGINE, ROOT, SAMPLE, command_names, load_whole, run
from peft import LoraConfig, get_peft_model
from transformers import ViTImageProcessor

PAGES = [ROOT / "README.md", ROOT / "NOTICES.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def examples_of(page):
    return [line for block in blocks_of(page, "sh") for line in block.splitlines() if line.startswith("weightscope ")]


@pytest.fixture(scope="module")
def named_files(tmp_path_factory):
    """What the examples take for granted."""
    place = tmp_path_factory.mktemp("named")
    for name in ["MODEL", "base", "runs/checkpoint-400", "runs/checkpoint-500"]:
        shutil.copytree(SAMPLE, place / name)
    run("prune", SAMPLE, "-o", place / "fine-tuned", "--method", "l1", "--amount", "1%")
    lora = LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
    get_peft_model(load_whole(SAMPLE), lora).save_pretrained(place / "my-lora")
    paragraphs = [line for line in (ROOT / "tools/sample/text.txt").read_text().splitlines() if line]
    for name, text in zip(["calibration", "sample"], paragraphs, strict=False):
        (place / f"{name}.txt").write_text(text)
    save_text_model(place / "sentiment")
    (place / "reviews.csv").write_text("text,label\nthe sky is bright,good\n")
    save_picture_model(place / "vit", "vit", ViTImageProcessor(size=32))
    (place / "photos").mkdir()
    photograph(40, 40).save(place / "photos/a.jpg")
    (place / ".venv/lib/python3.11/site-packages").mkdir(parents=True)
    return place


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, named_files, download, tmp_path):
    place = shutil.copytree(named_files, tmp_path / "place")
    for line in examples_of(page):
        _, command, *words = shlex.split(line, comments=True)
        needs_engine = command in ("eval", "generate") or page.stem in ("shrinking", "pruning")
        if needs_engine and not HAS_ENGINE:
            pytest.skip(NO_ENGINE)
        for word in words:
            if word.split("/")[0] in ("distilbert", "HuggingFaceTB"):
                download(word)
        run(command, *words, cwd=place, status=3 if command == "diff" else 0)
    shutil.rmtree(place)


def test_no_example_stands_where_it_is_not_run():
    for page in PAGES:
        for block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
            is_synopsis = "[PATH]" in block[1]
            assert block[0] == "sh" or is_synopsis or not re.search("^weightscope ", block[1], re.MULTILINE), page


def test_the_example_recipe_applies(tmp_path):
    (tmp_path / "r.json").write_text(blocks_of(ROOT / "docs/recipes.md", "json")[0])
    run("apply", SAMPLE, "-o", tmp_path / "out", "--recipe", tmp_path / "r.json")
    assert load_whole(tmp_path / "out").config.vocab_size % 64 == 0


def test_the_command_lines_page_has_every_option():
    page = (ROOT / "docs/command-line.md").read_text()
    overview = run("--help").stdout
    commands = command_names()
    offered = set(re.findall(r"--[a-z-]+", overview + "".join(run(name, "--help").stdout for name in commands)))
    assert set(re.findall(r"(?<![-\w])--[a-z][a-z-]*", page)) == offered
    assert all(f"weightscope {name} " in page for name in commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert os.path.lexists(target), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], link
