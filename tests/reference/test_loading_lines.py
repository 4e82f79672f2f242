"""An export loads in the library that wrote its source, by the line that is printed."""

import diffusers
import peft
import pytest
import sentence_transformers
import timm
import torch
import transformers
from harness import SAMPLE, assert_same, edit_json, logits_of, report, run, total_of
from lora_harness import ATTENTION, saved_decoder, small_model, trained
from sentence_transformers.sentence_transformer import modules

pytestmark = pytest.mark.filterwarnings("ignore")
LIBRARIES = {module.__name__: module for module in (diffusers, peft, sentence_transformers, timm, transformers)}


def loaded(*command):
    """By the first line of the text that a person reads."""
    line = next(line for line in run(*command).stdout.splitlines() if line.startswith("Load "))
    return eval(line.removeprefix("Load").strip(), dict(LIBRARIES))


@pytest.fixture(scope="module")
def sentence_model(tmp_path_factory):
    place = tmp_path_factory.mktemp("sentences")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SAMPLE)
    tokenizer.pad_token = tokenizer.eos_token
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(place / "bert")
    tokenizer.save_pretrained(place / "bert")
    stages = [modules.Transformer(str(place / "bert")), modules.Pooling(64), modules.Dense(64, 32), modules.Normalize()]
    model = sentence_transformers.SentenceTransformer(modules=stages, device="cpu")
    model.save(str(place / "in"), create_model_card=False)
    return model, place / "in"


@pytest.mark.parametrize("kind", ["w8a16", "w4a16", "fp8", "nf4", "int8"])
def test_sentence_transformers(kind, sentence_model, tmp_path):
    model, source = sentence_model
    found = loaded("quantize", source, "-o", tmp_path / "out", "--type", kind)
    texts = ["The ferry leaves at seven.", "An island"]
    torch.testing.assert_close(found.encode(texts), model.encode(texts), atol=0.02, rtol=0)


@pytest.mark.parametrize("safe", [True, False])
def test_the_stages_of_sentence_transformers_are_counted_and_edited(safe, sentence_model, tmp_path):
    model = sentence_model[0]
    model.save(str(tmp_path / "in"), create_model_card=False, safe_serialization=safe)
    assert report("inspect", tmp_path / "in")["parameters"]["total"] == total_of(model)
    options = ["-o", tmp_path / "out", "--method", "l1", "--amount", "0.5", "--only", "2_Dense.linear.weight"]
    assert "Not copied" not in run("prune", tmp_path / "in", *options).stderr
    found = sentence_transformers.SentenceTransformer(str(tmp_path / "out"), device="cpu")
    assert (found[2].linear.weight == 0).float().mean() == 0.5
    assert_same(found[0].state_dict(), model[0].state_dict())


def test_sentence_transformers_takes_one_packed_type(sentence_model, tmp_path):
    options = ["-o", tmp_path / "out", "--type", "w8a16", "--tensor-type", "*.intermediate.*=w4a16"]
    assert "give all layers w8a16" in run("quantize", sentence_model[1], *options, status=1).stderr


@pytest.mark.parametrize("shard", [1, 5000])
def test_diffusers(shard, tmp_path):
    blocks = {"down_block_types": ["AttnDownBlock2D"], "up_block_types": ["AttnUpBlock2D"], "block_out_channels": [64]}
    model = diffusers.UNet2DModel(sample_size=8, layers_per_block=1, **blocks)
    model.save_pretrained(tmp_path / "in")
    model.save_pretrained(tmp_path / "out", max_shard_size="1MB")
    found = loaded("convert", tmp_path / "in", "-o", tmp_path / "out", "--dtype", "f16", "--shard-mb", shard, "--force")
    assert_same(found.float().state_dict(), model.half().float().state_dict())
    assert "f16 or bf16" in run("quantize", tmp_path / "in", "-o", tmp_path / "nf4", "--type", "nf4", status=1).stderr


def test_timm(tmp_path):
    settings = {"img_size": 32, "embed_dim": 128, "depth": 2, "num_heads": 4, "num_classes": 10}
    model = timm.create_model("vit_tiny_patch16_224", **settings)
    timm.models.save_for_hf(model, tmp_path / "in", model_args=settings, safe_serialization=True)
    found = loaded("convert", tmp_path / "in", "-o", tmp_path / "out", "--shard-mb", 1)
    assert_same(found.state_dict(), model.state_dict())
    assert "timm" in run("quantize", tmp_path / "in", "-o", tmp_path / "nf4", "--type", "nf4", status=1).stderr
    assert not (tmp_path / "nf4").exists()


@pytest.mark.parametrize("task", [None, "CAUSAL_LM"])
def test_peft(task, tmp_path):
    model = trained(saved_decoder(tmp_path), tmp_path, task_type=task, **ATTENTION).eval()
    assert_same(logits_of(loaded("convert", tmp_path / "adapter", "-o", tmp_path / "out")), logits_of(model))


@pytest.mark.parametrize(
    ("task", "kind"), [("SEQ_CLS", "ForSequenceClassification"), ("TOKEN_CLS", "ForTokenClassification")]
)
def test_a_merged_classifier(task, kind, tmp_path):
    saved_decoder(tmp_path)
    base = getattr(transformers, f"AutoModel{kind}").from_pretrained(tmp_path / "base", num_labels=5)
    expected = trained(base, tmp_path, task_type=task, **ATTENTION).merge_and_unload().eval()
    found = loaded("convert", tmp_path / "base", "--merge", tmp_path / "adapter", "-o", tmp_path / "out")
    torch.testing.assert_close(logits_of(found), logits_of(expected))


def test_a_class_with_an_underscore(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.Ernie4_5Model(transformers.Ernie4_5Config(vocab_size=50, num_key_value_heads=2, **sizes))
    model.save_pretrained(tmp_path / "in")
    found = loaded("convert", tmp_path / "in", "-o", tmp_path / "out")
    assert_same(found.state_dict(), model.state_dict())
    edit_json(tmp_path / "in/config.json", architectures=["Ernie4_5_VLMoeForConditionalGeneration"])
    assert ".Ernie4_5_VLMoeFor" in report("convert", tmp_path / "in", "-o", tmp_path / "a")["load"]["transformers"]


def test_a_model_with_its_own_code(tmp_path):
    small_model("bert", transformers.AutoModel).save_pretrained(tmp_path / "in")
    edit_json(tmp_path / "in/config.json", architectures=["MyEncoder"])
    assert report("convert", tmp_path / "in", "-o", tmp_path / "unknown")["load"] == {}
    (tmp_path / "in/mine.py").write_text("from transformers import BertModel\nclass MyEncoder(BertModel): pass\n")
    edit_json(tmp_path / "in/config.json", auto_map={"AutoModel": "mine.MyEncoder"})
    assert type(loaded("convert", tmp_path / "in", "-o", tmp_path / "out")).__name__ == "MyEncoder"


@pytest.mark.parametrize(
    "command",
    [
        "prune --method l1 --keep-masks -o out",
        "convert --drop *.layers.0.mlp.* -o out",
        "convert --rename model.norm=model.last -o out",
        "convert --set-config num_hidden_layers=9 -o out",
        "pad --dim 0 --multiple 100 --only *.up_proj -o out",
    ],
)
def test_no_line_where_none_gives_the_edited_model(command, tmp_path):
    assert "Load " not in run(*command.split(), SAMPLE, cwd=tmp_path).stdout


def test_edits_that_the_config_follows_keep_the_line(tmp_path):
    options = ["--drop-layers", "0", "--set-config", "use_cache=false", "--drop-optimizer"]
    assert not loaded("convert", SAMPLE, "-o", tmp_path / "out", *options).config.use_cache


def test_vllm_is_named_only_where_it_loads(tmp_path):
    assert "vLLM" in report("quantize", SAMPLE, "-o", tmp_path / "a", "--type", "fp8")["load"]
    mixed = report("quantize", SAMPLE, "-o", tmp_path / "b", "--type", "fp8", "--only", "*.q_proj")
    assert (
        list(mixed["load"]) == list(report("convert", tmp_path / "b", "-o", tmp_path / "c")["load"]) == ["transformers"]
    )


def test_a_source_that_lacks_tensors_gets_no_line(tmp_path):
    run("convert", SAMPLE, "-o", tmp_path / "in", "--drop", "model.norm.weight")
    assert not report("convert", tmp_path / "in", "-o", tmp_path / "out")["load"]
    assert "model.norm.weight" in run("convert", tmp_path / "in", "-o", tmp_path / "again").stderr
