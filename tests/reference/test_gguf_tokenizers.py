"""The tokenizers of GGUF exports, judged by llama-tokenize."""

import json

import gguf
import pytest
from harness import SAMPLE, edit_json, run, small_decoder
from llama_harness import (
    ODD_TEXT,
    STORY,
    ids_by_llama,
    keys_of,
)
from tokenizer_harness import SPLITTERS, WORDS, byte_level, split_by
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer
from transformers.utils import sentencepiece_model_pb2_new as sentencepiece


def export_with(tokenizer, folder, status=0, **config):
    small_decoder(vocab_size=1280, hidden_size=32, num_hidden_layers=1).save_pretrained(folder)
    if tokenizer:
        tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>"} | config))
    return run("convert", folder, "-o", folder / "out.gguf", "--force", status=status).stderr


def trained(splitter, alphabet=()):
    """Its merges cross every border between words, so that any other splitting gives other ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(vocab_size=900, initial_alphabet=list(alphabet), show_progress=False)
    tokenizer.train_from_iterator([ODD_TEXT.replace("🚀", "")] * 3 + [STORY], trainer)
    return tokenizer


def byte_level_tokenizer(splitter, ignores_merges=False, template="$A"):
    tokenizer = trained(byte_level(), pre_tokenizers.ByteLevel.alphabet())
    tokenizer.pre_tokenizer = splitter
    tokenizer.model.ignore_merges = ignores_merges
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.add_tokens([AddedToken("<my é>", normalized=False)])
    special = [(name, tokenizer.token_to_id(name)) for name in ("<s>", "</s>")]
    template = processors.TemplateProcessing(template, special_tokens=special)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


@pytest.mark.parametrize("name", SPLITTERS)
def test_byte_level_tokenizers(name, llama, tmp_path):
    tokenizer = byte_level_tokenizer(*SPLITTERS[name])
    tokenizer.normalizer = normalizers.NFC() if name == "qwen2" else None
    remarks = export_with(tokenizer, tmp_path)
    assert ("note: llama.cpp does not normalize" in remarks) == (name == "qwen2")
    text = ODD_TEXT + "</s>a <my é> b" + STORY
    assert ids_by_llama(llama, tmp_path / "out.gguf", text) == tokenizer.encode(text).ids
    keys = keys_of(tmp_path / "out.gguf")
    assert keys["tokenizer.ggml.pre"][1] == name
    assert keys["tokenizer.ggml.token_type"][1][-1] == gguf.TokenType.UNUSED


def sentencepiece_tokenizer():
    """As transformers makes one: every two pieces that join to a third are a merge. Ids do not follow the scores."""
    learnt = trained(pre_tokenizers.Metaspace(split=False)).get_vocab()
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *sorted(learnt)]
    ranked = sorted(learnt, key=learnt.get)
    merges = [(piece[:cut], piece[cut:]) for piece in ranked for cut in range(1, len(piece))]
    merges = [pair for pair in merges if set(pair) <= learnt.keys()]
    ids = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", "<turn>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer, {piece: -learnt.get(piece, 0) for piece in pieces}


@pytest.mark.parametrize("scheme", ["normalizer", "first", "never"])
def test_sentencepiece_in_tokenizer_json(scheme, llama, tmp_path):
    tokenizer, _ = sentencepiece_tokenizer()
    if scheme != "normalizer":
        tokenizer.normalizer = None
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    assert ("follows a special token" in export_with(tokenizer, tmp_path)) == (scheme == "first")
    text = ODD_TEXT + ("" if scheme == "first" else "</s>a<turn> b") + STORY
    assert ids_by_llama(llama, tmp_path / "out.gguf", text) == tokenizer.encode(text).ids


def test_sentencepiece_in_tokenizer_model(llama, tmp_path):
    tokenizer, scores = sentencepiece_tokenizer()
    model = sentencepiece.ModelProto()
    for number, (piece, score) in enumerate(scores.items()):
        model.pieces.add(
            piece=piece, score=score, type=2 if number == 0 else 3 if number < 3 else 6 if number < 259 else 1
        )

    def export(**options):
        (tmp_path / "tokenizer.model").write_bytes(model.SerializeToString())
        added = {tokenizer.token_to_id("<turn>"): {"content": "<turn>", "special": True}}
        return export_with(None, tmp_path, added_tokens_decoder=added, **options)

    assert "not a BPE model" in export(status=1)
    model.trainer_spec.model_type = model.trainer_spec.BPE
    assert "normalizes text" in export(status=1)
    model.normalizer_spec.remove_extra_whitespaces = False
    export()
    text = ODD_TEXT + "</s>a<turn> b" + STORY
    assert ids_by_llama(llama, tmp_path / "out.gguf", text) == tokenizer.encode(text).ids


def test_a_tokenizer_that_llama_cpp_would_not_reproduce_is_refused(tmp_path):
    def refusal(tokenizer, **changes):
        for stage, value in changes.items():
            setattr(tokenizer, stage, value)
        return export_with(tokenizer, tmp_path, status=1)

    assert "p{N}{1,2}" in refusal(byte_level_tokenizer(split_by(WORDS % r"\p{N}{1,2}")))
    unreachable = Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 2}, [], ignore_merges=True))
    assert "ignore_merges, which matters for ab" in refusal(unreachable, pre_tokenizer=byte_level(True))
    assert '"add_prefix_space":true' in refusal(byte_level_tokenizer(pre_tokenizers.ByteLevel()))
    assert "Lowercase" in refusal(byte_level_tokenizer(byte_level(True)), normalizer=normalizers.Lowercase())
    assert "post-processor" in refusal(byte_level_tokenizer(byte_level(True), template="<s> <s> $A"))
    assert "Unigram" in refusal(Tokenizer(models.Unigram([("a", 0.0)])))
    assert '"split":true' in refusal(
        sentencepiece_tokenizer()[0], normalizer=None, pre_tokenizer=pre_tokenizers.Metaspace()
    )
    partly = models.BPE({"a": 0, "b": 1, "c": 2, "ab": 3, "bc": 4, "abc": 5}, [("b", "c"), ("a", "b"), ("ab", "c")])
    partly.byte_fallback = True
    assert "join 'a' and 'bc'" in refusal(Tokenizer(partly), normalizer=normalizers.Replace(" ", "▁"))


def test_chat_templates(folder, tmp_path):
    def templates():
        run("convert", folder, "-o", tmp_path / "out.gguf", "--force")
        return {key: value for key, (_, value) in keys_of(tmp_path / "out.gguf").items() if "chat" in key}

    named = [{"name": "default", "template": "{{ é }}\n"}, {"name": "tools", "template": "b"}]
    edit_json(folder / "tokenizer_config.json", chat_template=named)
    key = "tokenizer.chat_template"
    assert templates() == {key: "{{ é }}\n", key + ".tools": "b", key + "s": ["tools"]}
    (folder / "chat_template.jinja").write_text("c")
    assert templates() == {key: "c"}


@pytest.mark.parametrize("is_numbered", [False, True])
def test_tokens_that_only_the_configs_declare(is_numbered, llama, tmp_path):
    folder, output = tmp_path / "in", tmp_path / "out.gguf"
    run("pad", SAMPLE, "-o", folder, "--vocab", "--to", 512, "--mean")
    numbered = {"added_tokens_decoder": {"500": {"content": "<done>", "special": True}}} if is_numbered else {}
    edit_json(folder / "tokenizer_config.json", eos_token="<done>", **numbered)
    edit_json(folder / "generation_config.json", eos_token_id=[500, 1, 7, 8])
    assert "may not stop at" in run("convert", folder, "-o", output).stderr
    assert ids_by_llama(llama, output, "a<done>b") == AutoTokenizer.from_pretrained(folder)("a<done>b").input_ids
    keys = keys_of(output)
    assert [keys[f"tokenizer.ggml.{role}_token_id"][1] for role in ("eos", "eot", "eom")] == [500, 1, 7]
    edit_json(folder / "tokenizer_config.json", added_tokens_decoder={"505": {"content": "<done>"}})
    assert "next free one" in run("convert", folder, "-o", output, "--force", status=1).stderr
