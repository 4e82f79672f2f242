"""The `structure` command, against the order in which the real modules run and the operations that PyTorch counts."""

import itertools
import re
from xml.etree import ElementTree

import diffusers
import pytest
import timm
import torch
from families import FAMILIES, load_exactly, outputs, tiny_model
from harness import SAMPLE, needs_engine, report, run, save_recipe, small_decoder, total_of
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModelForCausalLM, AutoTokenizer, CLIPTextConfig, CLIPTextModel

SVG = "{http://www.w3.org/2000/svg}"
MIXTURE = {"num_local_experts": 6, "num_experts_per_tok": 2}


def blocks_in(block):
    yield block
    for child in block.get("blocks", []):
        yield from blocks_in(child)


def labels_in(block):
    return [child["label"] for child in block["blocks"]]


def named(structure, label):
    return next(block for block in blocks_in(structure) if block["label"] == label)


def saved(tensors, path):
    save_file({name: tensor.clone().contiguous() for name, tensor in tensors.items()}, path)
    return path


def assert_in_running_order(structure, model, forward):
    """Wherever an arrow joins two blocks, the first has run before the second."""
    calls = {}

    def note(name):
        calls.setdefault(name, len(calls))

    for name, module in model.named_modules():
        module.register_forward_pre_hook(lambda *_, name=name: note(name))
    with torch.no_grad():
        forward()

    def first_call(block):
        names = [each["tensor"] for each in blocks_in(block) if "tensor" in each and not each["tied"]]
        modules = [name.removesuffix(".weight") for name in names]
        return min((calls[name] for name in modules if name in calls), default=None)

    compared = 0
    for group in blocks_in(structure):
        # Within these, transformers interleaves steps that do not depend on each other.
        if group["label"] in ("Attention", "Recurrent"):
            continue
        for before, after in itertools.pairwise(group.get("blocks", [])):
            if not after["beside"] and None not in (first_call(before), first_call(after)):
                assert first_call(before) < first_call(after), (before["label"], after["label"])
                compared += 1
    assert compared >= 2


@pytest.mark.parametrize("name", sorted(FAMILIES))
def test_every_parameter_of_a_family_is_in_one_block_and_described_blocks_run_in_order(name, tmp_path):
    tiny_model(name).save_pretrained(tmp_path)
    structure = report("structure", tmp_path)
    assert structure["parameters"] == report("inspect", tmp_path)["parameters"]["total"]
    assert (
        sum(block["parameters"] for block in blocks_in(structure) if "blocks" not in block) == structure["parameters"]
    )
    if not structure["order_inferred"]:
        model = load_exactly(name, tmp_path)
        model.save_pretrained(tmp_path / "as in memory", save_original_format=False)
        if not any(block.get("tensor", "") in model.state_dict() for block in blocks_in(structure["blocks"][1])):
            structure = report("structure", tmp_path / "as in memory")
        assert_in_running_order(structure, model, lambda: outputs(model))


@pytest.mark.parametrize("name", ["resnet18", "convnext_atto", "vit_tiny_patch16_224"])
def test_names_alone_give_the_order(name, tmp_path):
    model = timm.create_model(name).eval()
    structure = report("structure", saved(model.state_dict(), tmp_path / "m.safetensors"))
    assert structure["order_inferred"]
    assert structure["parameters"] == total_of(model)
    assert max(block["repeats"] for block in blocks_in(structure)) > 1
    assert_in_running_order(structure, model, lambda: model(torch.zeros(1, 3, 224, 224)))


def counted_operations(forward):
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        forward()
    counts = counter.get_flop_counts()["Global"]
    return sum(counts.get(kind, 0) for kind in (torch.ops.aten.mm, torch.ops.aten.addmm, torch.ops.aten.convolution))


@pytest.mark.parametrize(
    ("kind", "settings"), [("llama", {"tie_word_embeddings": True}), ("mixtral", MIXTURE), ("granitemoe", MIXTURE)]
)
def test_operations_a_token_are_those_that_pytorch_counts(kind, settings, tmp_path):
    small_decoder(kind, **settings).save_pretrained(tmp_path)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, experts_implementation="eager")
    structure = report("structure", tmp_path)
    assert 10 * structure["operations"] == counted_operations(lambda: model(torch.arange(10)[None]))
    assert sum(block["operations"] for block in structure["blocks"]) == structure["operations"]
    if kind != "llama":
        assert named(structure, "Experts")["experts"] == 6


def test_operations_a_picture_are_those_that_pytorch_counts(tmp_path):
    model = timm.create_model("resnet18").eval()
    structure = report("structure", saved(model.state_dict(), tmp_path / "m.safetensors"))
    assert structure["operations_per"] == "picture"
    assert structure["operations"] == counted_operations(lambda: model(torch.zeros(1, 3, 224, 224)))


def test_a_pattern_of_layers_folds_and_unfolds(tmp_path):
    kinds = 2 * (3 * ["linear_attention"] + ["full_attention"])
    small_decoder("qwen3_5_text", num_hidden_layers=8, layer_types=kinds).save_pretrained(tmp_path)
    pattern = named(report("structure", tmp_path), "layers.0–7")  # noqa: RUF001
    assert [pattern["repeats"], *(block["repeats"] for block in pattern["blocks"])] == [2, 3, 1]
    assert ["Recurrent" in labels_in(block) for block in pattern["blocks"]] == [True, False]
    assert labels_in(report("structure", tmp_path, "--every-layer"))[1:9] == [f"layers.{n}" for n in range(8)]


def test_a_gguf_has_the_blocks_of_its_source(tmp_path):
    run("quantize", SAMPLE, "-o", tmp_path / "m.gguf", "--type", "q8_0")

    def outline(path):
        return [
            (block["parameters"], block["operations"], block["repeats"])
            for block in blocks_in(report("structure", path))
        ]

    assert outline(tmp_path / "m.gguf") == outline(SAMPLE)


def test_the_components_of_a_pipeline_stay_apart(tmp_path):
    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(8, 16),
        norm_num_groups=4,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=8,
        attention_head_dim=2,
    )
    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    components = torch.nn.ModuleDict({"unet": unet, "text_encoder": CLIPTextModel(CLIPTextConfig(**sizes))})
    structure = report("structure", saved(components.state_dict(), tmp_path / "m.safetensors"))
    assert labels_in(structure) == ["text_encoder", "unet"]
    assert named(structure, "unet")["parameters"] == total_of(unet)
    # The sizes of its pictures are not known.
    assert structure["operations"] is None
    inputs = (torch.zeros(1, 4, 8, 8), 1, torch.zeros(1, 3, 8))
    # A residual block takes the time step's projection from the side.
    for block in blocks_in(structure):
        block["blocks"] = [child for child in block.get("blocks", []) if child["label"] != "time_emb_proj"]
    assert_in_running_order(structure, components, lambda: unet(*inputs))


def drawing(model, tmp_path, *options):
    run("structure", model, "-o", tmp_path / "s.svg", "--force", *options)
    return ElementTree.parse(tmp_path / "s.svg").getroot()


def tooltip_of(root, start):
    return next(title.text for title in root.iter(SVG + "title") if title.text.startswith(start))


def test_each_colouring_gives_its_figure(tmp_path):
    recipe = save_recipe(tmp_path, {"step": "prune", "fraction": 0.5, "only": ["*.up_proj"]})
    up, down = (f"model.layers.*.mlp.{name}_proj.weight" for name in ("up", "down"))
    assert tooltip_of(drawing(SAMPLE, tmp_path, "--colour", "type"), up).endswith("Type: bfloat16")
    sparsity = drawing(SAMPLE, tmp_path, "--colour", "sparsity", "--recipe", recipe)
    assert re.search(r"Zeros: 50(\.0+)?%$", tooltip_of(sparsity, up))
    damage = drawing(SAMPLE, tmp_path, "--colour", "damage", "--recipe", recipe)
    assert "Relative error" in tooltip_of(damage, up)
    assert "Relative error" not in tooltip_of(damage, down)
    broken = saved(
        {"a.weight": torch.full((4, 4), torch.nan), "b.weight": torch.randn(4, 4)}, tmp_path / "m.safetensors"
    )
    health = drawing(broken, tmp_path, "--colour", "health")
    assert [tooltip_of(health, name).rpartition(" ")[2] for name in "ab"] == ["Error", "Sound"]


@needs_engine
@pytest.mark.parametrize("kind", ["mixtral", "granitemoe"])
def test_the_use_of_each_expert_is_what_the_routers_choose(kind, tmp_path):
    model, tokenizer = small_decoder(kind, vocab_size=500, **MIXTURE), AutoTokenizer.from_pretrained(SAMPLE)
    model.save_pretrained(tmp_path / "m")
    tokenizer.save_pretrained(tmp_path / "m")
    text = "The ferry leaves the island at seven and comes back at five. It carries letters, apples and a goat."
    (tmp_path / "text.txt").write_text(text)
    chosen = []
    for name, module in model.named_modules():
        if name.endswith(".experts"):
            module.register_forward_pre_hook(lambda _, inputs: chosen.append(inputs[1].flatten().bincount(minlength=6)))
    ids = tokenizer(text, return_tensors="pt").input_ids
    model(ids)
    shares = torch.cat(chosen) / ids.numel()

    root = drawing(tmp_path / "m", tmp_path, "--colour", "use", "--text", tmp_path / "text.txt")
    percents = [float(each.text[:-1]) for each in root.iter(SVG + "text") if re.fullmatch(r"[\d.]+%", each.text or "")]
    assert percents[1] == pytest.approx(100 * shares.max().item(), abs=0.06)
    # The grid of experts has the only square cells. They go from white to orange, and so lose their blue.
    cells = sorted(
        (float(y), float(x), int(path.get("fill")[-2:], 16))
        for path in root.iter(SVG + "path")
        for x, y in re.findall(r"M([\d.]+) ([\d.]+)h11v11", path.get("d"))
    )
    strengths = ((255 - torch.tensor([blue for *_, blue in cells])) / (255 - 0x2A) - 0.14) / 0.86
    torch.testing.assert_close(strengths, shares / shares.max(), atol=0.025, rtol=0)


def test_odd_names_and_many_tensors_give_a_valid_file(tmp_path):
    names = ["", ".", "..weight", "0", "0.0", "1.weight", "a." * 5000, "\uffff\x1b]]>", "experts.3", "9" * 30 + ".bias"]
    names += [f"t{number}" for number in range(1000)]
    path = saved({name: torch.ones(2, 3) for name in names}, tmp_path / "m.safetensors")
    assert report("structure", path)["parameters"] == report("inspect", path)["parameters"]["total"]
    assert any((each.text or "").endswith("more blocks") for each in drawing(path, tmp_path).iter(SVG + "text"))
    hollow = saved({"layers.0.experts.up_proj.weight": torch.ones(0, 3, 3)}, tmp_path / "hollow.safetensors")
    assert tooltip_of(drawing(hollow, tmp_path), "layers.0.experts")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("-o s.png", 2, "ends in .svg"),
        ("-o s.svg --colour damage", 2, "give --recipe"),
        ("-o s.svg --colour blue", 2, "one of part"),
        ("-o s.svg --colour use", 1, "no routed experts"),
        ("-o taken.svg", 1, "--force"),
    ],
)
def test_a_refusal_writes_nothing(words, status, cause, tmp_path):
    (tmp_path / "taken.svg").write_text("mine")
    assert cause in run("structure", SAMPLE, *words.split(), status=status, cwd=tmp_path).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"taken.svg": "mine"}
