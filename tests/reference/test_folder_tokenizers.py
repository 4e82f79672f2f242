"""The tokenizers of folders made from a GGUF or from Meta's format, and a GGUF's name and sampling."""

import json
import shutil
import unicodedata

import gguf
import pytest
import tiktoken
import torch
from eval_harness import TEXT
from families import descriptions
from gguf_harness import write_decoder
from harness import edit_json, load_whole, run, small_decoder
from llama_harness import STORY, ids_by_llama, keys_of, save_random
from meta_harness import PARAMS, meta_tensors, save_ranks
from sentencepiece import SentencePieceProcessor
from test_gguf_families import CONTEXT, scores_by_llama, scores_of
from tokenizer_harness import (
    SPLITTERS,
    TEXTS,
    WORDS,
    tiktoken_file,
    tiktoken_ranks,
    trained_json,
    trained_sentencepiece,
)
from tokenizers import Tokenizer
from transformers import AutoTokenizer, GenerationConfig

LLAMA2 = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
TEMPLATE = "{% for m in messages %}{{ bos_token }}{{ m.content }}{{ eos_token }}{% endfor %}"
# transformers' class for Qwen2 normalizes a text, as the model's own tokenizer does and llama.cpp does not.
SAMPLES = [unicodedata.normalize("NFC", TEXTS[0][:6000]), " a", "<s>a</s> a<|im_end|>b"]


def gguf_with(path, pre, kind="llama", more=lambda writer: None, has_scores=True):
    """Without `pre`, of SentencePiece's kind. Two rows pad the embedding."""
    if pre is None:
        model = SentencePieceProcessor(model_proto=trained_sentencepiece(**LLAMA2))
        pieces = [model.id_to_piece(number) for number in range(len(model))]
        scores = [model.get_score(number) * has_scores for number in range(len(model))]
    else:
        model = json.loads(trained_json(True))["model"]
        pieces = sorted(model["vocab"], key=model["vocab"].get)
    types = [2, 3, 3] + [6 if piece.startswith("<0x") and pre is None else 1 for piece in pieces[3:]] + [3, 4, 5, 5]
    pieces += ["<|eom_id|>", "<tool>", f"[PAD{len(pieces) + 2}]", f"[PAD{len(pieces) + 3}]"]

    def keys(writer):
        writer.add_tokenizer_model("llama" if pre is None else "gpt2")
        writer.add_token_list(pieces)
        writer.add_token_types(types)
        writer.add_bos_token_id(1)
        writer.add_eos_token_id(2)
        writer.add_chat_template(TEMPLATE)
        if pre is None:
            writer.add_token_scores(scores + [0.0] * 4)
        else:
            writer.add_tokenizer_pre(pre)
            merges = [" ".join(pair) for pair in model["merges"]]
            writer.add_token_merges(merges + merges[:20])
        more(writer)

    return write_decoder(path, small_decoder(kind, vocab_size=len(pieces), num_hidden_layers=1), keys=keys)


def assert_same_ids(tokenizer, judge, texts):
    for text in texts:
        is_same = tokenizer.encode(text) == judge(text)  # pytest would take minutes to show the difference.
        assert is_same, ascii(text[:40])


@pytest.mark.parametrize(
    ("pre", "kind", "flags"),
    [(name, "llama", {}) for name in (None, *SPLITTERS)]
    + [
        (None, "llama", {"add_space_prefix": False, "add_eos_token": True}),
        ("llama-bpe", "qwen3", {}),
        ("qwen2", "qwen2", {}),
    ],
)
def test_a_folder_from_a_gguf_gives_llama_cpps_tokens(pre, kind, flags, llama, tmp_path):
    def set_flags(writer):
        for key, value in flags.items():
            writer.add_bool(f"tokenizer.ggml.{key}", value)

    source = gguf_with(tmp_path / "a.gguf", pre, kind, set_flags)
    assert "warning" not in run("convert", source, "-o", tmp_path / "folder").stderr
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "folder")
    assert_same_ids(tokenizer, lambda text: ids_by_llama(llama, source, text), [*SAMPLES, "a<tool>b<|eom_id|>"])
    assert tokenizer.decode(tokenizer.encode(STORY + " é🙂"), skip_special_tokens=True) == STORY + " é🙂"
    assert tokenizer.apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False) == "<s>Hi</s>"
    ends = GenerationConfig.from_pretrained(tmp_path / "folder").eos_token_id
    assert {"</s>", "<|eom_id|>"} <= set(tokenizer.convert_ids_to_tokens(ends))
    run("convert", tmp_path / "folder", "-o", tmp_path / "again.gguf")
    assert_same_ids(tokenizer, lambda text: ids_by_llama(llama, tmp_path / "again.gguf", text), SAMPLES[:1])


def test_a_folder_from_a_quantized_gguf_reads_and_scores_a_text_as_llama_cpp_does(llama, tmp_path):
    path, folder = tmp_path / "model.gguf", tmp_path / "folder"
    run("quantize", save_random(tmp_path / "model"), "-o", path, "--type", "q4_0", "--threads", 1)
    run("convert", path, "-o", folder, "--threads", 1)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert_same_ids(tokenizer, lambda text: ids_by_llama(llama, path, text), [TEXT])
    windows, expected = scores_by_llama(llama, path, tmp_path)
    assert windows[0].tolist() == tokenizer.encode(TEXT)[:CONTEXT]

    def error_of(source):
        scores = scores_of(load_whole(source), windows)[:, CONTEXT // 2 : -1].flatten(0, 1)
        return (scores - expected).square().mean().sqrt()

    # llama.cpp also rounds the activations, to 8 bits.
    assert error_of(folder) < error_of(tmp_path / "model") / 5


def test_transformers_follows_the_tokenizer_of_every_family_unless_the_description_says_not(tmp_path):
    judges = {}
    for pre in ("falcon", "qwen2", "qwen35"):
        run("convert", gguf_with(tmp_path / f"{pre}.gguf", pre), "-o", tmp_path / pre)
        judges[pre] = Tokenizer.from_file(str(tmp_path / pre / "tokenizer.json")).encode(SAMPLES[0]).ids

    def is_followed(pre, kind):
        (tmp_path / pre / "config.json").write_text(json.dumps({"model_type": kind}))
        return AutoTokenizer.from_pretrained(tmp_path / pre).encode(SAMPLES[0]) == judges[pre]

    for kind, facts in descriptions().items():
        forced = facts.get("tokenizer", {}).get("forced_splitting")
        if forced or facts.get("gguf", {}).get("translated"):
            assert is_followed("falcon", kind) == (not forced), kind
            assert not forced or is_followed(forced, kind), kind


def test_named_chat_templates_and_what_has_no_place(tmp_path):
    def more(writer):
        writer.add_string("tokenizer.chat_template.tool_use", "tools")
        writer.add_license("mit")

    done = run("convert", gguf_with(tmp_path / "a.gguf", "gpt-2", more=more), "-o", tmp_path / "folder")
    assert "general.license" in done.stderr
    templates = AutoTokenizer.from_pretrained(tmp_path / "folder").chat_template
    assert templates == {"default": TEMPLATE, "tool_use": "tools"}


@pytest.mark.parametrize(
    ("pre", "cause"),
    [("viking", "'viking'"), ("default", "does not say"), (None, "scores"), ("llama-bpe", "every qwen2")],
)
def test_a_tokenizer_that_cannot_be_right_is_refused(pre, cause, tmp_path):
    source = gguf_with(tmp_path / "a.gguf", pre, "qwen2", has_scores=False)
    assert cause in run("convert", source, "-o", tmp_path / "folder", status=1).stderr
    assert not (tmp_path / "folder").exists()
    run("convert", source, "-o", tmp_path / "weights.safetensors")


@pytest.mark.parametrize("is_tiktoken", [False, True])
def test_a_folder_from_metas_format(is_tiktoken, tmp_path):
    if is_tiktoken:
        ranks = tiktoken_ranks()
        contents, rows = tiktoken_file(ranks), len(ranks) + 256
        special = {"<|eot_id|>": len(ranks) + 9}
        encoding = tiktoken.Encoding("t", pat_str=WORDS % r"\p{N}{1,3}", mergeable_ranks=ranks, special_tokens=special)
    else:
        contents = trained_sentencepiece(**LLAMA2)
        encoding = SentencePieceProcessor(model_proto=contents, add_bos=True)
        rows = len(encoding)

    def judge(text):
        return [rows - 256, *encoding.encode(text, allowed_special="all")] if is_tiktoken else encoding.encode(text)

    with torch.no_grad():
        tensors = meta_tensors(small_decoder(vocab_size=rows))
    source = save_ranks(tmp_path / "source", tensors, 1, params=PARAMS | {"vocab_size": rows})
    (source / "tokenizer.model").write_bytes(contents)
    run("convert", source, "-o", tmp_path / "folder")
    text = TEXTS[0][:6000].replace("<", "(") + "<|eot_id|>"
    assert_same_ids(AutoTokenizer.from_pretrained(tmp_path / "folder"), judge, [text, " a"])


def test_a_gguf_has_the_models_name_and_sampling(llama, tmp_path):
    source = save_random(tmp_path / "Wren-Chat")
    settings = {"temperature": 0.6, "top_k": 20, "top_p": 0.85, "min_p": 0.05}
    edit_json(source / "generation_config.json", do_sample=True, **settings)
    run("convert", f"{source}/", "-o", tmp_path / "a.gguf")
    keys, right = keys_of(tmp_path / "a.gguf"), gguf.Metadata.load(None, source)
    assert keys["general.name"][1] == right.name
    for key in ("temp", "top_k", "top_p", "min_p"):
        assert keys[f"general.sampling.{key}"][1] == pytest.approx(getattr(right, f"sampling_{key}"))
    assert keys["general.sampling.top_k"][0] == [gguf.GGUFValueType.INT32]
    run("convert", tmp_path / "a.gguf", "-o", tmp_path / "folder")
    back = GenerationConfig.from_pretrained(tmp_path / "folder")
    assert back.do_sample
    assert {key: getattr(back, key) for key in settings} == pytest.approx(settings)

    # llama.cpp changes the tokenizer of a model that it takes for Phi-3 by its name.
    cached = shutil.copytree(source, tmp_path / "models--org--phi3-small/snapshots/abc")
    run("convert", cached, "-o", tmp_path / "b.gguf")
    assert keys_of(tmp_path / "b.gguf")["general.name"][1] == "Phi 3 Small"
    assert ids_by_llama(llama, tmp_path / "b.gguf", "</s> a") == ids_by_llama(llama, tmp_path / "a.gguf", "</s> a")


CARD = """---
license: [other, mit]
license_name: wren-1  # The second version
license_link: "https://example.org/licence"
language:
- en
- no
tags: [chat]
pipeline_tag: text-generation
base_model: org/wren-v2-base
datasets:
- https://example.org/data
- plain_text
model-index:
- name: ignored
---
license: not this
"""


@pytest.mark.parametrize(("card", "loaded"), [("", None), (CARD, "org/finch-1b-v1.2"), ("---\nname: a b\n---", "x")])
def test_a_gguf_describes_the_model_as_the_converter_does(card, loaded, tmp_path):
    source = save_random(tmp_path / "wren-3.1-a400m-SFT")
    (source / "README.md").write_text(card)
    edit_json(source / "config.json", _name_or_path=loaded or "/home/someone/run")
    run("convert", source, "-o", tmp_path / "a.gguf")
    writer = gguf.GGUFWriter(None, "llama")
    gguf.Metadata.load(None, source).set_gguf_meta_model(writer)
    guessed = ("basename", "finetune", "version", "size_label", "general.organization")
    right = {key: field.value for key, field in writer.kv_data[0].items() if not key.endswith(guessed)}
    keys = keys_of(tmp_path / "a.gguf")
    assert {key: keys[key][1] for key in right} == right


def test_no_local_path_goes_into_a_gguf(tmp_path):
    source = save_random(tmp_path / "wren")
    (source / "README.md").write_text("---\nbase_model: /home/someone/base\ndatasets: [./someone, a/someone/c]\n---")
    edit_json(source / "config.json", _name_or_path="/home/someone/run")
    run("convert", source, "-o", tmp_path / "a.gguf")
    assert b"omeone" not in (tmp_path / "a.gguf").read_bytes()
    (source / "README.md").write_text("---\nlicense: [\n---")
    run("convert", source, "-o", tmp_path / "b.gguf")
    assert "general.license" not in keys_of(tmp_path / "b.gguf")
