"""`eval --table` and `eval --images`, judged by transformers, sentence-transformers, timm and torchvision."""

import csv
import io
import json
import struct
import zlib

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from encoder_harness import NAMES, photograph, randomized, save_picture_model, save_text_model
from harness import SAMPLE, apply, edit_json, edit_safetensors, needs_engine, report, run, save_recipe
from PIL import Image
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer
from transformers import AutoModel, AutoModelForSequenceClassification
from transformers.image_utils import load_image

pytestmark = needs_engine

TEXTS = ["The night is dark", 'a "cold", bright sea; the skys', "sea\nsky", "dark " * 40 + "sea", "a [PAD] café"]
LABELS = [0, 1, 2, 1, 0]
PRUNING = {"step": "prune", "method": "l1", "fraction": 0.4}
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def logits_of_texts(model, tokenizer, **options):
    with torch.no_grad():
        return model(**tokenizer(TEXTS, padding=True, truncation=True, return_tensors="pt", **options)).logits


def csv_text(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.csv").write_text(csv_text([("text", "label"), *zip(TEXTS, LABELS, strict=True)]))
    return tmp_path / "table.csv"


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    save_text_model(folder)
    return folder


def evaluated(path, data, *options):
    return report("eval", path, "--images" if data.is_dir() else "--table", data, "--per-example", *options)


def refusal(path, data, *options):
    return run("eval", path, "--images" if data.is_dir() else "--table", data, *options, status=1).stderr


def assert_outputs(result, expected, tolerance=1e-4, key="output"):
    ours = torch.tensor([example[key] for example in result["per_example"]])
    torch.testing.assert_close(ours, expected, rtol=0, atol=tolerance * expected.abs().max().item())


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bert", {"layer_norm_eps": 0.01}),
        ("roberta", {"hidden_act": "gelu_new"}),
        ("xlm-roberta", {}),
        ("distilbert", {}),
    ],
)
def test_text_classifiers(family, settings, table, tmp_path):
    model, tokenizer = save_text_model(tmp_path / "a", family, **settings)
    before = logits_of_texts(model, tokenizer)
    apply(tmp_path / "a", tmp_path / "b", [PRUNING])
    after = logits_of_texts(AutoModelForSequenceClassification.from_pretrained(tmp_path / "b"), tokenizer)
    divergence = (before.softmax(1) * (before.log_softmax(1) - after.log_softmax(1))).sum(1).mean().item()
    agreement, first, second = (
        np.mean(one.argmax(1).numpy() == np.array(other))
        for one, other in [(before, after.argmax(1).tolist()), (before, LABELS), (after, LABELS)]
    )
    for other in (["--recipe", tmp_path / "recipe.json"], ["--against", tmp_path / "b"]):
        result = evaluated(tmp_path / "a", table, *other)
        assert_outputs(result, before)
        assert_outputs(result, after, key="edited_output")
        assert [result[key] for key in ("task", "examples", "truncated", "accuracy")] == ["classification", 5, 1, first]
        assert result["edited"] == pytest.approx(
            {"accuracy": second, "kl": divergence, "top1_agreement": agreement}, 1e-3
        )


def test_where_texts_are_cut(table, tmp_path):
    model, tokenizer = save_text_model(tmp_path)
    assert_outputs(evaluated(tmp_path, table, "--context", 5), logits_of_texts(model, tokenizer, max_length=5))
    tokenizer.truncation_side = "left"
    edit_json(tmp_path / "tokenizer_config.json", truncation_side="left", model_max_length=int(1e30))
    assert_outputs(evaluated(tmp_path, table), logits_of_texts(model, tokenizer))
    assert "at most 24 tokens" in refusal(tmp_path, table, "--context", 25)
    assert "no room" in refusal(tmp_path, table, "--context", 2)


def test_a_bare_encoder_with_old_names_embeds(table, tmp_path):
    def rename(tensors):
        for name in [name for name in tensors if "LayerNorm" in name]:
            tensors[name.replace("weight", "gamma").replace("bias", "beta")] = tensors.pop(name)
        tensors["bert.embeddings.position_ids"] = torch.arange(24)[None]

    save_text_model(tmp_path, model_class=transformers.AutoModelForPreTraining)
    expected = SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS, convert_to_tensor=True)
    edit_safetensors(tmp_path / "model.safetensors", rename)
    result = evaluated(tmp_path, table)
    assert_outputs(result, expected)
    assert (result["task"], "accuracy" in result) == ("embedding", False)


@pytest.mark.parametrize("includes_prompt", [True, False])
def test_sentence_transformers(includes_prompt, table, tmp_path):
    save_text_model(tmp_path / "base", model_class=AutoModel)
    modules = [
        Transformer(str(tmp_path / "base"), max_seq_length=12),
        Pooling(32, Pooling.POOLING_MODES[::-1], include_prompt=includes_prompt),
        Dense(6 * 32, 16, use_residual=True),
        Dense(16, 8, bias=False, activation_function=torch.nn.Identity()),
        Normalize(),
    ]
    model = SentenceTransformer(
        modules=modules, prompts={"query": "query: "}, default_prompt_name="query", device="cpu"
    )
    model.save(str(tmp_path / "a"), create_model_card=False)
    apply(tmp_path / "a", tmp_path / "b", [PRUNING])
    before, after = (
        SentenceTransformer(str(tmp_path / name), device="cpu").encode(TEXTS, convert_to_tensor=True) for name in "ab"
    )
    result = evaluated(tmp_path / "a", table, "--recipe", tmp_path / "recipe.json")
    assert_outputs(result, before)
    assert result["edited"] == pytest.approx({"cosine": torch.cosine_similarity(before, after).mean().item()}, 1e-4)


def test_older_sentence_transformers(table, tmp_path):
    save_text_model(tmp_path, "roberta", AutoModel)
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (path, kind) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
    ]
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 9, "do_lower_case": true}')
    assert "1_Pooling/config.json" in refusal(tmp_path, table)
    (tmp_path / "1_Pooling").mkdir()
    pooling = {"word_embedding_dimension": 32, "pooling_mode_max_tokens": True, "pooling_mode_cls_token": True}
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps(pooling))
    expected = SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS, convert_to_tensor=True)
    assert_outputs(evaluated(tmp_path, table), expected)
    (tmp_path / "modules.json").write_text(json.dumps([*modules, {"type": "sentence_transformers.models.LSTM"}]))
    assert "LSTM" in refusal(tmp_path, table)


def test_what_is_not_implemented_is_refused_by_name(table, tmp_path):
    save_text_model(tmp_path)
    config = (tmp_path / "config.json").read_text()
    for name, changes in [
        ("relative_key", {"position_embedding_type": "relative_key"}),
        ("is_decoder", {"is_decoder": True}),
        ("multi_label", {"problem_type": "multi_label_classification"}),
        ("BertForTokenClassification", {"architectures": ["BertForTokenClassification"]}),
        ("names 2 classes", {"id2label": {0: "a", 1: "b"}}),
        ("'electra'", {"model_type": "electra"}),
    ]:
        (tmp_path / "config.json").write_text(json.dumps(json.loads(config) | changes))
        assert name in refusal(tmp_path, table)
    save_text_model(tmp_path, id2label={0: "score"})
    assert "one score" in refusal(tmp_path, table)


def test_each_model_names_the_data_that_it_takes(classifier, table, tmp_path):
    assert "--table FILE" in run("eval", classifier, status=1).stderr
    assert "--table FILE" in refusal(classifier, tmp_path)
    assert "--text FILE" in refusal(SAMPLE, table)
    assert "predicts no text" in run("generate", classifier, "--prompt", "a", status=1).stderr
    run("eval", classifier, "--table", table, "--text", table, status=2)
    save_text_model(tmp_path / "reordered", id2label=dict(enumerate(reversed(NAMES.values()))))
    assert "another order" in refusal(classifier, table, "--against", tmp_path / "reordered")


def test_sweeps_and_sensitivity(classifier, table, tmp_path):
    def damage(step):
        return evaluated(classifier, table, "--recipe", save_recipe(tmp_path, step))["edited"]

    options = ["--recipe", save_recipe(tmp_path, PRUNING), "--sensitivity", "--sweep", "sparsity"]
    result = evaluated(classifier, table, *options)
    point = next(point for point in result["sweep"] if point["label"] == "40%")
    assert {key: point[key] for key in result["edited"]} == result["edited"]
    layer = next(part for part in result["sensitivity"] if part["layer"] == 1)
    assert layer["kl"] == pytest.approx(damage(PRUNING | {"only": ["*layer.1.*"]})["kl"], 1e-4)


def test_tables_as_people_save_them(classifier, tmp_path):
    rows = list(zip(TEXTS, LABELS, strict=True))
    named = [(number, NAMES[label].upper(), text) for number, (text, label) in enumerate(rows)]
    stray = [('"the sea', 0), ('dark"', 1), ("sky ", 2)]
    for content, expected in [
        (csv_text([("Text", " Label "), *rows], delimiter=";").encode("utf-8-sig"), rows),
        (csv_text([("sentence", "label"), *rows], delimiter="\t").encode("utf-16"), rows),
        (csv_text([("My table", "", ""), (), ("", "label", "text"), *named, ("", "", "")]).encode(), rows),
        (
            csv_text([("text", "label"), ("a", "2.0e+00"), ("a", "middling")], quoting=csv.QUOTE_ALL).encode(),
            [("a", 2), ("a", 1)],
        ),
        ("\n".join(json.dumps({"label": label, "text": text}) for text, label in rows).encode(), rows),
        ("".join(f"{text}\t{label}\n" for text, label in [("sentence", "label"), *stray]).encode(), stray),
        (b'text,label\na 5" sky,1', [('a 5" sky', 1)]),
        (b"text\nsea\n\nsky\n", [("sea", None), ("sky", None)]),
        (b"text,label\nsea,-1\n", [("sea", None)]),
    ]:
        (tmp_path / "table").write_bytes(content)
        result = evaluated(classifier, tmp_path / "table")
        assert [(example["input"], example["label"]) for example in result["per_example"]] == expected


def test_bad_tables(classifier, tmp_path):
    for content, cause in [
        ('text,label\n"a\nb",1\nsea,3\n', "in line 4, the label '3' is none"),
        ("text,label\nsea,great\n", "bad, fair, middling"),
        ("text,label\nsea,1\nsky,\n", "line 3 has no label"),
        ("text,label\n,1\n", "line 2 has no text"),
        ("text,label\nsea, sky,1\n", "line 2 has 3 cells"),
        ('text,label\nsea,1\n"sky,1\n', "line 3 has a quotation mark"),
        ("review;stars\nsea;1\n", "but review, stars"),
        ("question\tsentence\na\tb\n", "pairs"),
        ("text,sentence\na,b\n", "two columns"),
        ("text,label\n", "no rows"),
        ('{"text": "a"}\n{"text": \n', "line 2 is not valid JSON"),
        ('[{"text": "a"}]', "JSON lines"),
    ]:
        (tmp_path / "table").write_text(content)
        assert cause in refusal(classifier, tmp_path / "table"), content


def test_classes_that_are_named_by_numbers(tmp_path):
    save_text_model(tmp_path, id2label={0: "1", 1: "2", 2: "3"})
    for labels, expected in [(["1", "3.0"], [0, 2]), (["1", "2"], [0, 1]), (["1", "0"], [1, 0])]:
        (tmp_path / "table").write_text(csv_text([("text", "label"), *(("a", label) for label in labels)]))
        assert [example["label"] for example in evaluated(tmp_path, tmp_path / "table")["per_example"]] == expected


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for seed, (name, size) in enumerate([("0/a.jpg", (61, 90)), ("0/b.png", (103, 47)), ("2/a.JPEG", (20, 27))]):
        (folder / name).parent.mkdir(exist_ok=True)
        photograph(*size, seed).save(folder / name)
    (folder / "notes.txt").write_text("not a picture")
    return folder


def assert_sees(path, folder, judge, tolerance=1e-4):
    result = evaluated(path, folder)
    with torch.no_grad():
        expected = torch.cat([judge(load_image(str(folder / one["input"]))) for one in result["per_example"]])
    assert_outputs(result, expected, tolerance)
    return result


CROPPING = {
    "size": {"shortest_edge": 37},
    "do_center_crop": True,
    "crop_size": 32,
    "image_mean": MEAN,
    "image_std": STD,
}


@pytest.mark.parametrize(
    ("family", "processor", "options", "settings"),
    [
        ("vit", "ViT", {"size": 32}, {}),
        ("vit", "ViT", CROPPING | {"resample": 1}, {"qkv_bias": False, "model_class": AutoModel}),
        ("resnet", "ConvNext", {"size": 40}, {}),
        ("resnet", "ConvNext", {"size": 384}, {"downsample_in_bottleneck": True, "model_class": AutoModel}),
        ("resnet", "ViT", CROPPING | {"crop_size": 44}, {"layer_type": "basic", "downsample_in_first_stage": True}),
    ],
)
def test_pictures_in_transformers(family, processor, options, settings, pictures, tmp_path):
    own = getattr(transformers, f"{processor}ImageProcessor")(**options)
    result = assert_sees(tmp_path, pictures, save_picture_model(tmp_path, family, own, **settings))
    labels = [example.get("label") for example in result["per_example"]]
    assert labels == ([None] * 3 if "model_class" in settings else [0, 0, 2])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("resnet18", {"channels": [8, 8, 16, 16]}),
        ("resnext50d_32x4d", {"channels": [16, 16, 32, 32], "layers": [1, 2, 1, 1], "cardinality": 4}),
        ("vit_tiny_patch16_224", {"embed_dim": 24, "depth": 2, "img_size": 48}),
    ],
)
def test_timm(name, arguments, pictures, tmp_path):
    side = arguments.get("img_size", 50)
    settings = {"input_size": (3, side, side), "crop_pct": 0.9}
    model = randomized(timm.create_model(name, num_classes=3, pretrained_cfg_overlay=settings, **arguments))
    timm.models._hub.save_for_hf(model, tmp_path, model_args=arguments, safe_serialization=True)
    prepare = timm.data.create_transform(**timm.data.resolve_data_config(model.pretrained_cfg))
    # These libraries resize with Pillow, which rounds a few pixels the other way.
    assert_sees(tmp_path, pictures, lambda picture: model(prepare(picture)[None]), 2e-3)
    edit_json(tmp_path / "config.json", model_args=arguments | {"act_layer": "silu"})
    assert "act_layer" in refusal(tmp_path, pictures)
    edit_json(tmp_path / "config.json", architecture="resnetblur18")
    assert "'resnetblur18'" in refusal(tmp_path, pictures)


def test_a_lone_state_dict_of_torchvision(pictures, tmp_path):
    resnet = torchvision.models.resnet
    model = randomized(resnet.ResNet(resnet.Bottleneck, [1, 1, 1, 1], num_classes=3, groups=2, width_per_group=4))
    torch.save({"state_dict": torch.nn.DataParallel(model).state_dict(), "epoch": 3}, tmp_path / "a.pth")
    prepare = resnet.ResNet50_Weights.IMAGENET1K_V1.transforms()
    assert_sees(tmp_path / "a.pth", pictures, lambda picture: model(prepare(picture)[None]), 2e-3)


def test_pictures_as_people_save_them(tmp_path):
    judge = save_picture_model(tmp_path / "model", "vit", transformers.ViTImageProcessor(size=32))
    folder = tmp_path / "pictures"
    folder.mkdir()
    picture = photograph(40, 56)
    clear = picture.copy()
    clear.putalpha(photograph(40, 56, 1).convert("L"))
    picture.convert("P").save(folder / "P.png", transparency=0)
    for mode in ("L", "LA", "1", "RGBA"):
        clear.convert(mode).save(folder / f"{mode}.png")
    for mode in ("L", "CMYK", "RGB"):
        picture.convert(mode).save(folder / f"{mode}.jpg", progressive=True)
    picture.save(folder / "misnamed.jpg", "PNG")
    for orientation, suffix in [*((number, "jpg") for number in range(1, 9)), (6, "png"), (8, "webp")]:
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture.save(folder / f"{orientation}.{suffix}", exif=exif)
    assert assert_sees(tmp_path / "model", folder, judge)["examples"] == 19


def test_bad_pictures(tmp_path):
    model, folder = tmp_path / "model", tmp_path / "pictures"
    save_picture_model(model, "resnet", transformers.ConvNextImageProcessor(size=300))
    folder.mkdir()
    assert "no pictures" in refusal(model, folder)

    def saved(kind, picture=None):
        (picture or photograph(64, 64)).save(file := io.BytesIO(), kind)
        return file.getvalue()

    header = b"IHDR" + struct.pack(">II", 90_000, 90_000) + saved("PNG")[24:29]
    huge = saved("PNG")[:12] + header + struct.pack(">I", zlib.crc32(header)) + saved("PNG")[33:]
    for content, cause in [
        (saved("JPEG")[:-300], "Premature end"),
        (saved("PNG")[:-300], "ends early"),
        (saved("WEBP")[:-300], "damaged"),
        (saved("GIF"), "not a JPEG"),
        (b"", "not a JPEG"),
        (huge, "90000 by 90000"),
        (saved("PNG", Image.new("L", (9000, 1))), "would be resized"),
    ]:
        (folder / "a.png").write_bytes(content)
        assert all(word in refusal(model, folder) for word in ("a.png", cause)), cause
    (folder / "cats").mkdir()
    (folder / "cats/b.png").write_bytes(saved("PNG"))
    assert "'a.png' has no label" in refusal(model, folder)
    (folder / "a.png").unlink()
    assert "the subfolder 'cats' is none" in refusal(model, folder)
    edit_json(model / "preprocessor_config.json", image_processor_type="BlipImageProcessor")
    assert "BlipImageProcessor" in refusal(model, folder)
    (model / "preprocessor_config.json").unlink()
    assert "no preprocessor_config.json" in refusal(model, folder)
