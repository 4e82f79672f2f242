"""The report, as a real browser reads it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
import torch
from encoder_harness import save_text_model
from harness import SAMPLE, edit_json, needs_engine, report, run, save_recipe
from safetensors.torch import save_file

ATTACK = "document.title='broken'"
HOSTILE = [
    f"<script>{ATTACK}</script>",
    f'"><img src=x onerror="{ATTACK}">',
    f"</title></text></svg></td></pre><svg onload={ATTACK}>",
    "<style>*{display:none}</style><!--",
    "'><iframe src=x></iframe>]]>&lt;&amp",
    "<meta http-equiv=refresh content='0;url=x'>",
]
ELEMENTS = "html head meta style title body h1 h2 h3 p dl div dt dd table tbody tr th td ol li details summary pre"
ELEMENTS += " svg rect text polyline path"
ATTRIBUTES = "lang charset http-equiv content name class xmlns width height viewBox role aria-label font-family x y rx"
ATTRIBUTES += " fill stroke font-size font-weight text-anchor points stroke-width d"
PROBE = """<script id="probe">addEventListener("load", () => {
    document.getElementById("probe").remove();
    const all = [...document.querySelectorAll("*")];
    const texts = selector => [...document.querySelectorAll(selector)].map(each => each.textContent);
    const found = {
        title: document.title,
        elements: [...new Set(all.map(each => each.localName))],
        attributes: [...new Set(all.flatMap(each => each.getAttributeNames()))],
        styles: document.styleSheets.length,
        metas: texts("meta").length,
        fetched: performance.getEntriesByType("resource").length,
        overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
        drawings: [...document.querySelectorAll("svg")].map(each => each.getBoundingClientRect().height),
        headings: texts("h2"), cells: texts("td"), labels: texts("svg text"), tips: texts("svg title"),
        steps: texts("li"), recipes: texts("pre"), facts: texts("dd"),
        rows: [...document.querySelectorAll(".experiments tr")]
            .map(row => [...row.cells].map(each => each.textContent)),
    };
    document.body.textContent = "FOUND" + JSON.stringify(found) + "END";
})</script>"""


def rendered(path):
    browser = shutil.which("chromium")
    if browser is None:
        assert not os.environ.get("CI")
        pytest.skip("Chromium is not installed")
    command = [browser, "--headless", "--disable-gpu", f"--user-data-dir={path.parent / 'profile'}", "--no-first-run"]
    # It resolves no name. Its sandbox works neither for root nor in a chroot, and the page is the test's own.
    command += ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--no-sandbox", "--window-size=1100,800", "--dump-dom", path.as_uri()]
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"], str(path.parent))
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120, env=environment).stdout


def seen_in_browser(path):
    """Without the page's security policy, which would hide a lapse in escaping and forbid the probe."""
    page, policies = re.subn(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", path.read_text())
    assert policies == 1
    probed = path.with_name("probed.html")
    probed.write_text(page.replace("<head>", "<head>" + PROBE, 1))
    seen = json.loads(html.unescape(re.search("FOUND(.*)END", rendered(probed).rpartition("<body>")[2], re.DOTALL)[1]))
    assert set(seen["elements"]) <= set(ELEMENTS.split())
    assert set(seen["attributes"]) <= set(ATTRIBUTES.split())
    assert (seen["styles"], seen["metas"], seen["fetched"], seen["overflow"]) == (1, 2, 0, 0)
    assert min(seen["drawings"]) > 50
    return seen


@pytest.fixture
def hostile_report(tmp_path):
    model = tmp_path / "<b onclick=x>'model"
    model.mkdir()
    names = [name.replace(".", "_") if "script" not in name else name for name in HOSTILE]
    tensors = {f"layers.{layer}.{name}.weight": torch.randn(4, 4) for layer in range(2) for name in names}
    tensors |= {name: torch.full((4, 4 + index), torch.nan) for index, name in enumerate(HOSTILE)}
    tensors["\x1b[2J\u202egnp\x00"] = torch.zeros(3, 3)
    save_file(tensors, model / "model.safetensors")
    (model / "config.json").write_text(json.dumps({"architectures": [HOSTILE[1]]}))
    recipe = save_recipe(tmp_path, *({"step": "rename", "from": "", "to": name} for name in HOSTILE))
    run("report", model, "-o", tmp_path / "report.html", "--recipe", recipe, "--include-private")
    return tmp_path / "report.html"


def test_hostile_names_stay_text(hostile_report):
    seen = seen_in_browser(hostile_report)
    assert seen["title"].startswith("<b onclick=x>'model")
    assert seen["headings"] == ["Structure", "Health", "Recipes"]
    assert HOSTILE[1] in seen["facts"]
    for name in HOSTILE:
        assert name in seen["cells"]
        assert any(tip.startswith(name) for tip in seen["tips"])
        assert any(name in step for step in seen["steps"])
    assert [step["to"] for step in json.loads(seen["recipes"][0])["steps"]] == HOSTILE
    assert "\\x1b[2J\\xe2\\x80\\xaegnp\\x00" in seen["cells"]


def test_the_policy_stops_markup_that_got_through(hostile_report):
    page = hostile_report.read_text().replace("<body>", "<body>" + HOSTILE[0], 1)
    hostile_report.write_text(page)
    assert "<title>broken</title>" not in rendered(hostile_report)
    hostile_report.write_text(page.replace("Content-Security-Policy", "nothing"))
    assert "<title>broken</title>" in rendered(hostile_report)


@needs_engine
def test_three_prunings_of_a_classifier_are_compared(tmp_path):
    model, table = tmp_path / "model", tmp_path / "table.csv"
    save_text_model(model)
    table.write_text(
        "text,label\n" + "".join(f"the {word} is dark,{n % 3}\n" for n, word in enumerate(["sky", "sea", "night", "a"]))
    )
    recipes = [
        save_recipe(tmp_path, {"step": "prune", "fraction": amount}).rename(tmp_path / f"by {amount}.json")
        for amount in (0.1, 0.5, 0.9)
    ]
    run("report", model, "-o", tmp_path / "r.html", "--table", table, *(f"--recipe={recipe}" for recipe in recipes))
    titles, *rows = seen_in_browser(tmp_path / "r.html")["rows"]
    for row, recipe in zip(rows, recipes, strict=True):
        direct = report("eval", model, "--table", table, "--recipe", recipe)["edited"]
        assert row[1] == recipe.stem
        assert float(row[titles.index("Mean KL")]) == pytest.approx(direct["kl"], rel=0.01)
        assert float(row[titles.index("Accuracy")][:-1]) == pytest.approx(100 * direct["accuracy"])
    assert [row[-1] for row in rows].count("Best") == 1

    # Without recipes it shows what is kept, and without data it evaluates nothing.
    run("experiments", model, report("experiments", model)["experiments"][0]["id"], "--name", HOSTILE[2])
    run("report", model, "-o", tmp_path / "r.html", "--force")
    assert [row[1] for row in seen_in_browser(tmp_path / "r.html")["rows"]].count(HOSTILE[2]) == 1
    assert "no examples" in run("report", model, "-o", tmp_path / "r.html", "--force", "--recipe", recipes[0]).stderr
    assert "Not evaluated" in (tmp_path / "r.html").read_text()


@needs_engine
@pytest.mark.parametrize("is_relative", [False, True])
def test_paths_and_data_appear_only_on_request(is_relative, tmp_path):
    home = tmp_path / "secret client"
    model = shutil.copytree(SAMPLE, home / "model")
    # The finding about this file has its path.
    (model / "optimizer.pt").write_bytes(b"PK\x03\x04 cut short")
    edit_json(model / "config.json", _name_or_path=str(home))
    (home / "secret.txt").write_text("A secret ferry leaves the island at seven and comes back at five. " * 4)
    base = home.relative_to(tmp_path) if is_relative else home
    recipe = save_recipe(
        tmp_path,
        {"step": "metadata", "key": "owner", "value": "secret"},
        {"step": "prune", "method": "wanda", "fraction": 0.3, "text": str(base / "secret.txt")},
    )
    words = ["report", base / "model", "-o", "r.html", "--force", "--recipe", recipe, "--text", base / "secret.txt"]
    run(*words, cwd=tmp_path)
    page = (tmp_path / "r.html").read_text()
    assert "Wanda" in page
    assert "flatters the result" in page
    assert "optimizer.pt" in page
    assert not re.search(f"secret|client|ferry|{tmp_path.name}|{tmp_path.parent.name}", page)
    run(*words, "--include-private", cwd=tmp_path)
    page = (tmp_path / "r.html").read_text()
    assert str(home / "secret.txt") in page
    assert "A secret ferry" in page


def test_it_replaces_no_file_unasked_and_no_input_at_all(folder, tmp_path):
    (tmp_path / "r.html").write_text("mine")
    assert "--force" in run("report", folder, "-o", tmp_path / "r.html", status=1).stderr
    run("report", folder, "-o", folder / "config.json", "--force", status=1)
    run("report", folder, "-o", tmp_path / "r.html", "--force", "--recipe", tmp_path / "absent.json", status=1)
    assert (tmp_path / "r.html").read_text() == "mine"
    assert (folder / "config.json").read_bytes() == (SAMPLE / "config.json").read_bytes()
    run("report", folder, "-o", tmp_path / "r.html", "--force", "--no-values")
    assert "Not checked" in (tmp_path / "r.html").read_text()
