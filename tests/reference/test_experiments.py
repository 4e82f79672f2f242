"""What `eval` keeps, and the `experiments` command."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, SAMPLE, edit_json, edit_safetensors, needs_engine, report, run, save_recipe

pytestmark = needs_engine


def pruning(amount):
    return {"step": "prune", "fraction": amount}


def evaluate(model, scratch, step, *options):
    scratch.mkdir(exist_ok=True)
    return report("eval", model, "--recipe", save_recipe(scratch, step), *options)


def kept(model):
    return report("experiments", model)["experiments"]


def test_an_evaluated_recipe_is_kept_with_its_size_and_figures(tmp_path):
    report("eval", SAMPLE)
    report("eval", SAMPLE, "--against", SAMPLE)
    assert kept(SAMPLE) == []
    result = evaluate(SAMPLE, tmp_path, {"step": "quantize", "type": "q4_0"})
    (experiment,) = kept(SAMPLE)
    assert experiment["id"] == result["experiment"]
    assert experiment["edited"] == result["edited"]
    assert experiment["original"]["perplexity"] == result["perplexity"]
    assert experiment["data"]["context"] == result["context"]
    run("experiments", SAMPLE, experiment["id"][:5], "-o", tmp_path / "kept.json")
    run("apply", SAMPLE, "--recipe", tmp_path / "kept.json", "-o", tmp_path / "m.gguf")
    assert experiment["bytes"] == (tmp_path / "m.gguf").stat().st_size
    assert str(SAMPLE) not in (tmp_path / "kept.json").read_text()


def test_the_best_are_those_that_nothing_beats_on_the_same_data(tmp_path):
    (tmp_path / "other.txt").write_text("The ferry leaves the island at seven and comes back at five.")
    learnt = ("--text", ROOT / "tools/sample/text.txt")
    for step in (pruning(0.7), pruning(0.05), {"step": "drop_layers", "layers": "0-2"}):
        evaluate(SAMPLE, tmp_path, step, *learnt)
    evaluate(SAMPLE, tmp_path, pruning(0.9), "--text", tmp_path / "other.txt")
    evaluate(SAMPLE, tmp_path, pruning(0.8), "--context", 16, *learnt)
    listed = kept(SAMPLE)
    assert [each["comparison"] for each in listed] == [0, 1, 2, 2, 2]
    assert listed[3]["edited"]["perplexity"] < listed[4]["edited"]["perplexity"]
    assert [each["best"] for each in listed] == [True, True, False, True, True]
    assert run("experiments", SAMPLE).stdout.count("  *  ") == 4


def test_a_perplexity_that_damage_has_lowered_is_not_the_best(tmp_path):
    # The toy is sure of wrong tokens on text that it has not learnt, and pruning makes it less sure.
    for amount in (0.05, 0.3):
        evaluate(SAMPLE, tmp_path, pruning(amount))
    gentle, harsh = kept(SAMPLE)
    assert harsh["edited"]["perplexity"] < gentle["edited"]["perplexity"]
    assert (gentle["best"], harsh["best"]) == (True, False)
    run("report", SAMPLE, "-o", tmp_path / "r.html")
    assert ">Mean KL</text>" in (tmp_path / "r.html").read_text()


def test_a_name_outlives_another_run_and_deleting_takes_only_its_own(tmp_path, state_folder):
    first, second = (evaluate(SAMPLE, tmp_path, pruning(amount))["experiment"] for amount in (0.2, 0.4))
    run("experiments", SAMPLE, first, "--name", "gentle")
    assert evaluate(SAMPLE, tmp_path, pruning(0.2))["experiment"] == first
    assert {each["id"]: each["name"] for each in kept(SAMPLE)} == {first: "gentle", second: ""}
    run("experiments", SAMPLE, second, "--name", "gentle")
    assert "2 experiments" in run("experiments", SAMPLE, "gentle", "--delete", status=1).stderr
    assert "no experiment" in run("experiments", SAMPLE, "../x", "--delete", status=1).stderr
    run("experiments", SAMPLE, "--delete", status=2)
    run("experiments", SAMPLE, first, "--delete", "-o", tmp_path / "recipe.json", status=1)
    assert len(kept(SAMPLE)) == 2
    run("experiments", SAMPLE, first, "--delete")
    assert sorted(path.name for path in state_folder.glob("experiments/*/*")) == [f"{second}.json", f"{second}.name"]


def test_they_follow_a_moved_model_and_are_not_mixed_with_other_weights(folder, tmp_path):
    evaluate(folder, tmp_path, pruning(0.2))
    moved = shutil.copytree(folder, tmp_path / "moved")
    assert len(kept(moved)) == 1
    for each in (folder, moved):
        edit_safetensors(each / "model.safetensors", lambda tensors: tensors["model.norm.weight"].mul_(1.01))
    assert kept(moved) == []
    evaluate(folder, tmp_path, pruning(0.2))
    assert [(each["comparison"], each["earlier_weights"]) for each in kept(folder)] == [(0, False), (1, True)]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_text(path.read_text()[:200]), "not valid JSON"),
        (lambda path: edit_json(path, version=2), "update Weightscope"),
        (lambda path: edit_json(path, "edited"), "damaged"),
        (lambda path: edit_json(path, bytes=-1), '"bytes"'),
    ],
)
def test_a_damaged_one_is_reported_and_left_alone(damage, cause, tmp_path, state_folder):
    bad, good = (evaluate(SAMPLE, tmp_path, pruning(amount))["experiment"] for amount in (0.2, 0.4))
    (path,) = state_folder.glob(f"experiments/*/{bad}.json")
    damage(path)
    before = path.read_bytes()
    done = run("experiments", SAMPLE, "--json")
    assert cause in done.stderr
    assert [each["id"] for each in json.loads(done.stdout)["experiments"]] == [good]
    assert path.read_bytes() == before


def test_runs_at_the_same_time_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: evaluate(SAMPLE, tmp_path / str(n), pruning(n / 10)), range(1, 5)))
    assert {each["id"] for each in kept(SAMPLE)} == {result["experiment"] for result in results}
    assert len(kept(SAMPLE)) == 4


def test_each_point_of_a_sweep_is_kept():
    points = report("eval", SAMPLE, "--sweep", "sparsity")["sweep"]
    assert sorted((each["bytes"], each["edited"]["kl"]) for each in kept(SAMPLE)) == sorted(
        (point["bytes"], point["kl"]) for point in points
    )


def test_a_state_folder_that_cannot_be_written_does_not_fail_the_evaluation(tmp_path):
    recipe = save_recipe(tmp_path, pruning(0.2))
    done = run("eval", SAMPLE, "--recipe", recipe, "--json", env=os.environ | {"XDG_STATE_HOME": str(recipe)})
    assert "not kept as an experiment" in done.stderr
    assert "experiment" not in json.loads(done.stdout)
