"""`diff` and `history`, judged by PyTorch in float64, PEFT, bitsandbytes and the gguf package."""

import copy
import json

import bitsandbytes
import gguf
import peft
import pytest
import torch
from gguf_harness import random_blocks, write, write_decoder
from harness import (
    SAMPLE,
    packed_layers,
    quantized_by_bitsandbytes,
    report,
    run,
    small_decoder,
    small_network,
    tensors_of,
)
from lora_harness import ATTENTION, saved_decoder, small_model, trained
from meta_harness import meta_tensors, save_ranks
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

pytestmark = pytest.mark.filterwarnings("ignore")


def diff(before, after, status=3):
    return json.loads(run("diff", before, after, "--json", status=status).stdout)


def diff_saved(before, after, tmp_path, status=3):
    torch.save(before, tmp_path / "before.pt")
    torch.save(after, tmp_path / "after.pt")
    return diff(tmp_path / "before.pt", tmp_path / "after.pt", status)


def statuses(document):
    return {name: tensor["status"] for name, tensor in tensors_of(document).items()}


def changed(document):
    return {name: tensor for name, tensor in tensors_of(document).items() if tensor["status"] != "same"}


def flat(tensors):
    return torch.cat([tensor.detach().double().flatten() for tensor in tensors])


def assert_figures(found, before, after, rel=1e-6):
    before, after = flat([before]), flat([after])
    finite = before.isfinite() & after.isfinite()
    before, after = before[finite], after[finite]
    gap = after - before
    expected = {
        "max_abs": gap.abs().max(),
        "rmse": gap.square().mean().sqrt(),
        "relative": gap.norm() / before.norm(),
        "cosine": before @ after / (before.norm() * after.norm()),
    }
    assert {key: found[key] for key in expected} == pytest.approx(
        {key: value.item() for key, value in expected.items()}, rel=rel, abs=0
    )


def test_one_model_in_every_format_is_the_same(tmp_path):
    model = small_decoder(tie_word_embeddings=True)
    model.save_pretrained(tmp_path / "folder")
    model.save_pretrained(tmp_path / "shards", max_shard_size="300KB")
    torch.save({"state_dict": model.state_dict(), "epoch": 3}, tmp_path / "last.ckpt")
    torch.save(model, tmp_path / "module.pt")
    write_decoder(tmp_path / "a.gguf", model)
    torch.save(model.double().state_dict(), tmp_path / "wider.pt")
    for other in ["folder", "shards", "last.ckpt", "module.pt", "a.gguf", "wider.pt"]:
        for pair in [("folder", other), (other, "folder")]:
            found = diff(*(tmp_path / name for name in pair), status=0)
            assert len(found["tensors"]) >= len(list(model.parameters()))
            assert {(each["status"], each["max_abs"], each["rmse"]) for each in found["tensors"]} == {("same", 0, 0)}
    assert run("diff", tmp_path / "folder", tmp_path / "a.gguf").stdout.startswith("Nothing changed")


def test_other_layouts_are_translated(tmp_path):
    llama, gpt2 = small_decoder(), small_model("gpt2", AutoModelForCausalLM)
    llama.save_pretrained(tmp_path / "llama")
    gpt2.save_pretrained(tmp_path / "gpt2")
    meta = save_ranks(tmp_path / "meta", meta_tensors(llama), 2)
    for pair in [
        (meta, tmp_path / "llama"),
        (meta, write_decoder(tmp_path / "llama.gguf", llama)),
        (write_decoder(tmp_path / "gpt2.gguf", gpt2), tmp_path / "gpt2"),
    ]:
        assert set(statuses(diff(*pair, status=0)).values()) == {"same"}


@pytest.mark.parametrize(
    "wrap",
    [
        torch.nn.DataParallel,
        lambda model: torch.compile(model, backend="eager"),
        lambda model: torch.nn.DataParallel(torch.compile(model, backend="eager")),
        lambda model: torch.nn.ModuleDict({"backbone": model}),
    ],
)
def test_wrappers_are_ignored(wrap, tmp_path):
    network = small_network()
    wrapped = wrap(copy.deepcopy(network)).state_dict()
    assert not wrapped.keys() & network.state_dict().keys()
    assert len(diff_saved(network.state_dict(), wrapped, tmp_path, 0)["tensors"]) == len(wrapped)
    network[3].bias.data += 1
    assert changed(diff_saved(wrapped, network.state_dict(), tmp_path)).keys() == {"3.bias"}


def test_a_backbone_matches_the_model_with_its_head(tmp_path):
    model = small_decoder()
    found = changed(diff_saved(model.model.state_dict(), model.state_dict(), tmp_path))
    assert {name: tensor["status"] for name, tensor in found.items()} == {"lm_head.weight": "added"}


def test_a_model_saved_within_peft_differs_by_its_adapter(tmp_path):
    model = small_decoder()
    wrapped = peft.get_peft_model(copy.deepcopy(model), peft.LoraConfig(**ATTENTION)).state_dict()
    found = statuses(diff_saved(model.state_dict(), wrapped, tmp_path))
    assert found == {name: "added" if "lora_" in name else "same" for name in wrapped}


def test_other_prefixes_are_not_ignored(tmp_path):
    weight = torch.randn(4, 4)
    found = diff_saved({"encoder.fc.weight": weight}, {"decoder.fc.weight": weight}, tmp_path)
    assert statuses(found) == {"decoder.fc.weight": "added", "encoder.fc.weight": "removed"}


def test_every_status(tmp_path):
    before = {name: torch.randn(6, 4) for name in ["same", "changed", "grown", "flattened", "removed"]}
    after = {"same": before["same"], "changed": before["changed"] + 1, "flattened": before["flattened"].flatten()}
    after |= {"grown": torch.nn.functional.pad(before["grown"] * 2, (0, 3, 0, 2)), "added": torch.ones(2)}
    document = diff_saved(before, after, tmp_path)
    expected = {name: name for name in ["same", "changed", "added", "removed"]}
    assert statuses(document) == expected | {"grown": "reshaped", "flattened": "reshaped"}
    found = tensors_of(document)
    for name in ["grown", "flattened", "added", "removed"]:
        assert (found[name]["max_abs"], found[name]["rmse"]) == (None, None)
    assert (found["grown"]["before"]["shape"], found["grown"]["after"]["shape"]) == ([6, 4], [8, 7])
    assert_figures(found["grown"]["shared"], before["grown"], before["grown"] * 2)
    assert "shared" not in found["flattened"]

    for options, rows in [([], 5), (["--all"], 6)]:
        lines = run("diff", tmp_path / "before.pt", tmp_path / "after.pt", *options, status=3).stdout.splitlines()
        assert lines.index("") == 1 + rows
        assert lines[rows + 2].startswith("1 tensor changed, 2 reshaped, 1 added, 1 removed, 1 same.")


@pytest.mark.parametrize(
    "types",
    [
        (torch.float32, torch.float32),
        (torch.float32, torch.bfloat16),
        (torch.float16, torch.float8_e4m3fn),
        (torch.float64, torch.float32),
        (torch.int8, torch.int64),
    ],
)
def test_the_figures_and_the_ranking(types, tmp_path):
    sizes = [3, 9, 4095, 4097, 2**17 + 1, 300_000]
    before = {f"{size}.bias": (10 * torch.randn(size)).to(types[0]) for size in sizes}
    after = {name: (value + 9 * torch.rand(1) * torch.randn(len(value))).to(types[1]) for name, value in before.items()}
    document = diff_saved(before, after, tmp_path)
    for name, found in tensors_of(document).items():
        assert_figures(found, before[name], after[name])
        assert found["unequal"] == (before[name].double() != after[name].double()).sum()
    ranked = [tensor["relative"] for tensor in document["tensors"]]
    assert ranked == sorted(ranked, reverse=True)
    assert len(ranked) == len(sizes)
    if types[1].is_floating_point:
        assert_figures(document["total"], flat(before.values()), flat(after.values()))
    pair = (tmp_path / "before.pt", tmp_path / "after.pt")
    assert json.loads(run("diff", *pair, "--json", "--threads", 5, status=3).stdout) == document


@pytest.mark.parametrize("scale", [1e-30, 1e-9, 1e4, 1e12, 1e30])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_weights_that_blew_up_or_vanished_keep_their_cosine(scale, dtype, tmp_path):
    before = torch.randn(9000, dtype=dtype)
    after = (before + torch.randn(9000)) * scale
    assert_figures(diff_saved({"w": before}, {"w": after}, tmp_path)["tensors"][0], before, after)


def test_the_smallest_change_is_seen(tmp_path):
    before = {"f32": torch.randn(300_000), "f64": torch.randn(9, dtype=torch.float64), "i64": torch.tensor([2**62])}
    before |= {"denormal": torch.zeros(64), "complex": torch.tensor([1 + 2j]), "bool": torch.tensor([True, False])}
    after = copy.deepcopy(before) | {"i64": before["i64"] + 1, "complex": torch.tensor([2 + 1j])}
    after["bool"][1] = True
    for name in ["f32", "f64", "denormal"]:
        after[name][-1] = after[name][-1].nextafter(after[name][-1] + 1)
    found = changed(diff_saved(before, after, tmp_path))
    assert {name: tensor["unequal"] for name, tensor in found.items()} == dict.fromkeys(before, 1)
    for name in ["f32", "f64", "i64", "denormal"]:
        assert found[name]["max_abs"] == (after[name] - before[name]).max().item()
    assert found["complex"]["max_abs"] == pytest.approx(2**0.5)


def test_nan_does_not_spoil_the_ranking(tmp_path):
    steps = {"a": 0.01, "broken": 0.001, "c": 1, "all_nan": torch.nan, "old_nan": 0.1, "same_nan": 0}
    before = {name: torch.randn(5000) for name in steps}
    for name in ["old_nan", "same_nan"]:
        before[name][:3] = torch.tensor([torch.nan, torch.inf, 0.0])
    after = {name: before[name] + step * torch.randn(5000) for name, step in steps.items()}
    after["broken"][[7, 4999]] = torch.tensor([torch.nan, -torch.inf])
    after["same_nan"][2] = -0.0
    document = diff_saved(before, after, tmp_path)
    found = tensors_of(document)
    assert [(name, tensor["non_finite"]) for name, tensor in found.items()] == [
        ("all_nan", 5000),
        ("broken", 2),
        *((name, 0) for name in ["c", "old_nan", "a", "same_nan"]),
    ]
    assert found["same_nan"]["status"] == "same"
    for name in ["broken", "c", "old_nan", "a"]:
        assert_figures(found[name], before[name], after[name])
    # With nothing to measure, a zero would read as no change.
    assert [found["all_nan"][key] for key in ["max_abs", "rmse", "relative", "cosine"]] == [None] * 4
    assert document["total"]["non_finite"] == 5002


@pytest.mark.parametrize("order", [1, -1])
def test_a_tied_head_counts_once_in_the_total(order, tmp_path):
    before, after = small_decoder(tie_word_embeddings=True), small_decoder(tie_word_embeddings=True)
    after.lm_head.weight.data *= 9
    before.save_pretrained(tmp_path / "folder")
    torch.save(after.state_dict(), tmp_path / "a.pt")
    document = diff(*[tmp_path / "folder", tmp_path / "a.pt"][::order])
    assert set(statuses(document).values()) == {"changed"}
    assert_figures(document["total"], *[flat(before.parameters()), flat(after.parameters())][::order])


@pytest.mark.parametrize(
    "options",
    [
        ATTENTION,
        {"target_modules": "all-linear", "use_rslora": True},
        ATTENTION | {"alpha_pattern": {"layers.1.self_attn.q_proj": 40}, "rank_pattern": {"v_proj": 2}},
        {"target_modules": ["embed_tokens", "down_proj"], "use_rslora": True, "alpha_pattern": {"down_proj": 1}},
    ],
)
def test_an_adapter_is_its_scaled_product_against_the_base(options, tmp_path):
    base = saved_decoder(tmp_path, num_hidden_layers=2)
    trained(base, tmp_path, **options)
    layers = {name: layer for name, layer in base.named_modules() if isinstance(layer, peft.tuners.lora.LoraLayer)}
    document = diff(tmp_path / "base", tmp_path / "adapter")
    found = changed(document)
    assert found.keys() == {f"{name}.weight" for name in layers}
    for name, layer in layers.items():
        weight = layer.base_layer.weight.double()
        assert_figures(found[f"{name}.weight"], weight, weight + layer.get_delta_weight("default"), rel=1e-5)
    assert diff(tmp_path / "adapter", tmp_path / "base") == document


def test_an_untrained_adapter_changes_nothing_and_two_adapters_are_compared_as_stored(tmp_path):
    peft.get_peft_model(saved_decoder(tmp_path), peft.LoraConfig(r=4, **ATTENTION)).save_pretrained(tmp_path / "new")
    assert not changed(diff(tmp_path / "base", tmp_path / "new", 0))
    model = trained(AutoModelForCausalLM.from_pretrained(tmp_path / "base"), tmp_path, **ATTENTION)
    assert changed(diff(tmp_path / "new", tmp_path / "adapter")).keys() == peft.get_peft_model_state_dict(model).keys()


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_the_cost_of_nf4(kind, tmp_path):
    plain = small_decoder() if kind == "llama" else small_model(kind, AutoModelForCausalLM)
    plain.save_pretrained(tmp_path / "plain")
    packed = quantized_by_bitsandbytes(tmp_path / "plain")
    packed.save_pretrained(tmp_path / "nf4")
    found = changed(diff(tmp_path / "plain", tmp_path / "nf4"))
    assert found.keys() == {f"{name}.weight" for name in packed_layers(packed)}
    for name, layer in packed_layers(packed).items():
        decoded = bitsandbytes.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
        weight = plain.get_submodule(name).weight
        assert_figures(found[f"{name}.weight"], weight.T if kind == "gpt2" else weight, decoded)
        assert found[f"{name}.weight"]["after"]["dtype"] == "nf4"


def test_the_cost_of_a_gguf_as_transformers_reads_it(tmp_path):
    model = small_decoder()
    model.save_pretrained(tmp_path / "plain")
    path = write_decoder(tmp_path / "a.gguf", model, gguf.GGMLQuantizationType.Q4_0)
    decoded = AutoModelForCausalLM.from_pretrained(tmp_path, gguf_file="a.gguf", dtype=torch.float32).state_dict()
    found = changed(diff(tmp_path / "plain", path))
    assert found.keys() == {name for name, value in decoded.items() if value.ndim == 2}
    for name, tensor in found.items():
        assert_figures(tensor, model.state_dict()[name], decoded[name])
        assert tensor["after"]["dtype"] == "q4_0"


def test_tensors_that_are_not_decoded_are_compared_as_stored(tmp_path, monkeypatch):
    monkeypatch.setitem(gguf.GGML_QUANT_SIZES, 200, (128, 18))
    codes, kind = random_blocks("Q1_0")[0], 200
    write(tmp_path / "a.gguf", {"x.weight": (codes, kind), "y.weight": (codes, kind)})
    write(tmp_path / "b.gguf", {"x.weight": (codes, kind), "y.weight": (codes[::-1].copy(), kind)})
    document = diff(tmp_path / "a.gguf", tmp_path / "b.gguf")
    assert statuses(document) == {"x.weight": "same", "y.weight": "changed"}
    assert document["tensors"][0]["rmse"] is None


def save_run(folder, moves):
    """`moves` gives each step how far its weights go. Returns the parameters at each step."""
    states, state = {}, {"a.weight": torch.randn(30, 20), "b.weight": torch.randn(30, 20)}
    for step, move in moves.items():
        state = {
            "a.weight": state["a.weight"] + 0.01 * torch.randn(30, 20),
            "b.weight": state["b.weight"] + move * torch.randn(30, 20),
        }
        (folder / f"checkpoint-{step}").mkdir()
        save_file(state | {"bn.running_var": torch.rand(9) * step}, folder / f"checkpoint-{step}/model.safetensors")
        states[step] = state
    return states


@pytest.mark.parametrize("tensor", [None, "b.weight"])
def test_the_history_of_a_steady_run(tensor, tmp_path):
    states = save_run(tmp_path, dict.fromkeys([500, 1000, 1500, 2000], 0.01))
    options = ["--tensor", tensor] if tensor else []
    found = report("history", tmp_path, *options)
    assert found["divergence"] is None
    assert [entry["step"] for entry in found["steps"]] == list(states)
    assert found["steps"][0]["change"] is None
    last = None
    for entry, state in zip(found["steps"], states.values(), strict=True):
        values = flat([state[tensor]] if tensor else state.values())
        expected = {"min": values.min(), "max": values.max(), "mean": values.mean(), "std": values.std(correction=0)}
        expected |= {"rms": values.square().mean().sqrt(), "max_abs": values.abs().max()}
        expected = {key: value.item() for key, value in expected.items()}
        if last is not None:
            expected["change"] = ((values - last).norm() / last.norm()).item()
        assert {key: entry[key] for key in expected} == pytest.approx(expected, rel=1e-6)
        last = values
    assert report("history", tmp_path / "checkpoint-1000", *options) == found


@pytest.mark.parametrize("move", [1, torch.nan])
def test_where_a_run_diverged(move, tmp_path):
    save_run(tmp_path, {10: 0.01, 20: 0.01, 30: 0.01, 40: move, 50: torch.nan})
    found = report("history", tmp_path)["divergence"]
    assert (found["step"], found["tensor"]) == (40, "b.weight")
    assert found["message"] in run("history", tmp_path).stdout


def test_a_long_gap_between_checkpoints_is_no_jump(tmp_path):
    save_run(tmp_path, {10: 0.01, 20: 0.01, 30: 0.01, 1030: 0.2, 1040: 0.01})
    assert report("history", tmp_path)["divergence"] is None


def test_a_half_written_checkpoint_is_skipped_with_a_warning(tmp_path):
    states = save_run(tmp_path, dict.fromkeys([1, 2, 3], 0.01))
    broken = tmp_path / "checkpoint-2/model.safetensors"
    broken.write_bytes(broken.read_bytes()[:-100])
    done = run("history", tmp_path, "--json")
    assert "checkpoint-2" in done.stderr
    _, skipped, last = json.loads(done.stdout)["steps"]
    before, after = flat(states[1].values()), flat(states[3].values())
    assert skipped["mean"] is None
    assert last["change"] == pytest.approx(((after - before).norm() / before.norm()).item())


def test_bad_requests(tmp_path):
    assert "checkpoint-<step>" in run("history", tmp_path, status=1).stderr
    save_run(tmp_path, {1: 0.01})
    assert "'c.weight'" in run("history", tmp_path, "--tensor", "c.weight", status=1).stderr
    assert "absent.pt" in run("diff", tmp_path / "checkpoint-1", tmp_path / "absent.pt", status=1).stderr
    assert not run("diff", tmp_path / "checkpoint-1", status=2).stdout


@pytest.mark.parametrize("noise", [0, 0.02, 0.4])
def test_narrowed_channels_are_paired_with_their_own(tmp_path, noise):
    torch.manual_seed(0)
    kept, inputs = (torch.randperm(length)[:count].sort().values for length, count in [(96, 60), (40, 24)])
    each = torch.stack([torch.randperm(96)[:60].sort().values for _ in range(3)])
    cuts = {
        "mlp.up.weight": ((96, 64), lambda tensor: tensor[kept]),
        "mlp.up.bias": ((96,), lambda tensor: tensor[kept]),
        "mlp.down.weight": ((64, 96), lambda tensor: tensor[:, kept]),
        "stem.conv.weight": ((40, 8, 3, 3), lambda tensor: tensor[inputs]),
        "mlp.conv.weight": ((96, 40, 3, 3), lambda tensor: tensor[kept][:, inputs]),
        "experts.up": ((3, 96, 64), lambda tensor: tensor.gather(1, each[:, :, None].expand(3, 60, 64))),
        "experts.down": ((3, 64, 96), lambda tensor: tensor.gather(2, each[:, None].expand(3, 64, 60))),
    }
    before = {name: torch.randn(shape) for name, (shape, _) in cuts.items()}
    shared = {name: cut(before[name]) for name, (_, cut) in cuts.items()}
    after = {name: tensor + noise * torch.randn_like(tensor) for name, tensor in shared.items()}
    found = tensors_of(diff_saved(before, after, tmp_path))
    reverse = tensors_of(diff_saved(after, before, tmp_path))
    for name in cuts:
        expected = (after[name] - shared[name]).square().mean().sqrt().item()
        assert [found[name]["shared"]["rmse"], reverse[name]["shared"]["rmse"]] == pytest.approx([expected] * 2), name


def test_channels_that_cannot_be_paired_get_no_figures(tmp_path):
    before = torch.randn(96, 64)
    after = torch.cat([before[:30], torch.randn(30, 64)])
    found = tensors_of(diff_saved({"w": before}, {"w": after}, tmp_path))["w"]
    assert "shared" not in found
    assert "do not tell" in found["remark"]


def test_a_pruned_and_repaired_model_meets_its_own_channels(tmp_path):
    run("prune", SAMPLE, "-o", tmp_path / "narrow", "--method", "mlp", "--amount", 0.3)
    found = changed(diff(SAMPLE, tmp_path / "narrow"))
    assert len(found) == 12
    for name, tensor in found.items():
        assert tensor["shared"]["cosine"] > 0.8 if "down_proj" in name else tensor["shared"]["unequal"] == 0


def test_renumbered_layers_are_pointed_out(tmp_path):
    layers = [torch.randn(8, 8) for _ in range(3)]
    for name, kept in [("before.pt", layers), ("after.pt", layers[1:])]:
        torch.save({f"layers.{number}.weight": tensor for number, tensor in enumerate(kept)}, tmp_path / name)
    result = run("diff", tmp_path / "before.pt", tmp_path / "after.pt", status=3)
    assert "renumbered" in result.stdout + result.stderr
