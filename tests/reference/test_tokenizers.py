"""Token ids, judged by tokenizers, transformers, sentencepiece, tiktoken and llama.cpp."""

import json
import shutil
import signal
import subprocess
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import tiktoken
from gguf_harness import write
from harness import PROGRAM, SAMPLE, edit_json, report, run
from llama_harness import ODD_TEXT, STORY, ids_by_llama
from safetensors.numpy import save_file
from sentencepiece import SentencePieceProcessor
from tokenizer_harness import (
    SPLITTERS,
    TEXTS,
    WORDS,
    assert_encodes_as,
    embedding_only,
    refusal,
    tiktoken_file,
    tiktoken_ranks,
    tokenized,
    trained_json,
    trained_sentencepiece,
)
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

LLAMA2 = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
# All that Python knows, less most ideographs and private ones.
EVERY_CHARACTER = " ".join(
    f"a{chr(point)}b"
    for point in range(1, 0xE01F0)
    if unicodedata.category(chr(point)) not in ("Cs", "Co") and chr(point) != "\r"
    if point < 0x3500 or 0x9F00 < point < 0xAD00 or 0xD700 < point < 0x20100 or point >= 0xE0000
    if unicodedata.category(chr(point)) != "Cn"
)
MARK_SPACES = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])


def assert_like_tokenizers(tokenizer, folder, texts=TEXTS):
    path = embedding_only(folder) / "tokenizer.json"
    path.write_text(tokenizer if isinstance(tokenizer, str) else tokenizer.to_str())
    loaded = Tokenizer.from_file(str(path))
    assert_encodes_as(folder, lambda text: loaded.encode(text).ids, texts)


def small(is_byte_level=True, **stages):
    tokenizer = Tokenizer.from_str(trained_json(is_byte_level))
    for stage, value in stages.items():
        setattr(tokenizer if hasattr(tokenizer, stage) else tokenizer.model, stage, value)
    return tokenizer


def template(single):
    return processors.TemplateProcessing(single, special_tokens=[("<s>", 1), ("</s>", 2)])


def test_real_tokenizers(real_model):
    tokenizer = Tokenizer.from_file(f"{real_model}/tokenizer.json")
    assert_encodes_as(real_model, lambda text: tokenizer.encode(text).ids, TEXTS[:4])
    assert "".join(tokenized(real_model, STORY)["texts"]) == STORY


@pytest.mark.parametrize("name", SPLITTERS)
def test_byte_level_families(name, tmp_path):
    splitter, ignores_merges, single = SPLITTERS[name]
    tokenizer = small(pre_tokenizer=splitter, ignore_merges=ignores_merges)
    tokenizer.normalizer = normalizers.NFC() if name == "qwen2" else None
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template(single)])
    assert_like_tokenizers(tokenizer, tmp_path)


@pytest.mark.parametrize(
    ("scheme", "splits"), [(None, False), ("first", False), ("always", False), ("never", False), ("always", True)]
)
def test_sentencepiece_style(scheme, splits, tmp_path):
    splitter = pre_tokenizers.Metaspace("▁", scheme, splits) if scheme else None
    tokenizer = small(False, pre_tokenizer=splitter, unk_token="<unk>", byte_fallback=True, fuse_unk=True)
    tokenizer.normalizer = None if splitter else MARK_SPACES
    tokenizer.post_processor = template("<s> $A")
    tokenizer.add_tokens([AddedToken("<a>", normalized=True)])
    assert_like_tokenizers(tokenizer, tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"unk_token": "<unk>"},
        {"unk_token": "<unk>", "fuse_unk": True},
        {"unk_token": "<unk>", "byte_fallback": True},
    ],
)
def test_unknown_characters(model, tmp_path):
    document = json.loads(trained_json(False))
    document["model"] |= model
    document["model"]["vocab"]["<none>"] = document["model"]["vocab"].pop("<0xF0>")
    assert_like_tokenizers(json.dumps(document), tmp_path, TEXTS[:1])


def test_other_steps(tmp_path):
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    splitters = [pre_tokenizers.Digits(False), pre_tokenizers.Split(" ", "merged_with_previous")]
    splitters += [
        pre_tokenizers.Split(Regex(r"[\s\p{P}]|\d{2}"), behaviour, invert)
        for behaviour in ("isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous")
        for invert in (False, True)
    ]
    cases = [{"pre_tokenizer": pre_tokenizers.Sequence([splitter, spell])} for splitter in splitters]
    cases += [
        {
            "pre_tokenizer": pre_tokenizers.ByteLevel(),
            "post_processor": processors.RobertaProcessing(("</s>", 2), ("<s>", 1)),
        }
    ]
    cases += [{"normalizer": form()} for form in (normalizers.NFD, normalizers.NFKC, normalizers.NFKD)]
    cases += [{"normalizer": normalizers.Lowercase()}, {"normalizer": normalizers.Strip(False, True)}]
    cases += [{"normalizer": normalizers.Replace(Regex(" {2,}"), "")}]
    for stages in cases:
        assert_like_tokenizers(small(**stages), tmp_path, TEXTS[:1])


@pytest.mark.parametrize("option", ["lstrip", "rstrip", "single_word", "normalized"])
def test_added_tokens(option, tmp_path):
    tokenizer = small(normalizer=normalizers.NFKC())
    options = {"normalized": False, option: True}
    tokenizer.add_tokens([AddedToken(text, **options) for text in ("<a>", "ing", "\ufb01", "é", "  ")])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<a>b", "b<c")])
    assert_like_tokenizers(tokenizer, tmp_path, TEXTS[:1])


def test_older_and_edited_files(tmp_path):
    document = json.loads(trained_json(True))
    merges = [" ".join(pair) for pair in document["model"]["merges"]]
    document["model"]["merges"] = merges + merges[:20]
    del document["model"]["type"]
    document["added_tokens"].append(document["added_tokens"][0] | {"id": 3000, "content": "<a>"})
    assert_like_tokenizers(json.dumps(document), tmp_path, TEXTS[:1])
    whole = tokenized(tmp_path, STORY)["ids"]
    edit_json(tmp_path / "tokenizer.json", truncation={"max_length": 4}, padding={"strategy": {"Fixed": 9999}})
    assert tokenized(tmp_path, STORY)["ids"] == whole


@pytest.mark.parametrize(
    "pattern", [r"\h", "a{1,3}+", "[a[b]]", "[a-z&&[^e]]", r"\s+$", "a*", "(?i:ss)", r"\b", r"\p{Han}|\w+", "(?=e)"]
)
def test_any_pattern_of_the_library(pattern, tmp_path):
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    for behaviour in ("isolated", "merged_with_next", "contiguous"):
        splitter = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), behaviour), spell])
        assert_like_tokenizers(small(pre_tokenizer=splitter), tmp_path, TEXTS[:1])


def test_an_invalid_pattern_is_refused(tmp_path):
    text = small(pre_tokenizer=pre_tokenizers.Split(Regex("xyz"), "isolated")).to_str()
    (embedding_only(tmp_path) / "tokenizer.json").write_text(text.replace('"Regex":"xyz"', '"Regex":"(x"'))
    assert "no valid regular expression" in refusal(tmp_path)


def test_what_is_not_implemented_is_refused_by_name(tmp_path):
    cases = [("Nmt", {"normalizer": normalizers.Nmt()}), ("dropout", {"dropout": 0.5})]
    cases += [("Whitespace", {"pre_tokenizer": pre_tokenizers.Whitespace()}), ("suffix", {"end_of_word_suffix": "."})]
    cases += [("'first'", {"normalizer": MARK_SPACES, "pre_tokenizer": pre_tokenizers.Metaspace("▁", "first")})]
    cases += [("normalizer makes", {"normalizer": normalizers.Sequence([normalizers.Replace("a", "a" * 9)] * 16)})]
    cases += [("two of its", {"post_processor": processors.Sequence([template("<s> $A")] * 2)})]
    for name, stages in cases:
        (embedding_only(tmp_path) / "tokenizer.json").write_text(small(**stages).to_str())
        assert name in refusal(tmp_path), stages


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"add_prefix_space": True, "add_bos_token": True},
        *({"tokenizer_class": f"{name}Tokenizer"} for name in ("Qwen2", "Roberta")),
    ],
)
def test_a_vocabulary_with_merges(config, tmp_path):
    tokenizer = small()
    tokenizer.model.save(str(embedding_only(tmp_path, model_type="gpt2", bos_token_id=1, eos_token_id=2)))
    added = {tokenizer.get_vocab_size(): {"content": "<a>", "lstrip": True, "special": True, "normalized": False}}
    config = config | {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "</s>"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | {"added_tokens_decoder": added}))
    assert_encodes_as(tmp_path, AutoTokenizer.from_pretrained(tmp_path).encode)
    edit_json(tmp_path / "tokenizer_config.json", tokenizer_class="CLIPTokenizer")
    assert "CLIP" in refusal(tmp_path)


@pytest.mark.parametrize(
    "config", [{}, {"do_lower_case": False}, {"strip_accents": False, "tokenize_chinese_chars": False}]
)
@pytest.mark.parametrize("has_json", [False, True])
def test_wordpiece(config, has_json, tmp_path):
    letters = sorted(set(EVERY_CHARACTER) - set("\n\x0b\x0c\x1c\x1d\x1e\x85\u2028\u2029"))
    letters = [letter for letter in letters if not letter.isspace()]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "##ing", *letters, *(f"##{one}" for one in letters)]
    embedding_only(tmp_path, len(pieces) + 1, model_type="bert")
    (tmp_path / "vocab.txt").write_text("\n".join(pieces) + "\n")
    (tmp_path / "added_tokens.json").write_text(json.dumps({"NewWord": len(pieces)}))
    if has_json:
        AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    texts = [TEXTS[0], EVERY_CHARACTER, f"a[MASK]b newword NewWord {'a' * 100} {'a' * 101}"]
    assert_encodes_as(tmp_path, AutoTokenizer.from_pretrained(tmp_path).encode, texts)


@pytest.mark.parametrize("model_type", ["llama", "xlm-roberta"])
def test_unigram(model_type, tmp_path):
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator([STORY], trainers.UnigramTrainer(special_tokens=special, unk_token="<unk>"))
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.save(str(embedding_only(tmp_path, model_type=model_type) / "tokenizer.json"))
    judge = tokenizer if model_type == "llama" else AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer
    assert_encodes_as(tmp_path, lambda text: judge.encode(text).ids, [*TEXTS[:3], "the  end "])


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        LLAMA2 | {"split_digits": True, "allow_whitespace_only_pieces": True},
        {"user_defined_symbols": "<a>,<a>b,\ufb01,▁the", "add_dummy_prefix": False, "split_by_whitespace": False},
        {"treat_whitespace_as_suffix": True, "bos_piece": "[BOS]", "normalization_rule_name": "nmt_nfkc_cf"},
    ],
)
def test_sentencepiece(algorithm, options, tmp_path):
    model = trained_sentencepiece(algorithm, **options)
    (embedding_only(tmp_path) / "tokenizer.model").write_bytes(model)
    assert_encodes_as(tmp_path, SentencePieceProcessor(model_proto=model, add_bos=True).encode)


def test_t5s_sentencepiece(download, tmp_path):
    source = Path(download("google-t5/t5-small"))
    judge = Tokenizer.from_file(str(source / "tokenizer.json"))
    assert_encodes_as(source, lambda text: judge.encode(text).ids, [*TEXTS[:5], EVERY_CHARACTER])
    model = shutil.copy(Path(download("google-t5/t5-small", ["spiece.model"])) / "spiece.model", tmp_path)
    embedding_only(tmp_path, 32128, model_type="t5")
    assert_encodes_as(tmp_path, SentencePieceProcessor(model, add_eos=True).encode, TEXTS[:5])


def test_the_config_beside_sentencepiece(tmp_path):
    model = trained_sentencepiece(**LLAMA2)
    (embedding_only(tmp_path) / "tokenizer.model").write_bytes(model)
    judge = SentencePieceProcessor(model_proto=model)
    config = {"add_bos_token": False, "add_eos_token": True, "eos_token": "<a>", "bos_token": {"content": "<s>"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    (tmp_path / "added_tokens.json").write_text('{"<a>": 1000}')
    result = tokenized(tmp_path, "the<a>the<s>")
    assert (result["ids"], result["end_ids"]) == ([*judge.encode("the"), 1000, *judge.encode("the"), 1, 1000], [1000])
    edit_json(tmp_path / "tokenizer_config.json", legacy=False)
    assert "".join(tokenized(tmp_path, "the<a>the")["texts"]) == " the<a>the<a>"


def metas_folder(folder, rows, **params):
    folder.mkdir(exist_ok=True)
    save_file({"tok_embeddings.weight": np.ones((rows, 2), np.float32)}, folder / "consolidated.safetensors")
    (folder / "params.json").write_text(
        json.dumps({"dim": 2, "n_layers": 0, "n_heads": 1, "vocab_size": rows} | params)
    )
    return folder


def test_tiktoken(tmp_path):
    ranks = tiktoken_ranks()
    count = len(ranks)
    (metas_folder(tmp_path, count + 256) / "tokenizer.model").write_bytes(tiktoken_file(ranks))
    special = {"<|eot_id|>": count + 9}
    judge = tiktoken.Encoding("test", pat_str=WORDS % r"\p{N}{1,3}", mergeable_ranks=ranks, special_tokens=special)
    assert_encodes_as(tmp_path, lambda text: [count, *judge.encode(text, allowed_special="all")])
    assert tokenized(tmp_path, "<|reserved_special_token_250|>")["ids"] == [count, count + 255]
    metas_folder(tmp_path, count + 256, use_scaled_rope=True)
    result = tokenized(tmp_path, "<|python_tag|><|reserved_special_token_247|>")
    assert [[id - count for id in result[key]] for key in ("ids", "end_ids")] == [[0, 10, 255], [1, 8, 9]]
    assert "does not say how text is split" in refusal(metas_folder(tmp_path, count + 300))


def test_llama_2_has_its_tokenizer_above_its_folder(tmp_path):
    model = trained_sentencepiece(**LLAMA2)
    (tmp_path / "tokenizer.model").write_bytes(model)
    judge = SentencePieceProcessor(model_proto=model, add_bos=True)
    assert_encodes_as(metas_folder(tmp_path / "7b", 900, vocab_size=-1), judge.encode, [STORY])


def test_settings_that_metas_training_code_nests(tmp_path):
    ranks = tiktoken_ranks()
    (metas_folder(tmp_path, len(ranks) + 256, use_scaled_rope=True) / "tokenizer.model").write_bytes(
        tiktoken_file(ranks)
    )
    (tmp_path / "params.json").write_text(json.dumps({"model": json.loads((tmp_path / "params.json").read_text())}))
    assert tokenized(tmp_path, "<|python_tag|>")["ids"] == [len(ranks), len(ranks) + 10]


@pytest.mark.parametrize("place", ["7b/tokenizer.model", "7b/tokenizer.model.v3", "tokenizer.model"])
def test_the_vocabulary_that_is_listed_is_the_one_that_encodes(place, tmp_path):
    folder = metas_folder(tmp_path / "7b", 900, vocab_size=-1)
    if place.startswith("7b"):
        (folder / "vocab.json").write_text('{"stale": 0}')
    (tmp_path / place).write_bytes(trained_sentencepiece(**LLAMA2))
    judge = SentencePieceProcessor(str(tmp_path / place), add_bos=True)
    pieces = [token["piece"] for token in report("vocabulary", folder)["tokens"]]
    assert pieces == [judge.id_to_piece(number) for number in range(len(judge))]
    assert_encodes_as(folder, judge.encode, [STORY])


def write_gguf(path, pre=None, **flags):
    """Without `pre`, of SentencePiece's kind. Three added tokens overlap."""
    model = json.loads(trained_json(pre is not None))["model"]
    pieces = sorted(model["vocab"], key=model["vocab"].get)
    added = [piece for piece in ("<a>", "b<c", "<a>b<c", ">b<c'", "<|im_end|>") if piece not in pieces]

    def keys(writer):
        writer.add_tokenizer_model("llama" if pre is None else "gpt2")
        writer.add_token_list(pieces + added)
        writer.add_token_types([2, 3, 3] + [1] * (len(pieces) - 3) + [1 if "im_end" in piece else 4 for piece in added])
        if pre is None:
            writer.add_token_scores([-float(number // 3) for number in range(len(pieces + added))])
        else:
            writer.add_tokenizer_pre(pre)
            merges = [" ".join(pair) for pair in model["merges"]]
            writer.add_token_merges(merges + merges[:20])
        for key, value in flags.items():
            writer.add_bool(f"tokenizer.ggml.{key}", value)

    return write(path, {"token_embd.weight": np.ones((len(pieces + added), 32), np.float32)}, keys)


@pytest.mark.parametrize(
    ("pre", "flags"),
    [(None, {}), (None, {"add_space_prefix": False, "add_eos_token": True}), (None, {"add_bos_token": False})]
    + [(name, {}) for name in SPLITTERS],
)
def test_ggufs_own(pre, flags, llama, tmp_path):
    path = write_gguf(tmp_path / "a.gguf", pre, **flags)
    assert_encodes_as(path, lambda text: ids_by_llama(llama, path, text), [TEXTS[0] + "<a>b<c'<a>b<c", "<s> a"])


@pytest.mark.parametrize(
    "pre",
    [
        "phi-2",
        "olmo",
        "mpt",
        "jais",
        "trillion",
        "mellum",
        "exaone4",
        "starcoder",
        "refact",
        "command-r",
        "codeshell",
        "exaone",
        "minerva-7b",
        "stablelm2",
        "deepseek-r1-qwen",
        "hunyuan",
        "megrez",
        "llama3",
        "llama-v3",
        "falcon3",
        "falcon-h1",
        "pixtral",
        "lfm2",
        "dbrx",
        "granite-docling",
        "llama4",
        "kanana2",
        "minimax-m2",
        "hunyuan-dense",
        "joyai-llm",
    ],
)
def test_other_names_of_pre_tokenizers(pre, llama, tmp_path):
    path = write_gguf(tmp_path / "a.gguf", pre)
    assert_encodes_as(path, lambda text: ids_by_llama(llama, path, text), [TEXTS[0][:5000]])


def test_an_unknown_pre_tokenizer_is_refused_by_name(tmp_path):
    assert "'viking'" in refusal(write_gguf(tmp_path / "a.gguf", "viking"))
    assert "does not say" in refusal(write_gguf(tmp_path / "b.gguf", "default"))


def test_exports_keep_their_ids(tmp_path):
    text = ODD_TEXT + "</s>" + STORY
    run("pad", SAMPLE, "-o", tmp_path / "padded", "--vocab", "--to", 1024, "--mean")
    run("convert", tmp_path / "padded", "-o", tmp_path / "a.gguf")
    judge = Tokenizer.from_file(str(SAMPLE / "tokenizer.json"))
    for path in (tmp_path / "padded", tmp_path / "a.gguf"):
        assert_encodes_as(path, lambda text: judge.encode(text).ids, [text])


def test_a_long_run_without_spaces(tmp_path):
    text = "the" * 100_000 + " " * 300_000 + "a"
    (tmp_path / "text").write_text(text)
    expected = Tokenizer.from_file(str(SAMPLE / "tokenizer.json")).encode(text).ids
    is_same = report("tokenize", SAMPLE, "--text", tmp_path / "text")["ids"] == expected
    assert is_same


def test_an_interrupt_stops_it():
    command = [PROGRAM, "tokenize", SAMPLE, "--text", "/dev/stdin", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        # More than a pipe holds, so the program is reading once this returns.
        process.stdin.write(b"the" * 100_000)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert (output, b"ancelled" in errors) == (b"", True)


def tokenizer_findings(folder):
    done = subprocess.run([PROGRAM, "check", folder, "--json"], capture_output=True, check=False)
    return [
        (one["severity"], one["message"]) for one in json.loads(done.stdout)["findings"] if one["check"] == "tokenizer"
    ]


def assert_misfit(folder, *words):
    [(severity, message)] = tokenizer_findings(folder)
    assert severity == "error"
    for text in (message, refusal(folder)):
        assert all(word in text for word in words), text


def test_a_tokenizer_of_another_kind_does_not_fit(tmp_path):
    model = trained_sentencepiece(**LLAMA2)
    for folder in (embedding_only(tmp_path / "a", 128256), metas_folder(tmp_path / "b", 2000, rope_theta=500000)):
        (folder / "tokenizer.model").write_bytes(model)
        assert_misfit(folder, "SentencePiece", "900 tokens", "Llama 3")
    assert not tokenizer_findings(embedding_only(tmp_path / "a", 900, model_type="gpt2"))
    (embedding_only(tmp_path / "c", 3, model_type="gpt2") / "vocab.txt").write_text("[UNK]\na\n##a\n")
    assert_misfit(tmp_path / "c", "WordPiece", "gpt2")
    edit_json(tmp_path / "c/config.json", tokenizer_class="BertTokenizer")
    assert not tokenizer_findings(tmp_path / "c")
    assert "lacks the token '[CLS]'" in refusal(tmp_path / "c")


def test_a_tokenizer_of_another_size_does_not_fit(tmp_path):
    tokenizer = small()
    size = tokenizer.get_vocab_size()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_misfit(embedding_only(tmp_path, size - 1), f"{size:,} tokens", f"{size - 1:,} rows")
    assert_misfit(embedding_only(tmp_path, 50257, bos_token_id=50256), f"{size:,} tokens", "token 50256")
    for rows in (size, 50257):
        assert not tokenizer_findings(embedding_only(tmp_path, rows))
    tokenizer.add_special_tokens(["<pad>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert [severity for severity, _ in tokenizer_findings(embedding_only(tmp_path, size))] == ["warning"]
    assert tokenized(tmp_path, STORY)["ids"] == tokenizer.encode(STORY).ids
    assert f"'<pad>', token {size}" in refusal(tmp_path, "a<pad>")


def test_the_kind_is_told_by_content_and_damage_is_named(tmp_path):
    path = embedding_only(tmp_path) / "tokenizer.model"
    assert "has no tokenizer" in refusal(tmp_path)
    whole = trained_json(True).encode()
    path.write_bytes(whole)
    assert tokenized(tmp_path, "a")["tokenizer"] == "byte-level BPE (tokenizer.model)"
    model = trained_sentencepiece(**LLAMA2)
    for damaged, cause in [
        (b"", "empty"),
        (whole[:999], "not valid JSON"),
        (whole.replace(b'"merges": [', b'"merges": ["a nothing", '), "'nothing'"),
        (whole.replace(b'"<s>": 1', b'"<s>": -1'), "id"),
        (model[:999], "damaged"),
        (model[: model.index(b"<0x10>") - 4], "before its settings"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ]:
        path.write_bytes(damaged)
        assert cause in refusal(tmp_path)
    assert "not checked" in tokenizer_findings(tmp_path)[0][1]


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), *((name, "\ufeff") for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le"))],
)
def test_texts_as_people_save_them(encoding, mark, tmp_path):
    (tmp_path / "text").write_bytes((mark + ODD_TEXT + "\rold").encode(encoding))
    expected = tokenized(SAMPLE, ODD_TEXT.replace("\r\n", "\n") + "\nold")
    assert report("tokenize", SAMPLE, "--text", tmp_path / "text") == expected


def test_what_is_no_text(tmp_path):
    def error(path):
        return run("tokenize", SAMPLE, "--text", path, status=1).stderr

    for content, cause in [
        ("one\r\ncafé au lait".encode("cp1252"), "line 2 is not UTF-8"),
        ("a text".encode("utf-16")[:-1], "is not UTF-16"),
        ("a text".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        ("one\ncafé".encode()[:-1], "line 2 is not UTF-8"),
        (b"\xef\xbb\xbf", "empty"),
    ]:
        (tmp_path / "text").write_bytes(content)
        assert cause in error(tmp_path / "text")
    assert "not plain text" in error(SAMPLE / "model.safetensors")
    assert "folder" in error(tmp_path)
    assert "cannot be opened" in error(tmp_path / "missing")
    assert "limit" in error("/dev/zero")
    piped = run("tokenize", SAMPLE, "--text", "/dev/stdin", "--json", input=STORY)
    assert json.loads(piped.stdout) == tokenized(SAMPLE, STORY)
    run("tokenize", SAMPLE, status=2)
