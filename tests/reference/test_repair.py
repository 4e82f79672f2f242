"""Pruning that runs the model: what goes, and how the rest makes up for it, judged by the models' own libraries."""

import json

import pytest
import safetensors.torch
import timm
import torch
import transformers
from encoder_harness import WORDS, photograph, randomized, save_picture_model, save_text_model
from eval_harness import in_float32, log_probabilities, save_text, windows_of
from families import FAMILIES, descriptions, load_exactly, outputs
from harness import SAMPLE, apply, logits_of, needs_engine, report, run
from llama_harness import STORY, keys_of, save_random, scored_by_llama
from safetensors.torch import load_file
from test_eval_families import RUN, save_runnable

pytestmark = needs_engine

WITH_EXPERTS = ["deepseek_v3", "gemma4", "gpt_oss", "granitemoe", "llama4_text", "mixtral", "qwen2_moe", "qwen3_5_moe"]


@pytest.fixture
def text(tmp_path):
    return ["--text", save_text(tmp_path, STORY[:-700]), "--text-only", "--context", 64]


def divergence(folder, source=SAMPLE):
    """On the end of the story, which nothing is calibrated on."""
    windows = windows_of(source, STORY[-700:], 64)
    before, after = (log_probabilities(in_float32(each), windows)[0] for each in (source, folder))
    return (before.exp() * (before - after)).sum(1).mean().item()


def removed_units(*command):
    return [unit["unit"] for unit in report("prune", *command, "--ranking")["units"] if unit["removed"]]


@pytest.mark.parametrize(("kind", "source"), [("llama", "folder"), ("gpt2", "folder"), ("qwen3", "m.gguf")])
def test_of_two_channels_that_do_the_same_one_goes_and_the_other_does_its_work(kind, source, tmp_path, text):
    """Ranking each by itself would keep both of the stronger pairs, and neither of the others."""
    folder = save_random(tmp_path / "folder", kind)
    model = in_float32(folder)
    for name, weight in model.named_parameters():
        if ".mlp." in name and ("c_fc" in name or "gate_proj" in name or "up_proj" in name):
            channels = weight.data.movedim(-1 if kind == "gpt2" else 0, 0)
            half = len(channels) // 2
            channels[half:] = channels[:half]
    model.save_pretrained(folder)
    if source != "folder":
        run("convert", folder, "-o", tmp_path / source)
    options = [tmp_path / source, "--method", "mlp", "--amount", "50%", *text]
    assert len({int(unit[2:]) % half for unit in removed_units(*options) if unit.startswith("1:")}) > 0.6 * half
    errors = []
    for name, more in (("repaired", []), ("cut", ["--no-repair"])):
        run("prune", *options, "-o", tmp_path / name, *more)
        errors.append((logits_of(in_float32(tmp_path / name)) - logits_of(model)).norm())
    assert errors[0] < 0.6 * errors[1]


@pytest.mark.parametrize(("method", "amount"), [("mlp", "40%"), ("heads", "50%"), ("layers", "1")])
def test_repair_lowers_the_damage_on_other_text_and_llama_cpp_runs_it(method, amount, tmp_path, text, llama):
    options = [SAMPLE, "--method", method, "--amount", amount, *text]
    written = report("prune", *options, "-o", tmp_path / "repaired")
    run("prune", *options, "-o", tmp_path / "cut", "--no-repair")
    assert divergence(tmp_path / "repaired") < 0.95 * divergence(tmp_path / "cut")
    assert written["output"]["measured"]
    run("prune", *options, "-o", tmp_path / "m.gguf")
    assert scored_by_llama(llama, tmp_path / "m.gguf", STORY, 64, tmp_path) < 100


@pytest.mark.parametrize("family", RUN)
def test_heads_go_where_the_config_can_say_so(family, tmp_path, text):
    model = save_runnable(tmp_path / "in", family)
    options = [tmp_path / "in", "--method", "heads", "--amount", "50%", *text, "--no-repair"]
    language = descriptions()[descriptions()[family].get("language_model", family)]
    if language.get("gguf", {}).get("heads_fill_hidden") or family == "mamba2":
        assert "cannot remove heads" in run("prune", *options, "--dry-run", status=1).stderr
        return
    run("prune", *options, "-o", tmp_path / "out")
    pruned = load_exactly(family, tmp_path / "out")
    for name, weight in model.named_parameters():
        if name.endswith("o_proj.weight") and "vision" not in name:
            kept = pruned.get_parameter(name)
            assert kept.shape[1] * 2 == weight.shape[1]
            weight.data *= torch.isin(weight.data[0], kept.data[0])
    torch.testing.assert_close(outputs(pruned), outputs(model), rtol=1e-3, atol=1e-4)


def test_whole_groups_of_heads_go_where_the_rest_would_not_divide(tmp_path, text):
    sizes = {"hidden_size": 96, "num_attention_heads": 6, "num_key_value_heads": 3}
    folder = save_random(tmp_path / "in", **sizes)
    model = in_float32(folder)
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight.data.view(96, 3, -1)[:, 1] = 0
    model.save_pretrained(folder)
    assert "nearest to 25%" not in run("prune", folder, "-o", tmp_path / "out", "--method", "heads", *text).stderr
    pruned = in_float32(tmp_path / "out")
    assert (pruned.config.num_attention_heads, pruned.config.num_key_value_heads) == (4, 2)
    torch.testing.assert_close(logits_of(pruned), logits_of(model), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("family", WITH_EXPERTS)
def test_the_experts_that_add_nothing_go_with_their_router_rows(family, tmp_path, text):
    model = save_runnable(tmp_path / "in", family)
    stacks = {name: weight.data for name, weight in model.named_parameters() if ".experts.down_proj" in name}
    count = len(next(iter(stacks.values())))
    silent = [0, count - 1]
    for stack in stacks.values():
        stack[silent] = 0
    model.save_pretrained(tmp_path / "in")
    run("prune", tmp_path / "in", "-o", tmp_path / "out", "--method", "experts", "--amount", 2, *text)
    pruned = load_exactly(family, tmp_path / "out").state_dict()
    for name, before in model.state_dict().items():
        assert torch.equal(pruned[name], before if pruned[name].shape == before.shape else before[1:-1]), name
    assert all(len(pruned[name]) == count - 2 for name in stacks)


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3_text", "qwen3_5_text", "mixtral", "mamba2"])
def test_the_layer_that_changes_nothing_goes(family, tmp_path, text):
    model = save_runnable(tmp_path / "in", family)
    for name, weight in model.named_parameters():
        if ".1." in name and any(part in name for part in ("o_proj", "out_proj", "c_proj", "down_proj")):
            weight.data.zero_()
    model.save_pretrained(tmp_path / "in")
    done = run("prune", tmp_path / "in", "-o", tmp_path / "out", "--method", "layers", "--amount", 1, *text)
    assert "These layers go: 1." in done.stderr
    torch.testing.assert_close(outputs(load_exactly(family, tmp_path / "out")), outputs(model), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "family", [name for name in RUN if name != "mamba2" and "text_config" not in FAMILIES[name][1]]
)
def test_each_family_is_repaired_into_a_model_that_loads(family, tmp_path, text):
    model = save_runnable(tmp_path / "in", family)
    errors = []
    for name, more in (("repaired", []), ("cut", ["--no-repair"])):
        run("prune", tmp_path / "in", "-o", tmp_path / name, *text, "--no-measure", *more)
        window = windows_of(SAMPLE, STORY, 64)[0][None]
        with torch.no_grad():
            errors.append((load_exactly(family, tmp_path / name)(window).logits - model(window).logits).norm())
    assert errors[0] < errors[1]


def test_experts_get_widths_that_transformers_own_kernel_takes(tmp_path, text):
    save_runnable(tmp_path / "in", "mixtral")
    assert "nearest to 21%" in run("prune", tmp_path / "in", "-o", tmp_path / "out", "--amount", "21%", *text).stderr
    assert logits_of(in_float32(tmp_path / "out")).isfinite().all()


def test_a_gguf_that_stays_one_keeps_its_shapes(tmp_path, text):
    run("convert", SAMPLE, "-o", tmp_path / "in.gguf")
    assert "SparseGPT" in run("prune", tmp_path / "in.gguf", "-o", tmp_path / "out.gguf", *text).stderr
    assert keys_of(tmp_path / "out.gguf")["weightscope.calibration.method"][1] == "sparsegpt"


def test_units_are_chosen_by_hand_and_widths_rounded(tmp_path, text):
    options = [SAMPLE, "--method", "mlp", "--multiple", 64, *text]
    before = removed_units(*options)
    assert len(before) == 4 * 64
    stays = next(f"2:{index}" for index in range(320) if f"2:{index}" not in before)
    by_hand = ["--keep", before[0], "--remove", stays]
    after = removed_units(*options, *by_hand)
    assert (len(after), before[0] in after, stays in after) == (len(before), False, True)
    run("prune", *options, *by_hand, "-o", tmp_path / "out")
    name, kept = "model.layers.2.mlp.up_proj.weight", [index for index in range(320) if f"2:{index}" not in after]
    assert torch.equal(
        load_file(tmp_path / "out/model.safetensors")[name], load_file(SAMPLE / "model.safetensors")[name][kept]
    )


@pytest.mark.parametrize("amount", [["--pattern", "2:4"], ["--amount", "60%"]])
def test_sparsegpt_takes_the_exact_amount_and_beats_wanda(amount, tmp_path, text):
    for method in ("sparsegpt", "wanda"):
        run("prune", SAMPLE, "-o", tmp_path / method, "--method", method, *amount, *text)
    for name, weight in load_file(tmp_path / "sparsegpt/model.safetensors").items():
        if name.endswith("_proj.weight") and "2:4" in amount:
            assert ((weight.view(-1, 4) == 0).sum(1) == 2).all()
        elif name.endswith("_proj.weight"):
            assert (weight == 0).sum() == round(0.6 * weight.numel())
    assert divergence(tmp_path / "sparsegpt") < 0.7 * divergence(tmp_path / "wanda")


def test_sparsegpt_keeps_masks_along_the_inputs_of_conv1d(tmp_path, text):
    folder = save_random(tmp_path / "in", "gpt2")
    options = [folder, "--pattern", "1:4", *text]
    run("prune", *options, "-o", tmp_path / "zeros.safetensors")
    run("prune", *options, "-o", tmp_path / "masks.safetensors", "--keep-masks")
    zeros, masks = (load_file(tmp_path / f"{name}.safetensors") for name in ("zeros", "masks"))
    name = "transformer.h.1.mlp.c_fc.weight"
    assert (masks[f"{name}_mask"].T.reshape(-1, 4).sum(1) == 1).all()
    assert torch.equal(masks[f"{name}_orig"] * masks[f"{name}_mask"], zeros[name])


@pytest.mark.parametrize("method", ["l1", "wanda", "sparsegpt"])
def test_spreading_takes_more_from_a_layer_that_matters_less(method, tmp_path, text):
    folder = save_random(tmp_path / "in", num_hidden_layers=3)
    model = in_float32(folder)
    for module in (model.model.layers[1].mlp.down_proj, model.model.layers[1].self_attn.o_proj):
        module.weight.data *= 0.01
    model.save_pretrained(folder)
    run("prune", folder, "-o", tmp_path / "out", "--method", method, "--spread", *text)
    layers = in_float32(tmp_path / "out").model.layers
    shares = [
        torch.cat([p.flatten() for p in layer.parameters() if p.ndim == 2]).eq(0).float().mean() for layer in layers
    ]
    assert shares[1] > 0.6 > max(shares[0], shares[2])
    assert sum(shares) / 3 == pytest.approx(0.5, abs=0.01)


def test_zeros_stay_when_a_pruned_model_is_narrowed(tmp_path, text):
    calibration = {"text": str(text[1]), "context": 64}
    steps = [{"step": "prune", "method": "nm", "pattern": "2:4"}, {"step": "narrow", "fraction": 0.25} | calibration]
    assert "breaks the N:M pattern" in apply(SAMPLE, tmp_path / "out", steps).stderr
    down = load_file(tmp_path / "out/model.safetensors")["model.layers.1.mlp.down_proj.weight"]
    assert 0.35 < down.eq(0).float().mean() < 0.55


def test_pruning_and_feedback_are_one_recipe_whose_preview_is_its_export(tmp_path, text):
    calibration = {"text": str(text[1]), "context": 64}
    steps = [{"step": "narrow", "fraction": 0.2} | calibration, {"step": "quantize", "type": "q4_0"} | calibration]
    recipe = tmp_path / "r.json"
    recipe.write_text(json.dumps({"format": "weightscope-recipe", "version": 1, "steps": steps}))
    previewed = report("apply", SAMPLE, "--recipe", recipe, "--dry-run")
    written = report("apply", SAMPLE, "--recipe", recipe, "-o", tmp_path / "m.gguf")
    assert (previewed["tensors"], previewed["output"]) == (written["tensors"], written["output"])
    assert report(
        "eval", SAMPLE, "--against", tmp_path / "m.gguf", "--text", save_text(tmp_path, STORY[-300:], "o.txt")
    )["edited"]["kl"] == pytest.approx(
        report("eval", SAMPLE, "--recipe", recipe, "--text", tmp_path / "o.txt")["edited"]["kl"], rel=1e-4
    )


@pytest.mark.parametrize("family", ["bert", "distilbert"])
@pytest.mark.parametrize("method", ["mlp", "sparsegpt"])
def test_a_text_classifier_is_calibrated_on_a_table(family, method, tmp_path):
    model, tokenizer = save_text_model(tmp_path / "in", family)
    texts = [" ".join(WORDS[index] for index in torch.randint(10, (12,))) for _ in range(160)]
    (tmp_path / "t.csv").write_text("\n".join(["text", *texts[:120]]))
    inputs = tokenizer(texts[120:], return_tensors="pt", return_token_type_ids=False)
    errors = []
    plain = ["--method", "l1"] if method == "sparsegpt" else ["--method", "mlp", "--by-weights"]
    for name, options in (("run", ["--method", method, "--table", tmp_path / "t.csv"]), ("plain", plain)):
        run("prune", tmp_path / "in", "-o", tmp_path / name, *options, "--amount", "50%")
        errors.append((type(model).from_pretrained(tmp_path / name)(**inputs).logits - model(**inputs).logits).norm())
    assert errors[0] < 0.5 * errors[1]
    assert "built-in sentences" in run("prune", tmp_path / "in", "--dry-run", "--method", method).stderr


def save_photographs(folder, count=24):
    folder.mkdir()
    for seed in range(count):
        photograph(40, 40, seed).save(folder / f"{seed}.png")
    return folder


def load_by_the_printed_line(written):
    (line,) = written["load"].values()
    return eval(line, {"transformers": transformers, "timm": timm, "safetensors": safetensors})


@pytest.mark.parametrize(("family", "settings"), [("vit", {}), ("resnet", {}), ("resnet", {"layer_type": "basic"})])
@torch.no_grad()
def test_an_image_classifier_is_calibrated_on_pictures(family, settings, tmp_path):
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    judge = save_picture_model(tmp_path / "in", family, processor, **settings)
    others = [photograph(40, 40, seed) for seed in range(100, 116)]
    errors = []
    for name, more in (("run", ["--images", save_photographs(tmp_path / "photos")]), ("plain", ["--by-weights"])):
        written = report("prune", tmp_path / "in", "-o", tmp_path / name, *more)
        assert written["removed"]["parameters"] > 0
        assert written["output"].get("examples") == (2 if name == "run" else None)
        pruned = load_by_the_printed_line(written)
        errors.append((pruned(**processor(others, return_tensors="pt")).logits - judge(others)).norm())
    assert errors[0] < 0.7 * errors[1]
    assert (
        report("eval", tmp_path / "in", "--against", tmp_path / "run", "--images", tmp_path / "photos")["edited"]["kl"]
        > 0
    )


@torch.no_grad()
def test_timms_resnet_loses_its_silent_channels_and_loads_again_after_a_conversion(tmp_path):
    model = randomized(timm.create_model("resnet10t", num_classes=3))
    for name, module in model.named_modules():
        if name.startswith("layer") and name.endswith("bn1"):
            module.weight[1::4] = module.bias[1::4] = 0
    timm.models._hub.save_for_hf(model, tmp_path / "in", safe_serialization=True)
    done = run("prune", tmp_path / "in", "-o", tmp_path / "out", "--method", "channels")
    assert "pictures" in done.stderr
    pruned = load_by_the_printed_line(report("convert", tmp_path / "out", "-o", tmp_path / "again"))
    assert pruned.layer1[0].conv1.weight.shape[0] == 48
    pixels = torch.randn(2, 3, 64, 64)
    torch.testing.assert_close(pruned(pixels), model(pixels), rtol=1e-3, atol=1e-3)
