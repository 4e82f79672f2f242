"""BERT embedding models as a GGUF with their pooling, and back."""

import json

import pytest
import torch
from encoder_harness import WORDS, save_text_model
from gguf_harness import rewrite
from harness import edit_json, edit_safetensors, needs_engine, report, run
from llama_harness import keys_of, stored, types_of
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer
from torch.nn.functional import cosine_similarity, normalize
from transformers import AutoModel, AutoModelForMaskedLM, AutoModelForPreTraining

TEXTS = ["The night sky is dark.", "a cold, bright sea", "SEAS; skys: an unknown word", "a"]


def save_embedder(folder, pooling="mean", *more, **settings):
    save_text_model(folder.with_name("base"), model_class=AutoModel, **settings)
    modules = [Transformer(str(folder.with_name("base"))), Pooling(32, pooling), *more]
    model = SentenceTransformer(modules=modules, device="cpu")
    model.save(str(folder), create_model_card=False)
    return model


def converted(source, output, *options):
    run("convert", source, "-o", output, "--threads", 1, *options)
    return output


def embeddings_of(model, texts=TEXTS):
    return model.encode(texts, convert_to_tensor=True)


def loaded(folder):
    return SentenceTransformer(str(folder), device="cpu")


def embeddings_by_llama(llama, path):
    """Pooled as the file says, and not normalized."""
    options = ["--embd-normalize", -1, "--embd-output-format", "array", "-t", 1, "-fa", "off", "--no-warmup"]
    return torch.tensor(json.loads(llama("embedding", "-m", path, "-p", "\n".join(TEXTS), *options).stdout))


def evaluate(path, scratch, *options, texts=TEXTS):
    table = scratch / "texts.jsonl"
    table.write_text("\n".join(json.dumps({"text": text}) for text in texts))
    return report("eval", path, "--table", table, "--per-example", "--threads", 1, *options)


def outputs_in(found, key="output"):
    return torch.tensor([example[key] for example in found["per_example"]])


def assert_near(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


def assert_refused(source, output, named):
    assert named in run("convert", source, "-o", output, status=1).stderr
    assert not output.exists()


@pytest.mark.parametrize("pooling", ["mean", "cls", "lasttoken"])
def test_llama_cpp_and_the_way_back_agree_with_sentence_transformers(pooling, llama, tmp_path):
    expected = embeddings_of(save_embedder(tmp_path / "model", pooling))
    path = converted(tmp_path / "model", tmp_path / "model.gguf")
    # llama.cpp looks up an approximation of GELU in 16 bits.
    assert_near(embeddings_by_llama(llama, path), expected, 5e-3)

    back = converted(path, tmp_path / "back")
    assert_near(embeddings_of(loaded(back)), normalize(expected))
    _, info = AutoModel.from_pretrained(back, add_pooling_layer=False, output_loading_info=True)
    assert not any(info[kind] for kind in ("missing_keys", "unexpected_keys", "mismatched_keys")), info
    again = converted(back, tmp_path / "again.gguf")
    assert stored(again) == stored(path)
    assert keys_of(again)["bert.pooling_type"] == keys_of(path)["bert.pooling_type"]


@pytest.mark.parametrize("model_class", [AutoModel, AutoModelForMaskedLM, AutoModelForPreTraining])
def test_a_folder_without_modules_takes_the_mean_and_loses_its_heads(model_class, llama, tmp_path):
    save_text_model(tmp_path / "model", model_class=model_class)
    path = converted(tmp_path / "model", tmp_path / "model.gguf")
    assert_near(embeddings_by_llama(llama, path), embeddings_of(loaded(tmp_path / "model")), 5e-3)


def test_older_files_mean_the_same(tmp_path):
    def age(tensors):
        for name in [name for name in tensors if "LayerNorm" in name]:
            tensors[name.replace("weight", "gamma").replace("bias", "beta")] = tensors.pop(name)
        tensors["embeddings.position_ids"] = torch.arange(24).unsqueeze(0)

    folder = tmp_path / "model"
    save_embedder(folder, "cls", Normalize())
    new = converted(folder, tmp_path / "new.gguf")
    edit_safetensors(folder / "model.safetensors", age)
    edit_json(folder / "1_Pooling/config.json", "pooling_mode", pooling_mode_cls_token=True)
    assert converted(folder, tmp_path / "old.gguf").read_bytes() == new.read_bytes()


@pytest.mark.parametrize(
    ("pooling", "has_dense", "settings", "named"),
    [
        ("mean", True, {}, "Dense"),
        ("max", False, {}, "pooling_mode is max"),
        (("cls", "mean"), False, {}, "cls with mean"),
        ("mean", False, {"is_decoder": True}, "is_decoder"),
        ("mean", False, {"hidden_act": "relu"}, "hidden_act"),
    ],
)
def test_what_llama_cpp_would_not_follow_is_refused_by_name(pooling, has_dense, settings, named, tmp_path):
    save_embedder(tmp_path / "model", pooling, *[Dense(32, 8)] * has_dense, **settings)
    assert_refused(tmp_path / "model", tmp_path / "out.gguf", named)


@pytest.mark.parametrize("settings", [{"default_prompt_name": "query"}, {"truncate_dim": 8}])
def test_a_default_prompt_and_a_cut_embedding_are_refused(settings, tmp_path):
    save_embedder(tmp_path / "model")
    edit_json(tmp_path / "model/config_sentence_transformers.json", prompts={"query": "query: "}, **settings)
    assert_refused(tmp_path / "model", tmp_path / "out.gguf", next(iter(settings)))


def test_a_classifier_and_a_reranker_are_refused(tmp_path):
    save_text_model(tmp_path / "classifier")
    assert_refused(tmp_path / "classifier", tmp_path / "out.gguf", "BertForSequenceClassification")
    save_embedder(tmp_path / "model")
    path = converted(tmp_path / "model", tmp_path / "model.gguf")
    reranker = rewrite(path, tmp_path / "reranker.gguf", lambda keys, tensors: keys.update(pooling_type=4))
    assert_refused(reranker, tmp_path / "back", "pooling_type")


@needs_engine
@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_eval_gives_a_gguf_the_tokens_of_its_source(pooling, tmp_path):
    model = save_embedder(tmp_path / "model", pooling, Normalize())
    edit_json(tmp_path / "model/sentence_bert_config.json", max_seq_length=12)
    model.max_seq_length = 12
    path = converted(tmp_path / "model", tmp_path / "model.gguf")
    texts = [*TEXTS, " ".join(WORDS * 3)]
    found = evaluate(tmp_path / "model", tmp_path, "--against", path, texts=texts)
    assert found["edited"]["cosine"] == pytest.approx(1, abs=1e-6)
    assert_near(normalize(outputs_in(found, "edited_output")), embeddings_of(model, texts))


@needs_engine
def test_eval_runs_a_gguf_alone(tmp_path):
    expected = embeddings_of(save_embedder(tmp_path / "model", "cls"))
    found = evaluate(converted(tmp_path / "model", tmp_path / "model.gguf"), tmp_path)
    assert_near(normalize(outputs_in(found)), normalize(expected))


@needs_engine
def test_a_quantized_gguf_runs_and_a_recipe_scores_as_its_export(llama, tmp_path):
    folder, path, recipe = tmp_path / "model", tmp_path / "model.gguf", tmp_path / "recipe.json"
    expected = embeddings_of(save_embedder(folder, "cls"))
    run("quantize", folder, "-o", path, "--type", "q4_0", "--save-recipe", recipe, "--threads", 1)
    types = types_of(path)
    assert [types[f"{name}.weight"] for name in ("blk.0.ffn_up", "position_embd", "token_types")] == [
        "q4_0",
        "f32",
        "f32",
    ]
    found = evaluate(folder, tmp_path, "--against", path)
    ours = outputs_in(found, "edited_output")
    assert cosine_similarity(ours, embeddings_by_llama(llama, path)).min() > 0.999
    assert found["edited"]["cosine"] == pytest.approx(cosine_similarity(ours, expected).mean().item(), abs=1e-5)
    assert 0.9 < found["edited"]["cosine"] < 0.9999
    assert_near(outputs_in(evaluate(folder, tmp_path, "--recipe", recipe), "edited_output"), ours)


def test_the_export_says_that_llama_cpp_does_not_cut_texts_as_the_source_does(tmp_path):
    save_embedder(tmp_path / "model")
    assert "max_seq_length" not in run("convert", tmp_path / "model", "-o", tmp_path / "whole.gguf").stderr
    edit_json(tmp_path / "model/sentence_bert_config.json", max_seq_length=12)
    assert "max_seq_length" in run("convert", tmp_path / "model", "-o", tmp_path / "cut.gguf").stderr


@needs_engine
@pytest.mark.parametrize(("label", "same"), [("1.0", "1"), ("1,0", "1"), ("2.0e+00", "2"), ("-1.0", "-1")])
def test_a_label_may_be_saved_as_a_float(label, same, tmp_path):
    def examples_with(cell):
        (tmp_path / "table.csv").write_text(f"text;label\nthe sea;{cell}\n")
        return report("eval", tmp_path / "model", "--table", tmp_path / "table.csv", "--per-example")["per_example"]

    save_text_model(tmp_path / "model")
    assert examples_with(label) == examples_with(same)
