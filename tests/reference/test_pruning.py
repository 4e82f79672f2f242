"""Every pruning method and chains of them, against torch.nn.utils.prune."""

import json
import math
import random

import pytest
import torch
from harness import SAMPLE, assert_same, counts_of, report, run, total_of
from safetensors.torch import load_file, save_file
from torch import nn
from torch.ao.pruning import WeightNormSparsifier
from torch.nn.utils import prune
from transformers import ResNetForImageClassification


def tie_free_layers(large=False):
    layers = nn.Sequential(
        nn.Conv2d(6, 9, 3), nn.Linear(701 if large else 17, 403 if large else 12), nn.Conv1d(8, 7, 5)
    )
    sizes = [layer.weight.numel() for layer in layers]
    values = (1 + torch.randperm(sum(sizes))).double().sqrt() * (torch.randint(0, 2, (sum(sizes),)) * 2 - 1)
    for layer, part in zip(layers, values.split(sizes), strict=True):
        layer.weight.data = part.reshape(layer.weight.shape).float()
    return layers


def saved(layers, folder, name="source.safetensors"):
    save_file({key: tensor.clone() for key, tensor in layers.state_dict().items()}, folder / name)
    return folder / name


def apply(source, steps, *options):
    recipe = {"format": "weightscope-recipe", "version": 1, "keep_masks": True}
    recipe["steps"] = [{"step": "prune", **step} for step in steps]
    (source.parent / "r.json").write_text(json.dumps(recipe))
    output = source.parent / "out.safetensors"
    run("apply", source, "-o", output, "--recipe", source.parent / "r.json", "--force", *options)
    return load_file(output)


def draw_step(dice, methods):
    step = {"method": dice.choice(methods)}
    step |= {"count": dice.randint(0, 1)} if dice.random() < 0.2 else {"fraction": dice.choice([0.1, 0.25, 0.3, 0.5])}
    if step["method"] in ("l1", "random"):
        return step | {"global": dice.random() < 0.5}
    step["dim"] = dice.choice([0, 1, -2])
    return step | ({"norm": dice.choice([1, 2, 3.5, "inf"])} if step["method"] == "ln" else {})


def prune_in_pytorch(layers, step):
    amount = step.get("fraction", step.get("count"))
    if step.get("global"):
        method = prune.L1Unstructured if step["method"] == "l1" else prune.RandomUnstructured
        prune.global_unstructured([(layer, "weight") for layer in layers], method, amount=amount)
        return
    for layer in layers:
        if step["method"] == "ln":
            prune.ln_structured(layer, "weight", amount, float(step["norm"]), step["dim"])
        elif step["method"] == "random-channels":
            prune.random_structured(layer, "weight", amount, step["dim"])
        else:
            (prune.l1_unstructured if step["method"] == "l1" else prune.random_unstructured)(layer, "weight", amount)


@pytest.mark.parametrize("seed", range(120))
def test_chains_give_pytorchs_masks(seed, tmp_path):
    dice = random.Random(seed)
    torch.manual_seed(seed)
    layers = tie_free_layers(large=seed % 10 == 0)
    steps = [draw_step(dice, ["l1", "ln"]) for _ in range(dice.randint(1, 4))]
    # PyTorch does the first few, so that their masks are in the file.
    done = dice.randrange(len(steps)) if seed % 3 == 0 else 0
    for step in steps[:done]:
        prune_in_pytorch(layers, step)
    ours = apply(saved(layers, tmp_path), steps[done:])
    for step in steps[done:]:
        prune_in_pytorch(layers, step)
    assert ours.keys() == layers.state_dict().keys()
    for name, tensor in layers.state_dict().items():
        assert_same(ours[name], tensor)


@pytest.mark.parametrize("others", [False, True])
def test_a_long_recipe_equals_its_steps_one_at_a_time(others, tmp_path):
    """Work that doubled with each step would never end."""
    steps = []
    for number in range(12):
        steps += [{"method": "l1", "fraction": 0.01, "global": True}, {"method": "nm", "pattern": "2:3", "dim": 0}]
        steps += [{"method": "random", "fraction": 0.01, "seed": number}, {"method": "ln", "count": 1}]
        steps += [{"step": "pad", "dim": 1, "to": 402 + number}, {"step": "cast", "dtype": "f32"}] * others
    source = tmp_path / "source.safetensors"
    save_file({"fc.weight": torch.randn(405, 401)}, source)
    whole = apply(source, steps)["fc.weight_mask"].clone()
    for step in steps:
        apply(source, [step])
        (tmp_path / "out.safetensors").replace(source)
    assert_same(whole, load_file(source)["fc.weight_mask"])
    assert 0.2 < whole.mean() < 0.6


@pytest.mark.parametrize("seed", range(30))
def test_random_methods_give_pytorchs_counts(seed, tmp_path):
    dice = random.Random(seed)
    layers = tie_free_layers(large=seed % 10 == 0)
    source = saved(layers, tmp_path)
    # After a choice among channels or across tensors, only the total is the same by necessity.
    methods = ["random"] if seed % 2 else ["random-channels"]
    across = seed % 4 == 1
    steps = [draw_step(dice, methods) | ({"global": across} if seed % 2 else {}) for _ in range(dice.randint(1, 4))]
    ours = apply(source, [step | {"seed": seed} for step in steps])
    for step in steps:
        prune_in_pytorch(layers, step)
    counts = [
        [int(ours[f"{index}.weight_mask"].sum()), int(layer.weight_mask.sum())] for index, layer in enumerate(layers)
    ]
    for actual, expected in [torch.tensor(counts).sum(0).tolist()] if across else counts:
        assert actual == expected


def test_a_random_mask_is_even_and_follows_only_the_seed(tmp_path):
    source = saved(tie_free_layers(large=True), tmp_path)
    masks = [
        apply(source, [{"method": "random", "fraction": 0.5, "seed": seed}], "--threads", threads)["1.weight_mask"]
        for seed, threads in [(1, 1), (1, 5), (2, 1)]
    ]
    assert torch.equal(masks[0], masks[1])
    assert abs((masks[0] == masks[2]).float().mean() - 0.5) < 0.01
    for dim in (0, 1):
        assert (masks[0].mean(dim) - 0.5).abs().max() < 0.12


@pytest.mark.parametrize(("kept", "group"), [(2, 4), (1, 4), (4, 8)])
def test_n_of_m_equals_pytorchs_sparsifier(kept, group, tmp_path):
    layers = nn.Sequential(nn.Linear(24, 10))
    ours = apply(saved(layers, tmp_path), [{"method": "nm", "pattern": f"{kept}:{group}"}])
    sparsifier = WeightNormSparsifier(1.0, sparse_block_shape=(1, group), zeros_per_block=group - kept)
    sparsifier.prepare(layers, [{"tensor_fqn": "0.weight"}])
    sparsifier.step()
    assert_same(ours["0.weight_mask"], layers[0].parametrizations.weight[0].mask.float())


@pytest.mark.parametrize(("shape", "dim"), [((5, 8, 3, 3), 1), ((8, 50_001), 0), ((2, 140_000), 1)])
def test_n_of_m_along_any_dimension_with_ties_to_the_lowest_index(shape, dim, tmp_path):
    weight = torch.randint(-3, 4, shape).bfloat16()
    save_file({"conv.weight": weight}, tmp_path / "s.safetensors")
    ours = apply(tmp_path / "s.safetensors", [{"method": "nm"} | ({"dim": 0} if dim == 0 else {})])
    groups = weight.movedim(dim, -1).unflatten(-1, (-1, 4))
    expected = torch.ones_like(groups).scatter(-1, groups.abs().argsort(stable=True)[..., :2], 0)
    assert_same(ours["conv.weight_mask"], expected.flatten(-2).movedim(-1, dim))


def test_equal_channels_go_from_the_lowest_index(tmp_path):
    save_file({"fc.weight": torch.ones(4, 3, dtype=torch.bfloat16)}, tmp_path / "s.safetensors")
    ours = apply(tmp_path / "s.safetensors", [{"method": "ln", "count": 3}])
    assert ours["fc.weight_mask"][:, 0].tolist() == [0, 0, 0, 1]


def test_kept_masks_load_for_further_training(tmp_path):
    layers = tie_free_layers()
    output = tmp_path / "out.safetensors"
    run("prune", saved(layers, tmp_path), "-o", output, "--method", "ln", "--amount", "0.5", "--keep-masks")
    fresh = tie_free_layers()
    for layer, original in zip(fresh, layers, strict=True):
        prune.identity(layer, "weight")
        prune.ln_structured(original, "weight", 0.5, 2, 0)
    fresh.load_state_dict(load_file(output))
    inputs = torch.randn(2, 17)
    assert_same(fresh[1](inputs), layers[1](inputs))


@pytest.mark.parametrize("method", ["l1", "ln"])
def test_a_pruned_resnet_gives_the_outputs_of_pytorchs_pruning(method, download, tmp_path):
    folder = download("microsoft/resnet-50")
    options = ["--global"] if method == "l1" else ["--norm", "1", "--dim", "0", "--mask-bias"]
    run(
        "prune", folder, "-o", tmp_path / "out", "--method", method, "--amount", "0.3", "--skip", "classifier", *options
    )
    model = ResNetForImageClassification.from_pretrained(folder).eval()
    blocks = [module for module in model.modules() if hasattr(module, "convolution")]
    images = torch.randn(1, 3, 96, 96)
    with torch.no_grad():
        dense = model(images).logits
        if method == "l1":
            targets = [(block.convolution, "weight") for block in blocks]
            prune.global_unstructured(targets, prune.L1Unstructured, amount=0.3)
        for block in blocks if method == "ln" else []:
            prune.ln_structured(block.convolution, "weight", 0.3, 1, 0)
            for name in ("weight", "bias"):
                prune.custom_from_mask(block.normalization, name, block.convolution.weight_mask[:, 0, 0, 0])
        expected = model(images).logits
        actual = ResNetForImageClassification.from_pretrained(tmp_path / "out").eval()(images).logits
    assert (expected - dense).abs().max() > 0.1
    # Not to the bit, since PyTorch breaks ties in its own way.
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


def test_masking_biases_silences_a_channel(tmp_path):
    layers = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4)).eval()
    for tensor in (layers[1].running_mean, layers[1].bias.data):
        tensor.normal_()
    source = saved(layers, tmp_path)
    silent = []
    for options in ([], ["--mask-bias"]):
        done = run("prune", source, "-o", tmp_path / "o.safetensors", "--force", "--method", "ln", *options)
        assert ("still emits" in done.stderr) == (not options)
        layers.load_state_dict(load_file(tmp_path / "o.safetensors"))
        silent.append(int((layers(torch.randn(1, 3, 2, 2)).abs().sum((0, 2, 3)) == 0).sum()))
    assert silent == [0, 2]


def test_a_norm_before_its_convolution_is_not_masked(tmp_path):
    block = nn.ModuleDict({"bn1": nn.BatchNorm2d(2), "conv1": nn.Conv2d(2, 4, 1, bias=False)})
    block.update({"bn2": nn.BatchNorm2d(4), "conv2": nn.Conv2d(4, 4, 1, bias=False)})
    done = run("prune", saved(block, tmp_path), "-o", tmp_path / "o.safetensors", "--method", "ln", "--mask-bias")
    assert "come before" in done.stderr
    assert load_file(tmp_path / "o.safetensors")["bn2.weight"].all()


def test_gpt2s_channels_and_patterns_follow_its_transposed_layout(tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/config.json").write_text('{"model_type": "gpt2"}')
    tensors = {"h.0.mlp.c_fc.weight": torch.randn(8, 6), "h.0.mlp.c_fc.bias": torch.randn(6)}
    save_file(tensors, tmp_path / "m/model.safetensors")
    run("prune", tmp_path / "m", "-o", tmp_path / "ln.safetensors", "--method", "ln", "--mask-bias")
    pruned = load_file(tmp_path / "ln.safetensors")
    assert torch.equal(pruned["h.0.mlp.c_fc.weight"].any(0), pruned["h.0.mlp.c_fc.bias"] != 0)
    assert pruned["h.0.mlp.c_fc.bias"].count_nonzero() == 3
    run("prune", tmp_path / "m", "-o", tmp_path / "nm.safetensors", "--method", "nm")
    assert ((load_file(tmp_path / "nm.safetensors")["h.0.mlp.c_fc.weight"].view(2, 4, 6) != 0).sum(1) == 2).all()


@pytest.mark.parametrize(
    "options",
    [["random", "--seed", "3", "--global"], ["random", "--dim", "1"], ["ln", "--norm", "inf"], ["nm", "--keep-masks"]],
)
def test_a_saved_recipe_replays_to_the_same_bytes(options, tmp_path):
    first, second = tmp_path / "a.safetensors", tmp_path / "b.safetensors"
    written = report(
        "prune", SAMPLE, "-o", first, "--save-recipe", tmp_path / "r.json", "--threads", 1, "--method", *options
    )
    run("apply", SAMPLE, "-o", second, "--recipe", tmp_path / "r.json", "--threads", 4)
    assert first.read_bytes() == second.read_bytes()
    assert written["bytes"] == first.stat().st_size
    edited = [tensor for tensor in written["tensors"] if tensor["edited"]]
    assert sum(tensor["zeros"] for tensor in edited) * 2 == sum(math.prod(tensor["shape"]) for tensor in edited)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["ln", "--global"], 2, "takes no global"),
        (["l1", "--dim", "0"], 2, "takes no dimension"),
        (["nm", "--pattern", "4:2"], 2, "not a pattern"),
        (["ln", "--norm", "-1"], 2, "out of range"),
        (["nm", "--pattern", "2:7"], 1, "groups of 7"),
        (["ln", "--dim", "2"], 1, "not the one asked for"),
        (["ln", "--amount", "1000"], 1, "cannot lose 1,000 channels"),
        (["random", "--amount", "99999999"], 1, "cannot lose"),
    ],
)
def test_refusals(options, status, message, tmp_path):
    assert message in run("prune", SAMPLE, "-o", tmp_path / "out", "--method", *options, status=status).stderr
    assert not list(tmp_path.iterdir())


def test_a_tied_bias_is_masked_under_every_name(tmp_path):
    layer = nn.Linear(3, 4)
    both = nn.ModuleDict({"a": layer, "b": layer})
    torch.save(both.state_dict(), tmp_path / "s.pt")
    run("prune", tmp_path / "s.pt", "-o", tmp_path / "o.pt", "--method", "ln", "--mask-bias")
    both.load_state_dict(torch.load(tmp_path / "o.pt", weights_only=True, mmap=True))
    assert layer.bias.count_nonzero() == 2


def test_weight_normalized_layers_are_mentioned(tmp_path):
    layers = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 4, 3)), nn.Linear(4, 4))
    torch.save(layers.state_dict(), tmp_path / "s.pt")
    command = ("prune", tmp_path / "s.pt", "--method", "ln")
    assert "original1, are left alone" in run(*command, "--dry-run").stderr
    assert "can give NaN" in run(*command, "--only", "*.original1", "-o", tmp_path / "o.pt").stderr
    layers.load_state_dict(torch.load(tmp_path / "o.pt", weights_only=True))
    assert layers[0].weight.isnan().any()


def test_the_values_under_a_mask_are_the_merged_ones(tmp_path):
    (tmp_path / "lora").mkdir()
    (tmp_path / "lora/adapter_config.json").write_text('{"peft_type": "LORA", "r": 1, "lora_alpha": 1}')
    factors = {"A": torch.tensor([[1.0, 2.0]]), "B": torch.tensor([[3.0]])}
    named = {f"base_model.model.fc.lora_{name}.weight": factor for name, factor in factors.items()}
    save_file(named, tmp_path / "lora/adapter_model.safetensors")
    save_file({"fc.weight": torch.ones(1, 2)}, tmp_path / "s.safetensors")
    ours = apply(tmp_path / "s.safetensors", [{"step": "merge", "adapter": str(tmp_path / "lora")}, {"count": 1}])
    assert (ours["fc.weight_orig"].tolist(), ours["fc.weight_mask"].tolist()) == ([[4, 7]], [[0, 1]])


def test_a_tie_with_a_mask_on_one_side_counts_once(tmp_path):
    model = nn.ModuleDict({"embed_tokens": nn.Embedding(8, 4), "lm_head": nn.Linear(4, 8, bias=False)})
    model["lm_head"].weight = model["embed_tokens"].weight
    prune.l1_unstructured(model["lm_head"], "weight", 0.5)
    torch.save(model.state_dict(), tmp_path / "in.pt")
    assert counts_of(tmp_path / "in.pt")["total"] == total_of(model)
    run("convert", tmp_path / "in.pt", "-o", tmp_path / "out.pt")
    for name, written in torch.load(tmp_path / "out.pt").items():
        assert torch.equal(written, model[name.removesuffix(".weight")].weight)
