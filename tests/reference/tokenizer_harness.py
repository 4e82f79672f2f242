"""Texts, small tokenizers of every kind, and models that are only an embedding."""

import base64
import functools
import io
import json
import random
import unicodedata

import numpy as np
import sentencepiece
from harness import run
from llama_harness import ODD_TEXT, STORY
from safetensors.numpy import save_file
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

SPACES = " \t\n\r\v\f\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u202f\u3000\ufeff"
# Letters, marks and digits of Unicode 13 and 14, letters that fold or compose oddly, and marks newer than Unicode 9.
RARE = "\U00010f70\U00030000\u2c2f\U00016ac1\U0001fbf1\u0c3c\U0001fae0"
RARE += "\u017f\u212a\u01c5\u02b0\ufb01\u00b2\u2167\u0663\u0301\u0323\u0345\u1df6\u1100\u1161\u11a7\u11a8\u24b6\u32ff"
FRAGMENTS = [*SPACES, *RARE, *"aeZÉ_/.!?-'\"1é中й🙂▁", "  ", "\r\n", "'s", "'LL", "'Re", "123456", " the", "Hello", "ﾊﾟ"]
FRAGMENTS += [
    "<s>",
    "</s>",
    "<unk>",
    "<0x41>",
    "<a>",
    "<a>b",
    "b<c",
    "ing",
    "<|endoftext|>",
    "<|im_end|>",
    "<|eot_id|>",
]
STARTS = [" ", "a", " a", "  a ", "\n", "<s>", "<s>a", "<s> a", "▁a", "e\u0301", "[a,b]", "'a'", "-1"]


def random_text(count, seed=0):
    chooser = random.Random(seed)

    def any_character():
        character = chr(chooser.choice([chooser.randrange(1, 0xD800), chooser.randrange(0xE000, 0x20000)]))
        # Every build of Oniguruma and of llama.cpp agrees on the characters of Unicode 14.
        is_known = unicodedata.category(character) != "Cn" and unicodedata.unidata_version.startswith("14.")
        return character if is_known or unicodedata.ucd_3_2_0.category(character) != "Cn" else "\U0010fff0"

    return "".join(chooser.choice(FRAGMENTS) if chooser.random() < 0.9 else any_character() for _ in range(count))


TEXTS = [ODD_TEXT + STORY + random_text(12_000) + "a" * 301 + " " * 200 + "\n" * 70, *STARTS]
CORPUS = [ODD_TEXT.replace("🚀", "")] * 3 + [STORY] + [random_text(30, seed) for seed in range(1, 200)]


def embedding_only(folder, rows=4096, **config):
    folder.mkdir(exist_ok=True)
    save_file({"model.embed_tokens.weight": np.ones((rows, 1), np.float32)}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "vocab_size": rows} | config))
    return folder


def tokenized(path, text):
    if len(text.encode()) > 100_000:  # Too long for an argument.
        return json.loads(run("tokenize", path, "--json", "--text", "/dev/stdin", input=text).stdout)
    return json.loads(run("tokenize", path, "--json", f"--prompt={text}").stdout)


def assert_encodes_as(path, judge, texts=TEXTS):
    for text in texts:
        ours, theirs = tokenized(path, text), judge(text)
        pairs = enumerate(zip([*ours["ids"], None], [*theirs, None], strict=False))
        # pytest would take minutes to compare lists this long.
        at = next((at for at, (one, other) in pairs if one != other), None)
        assert at is None, (
            ascii(ours["texts"][max(at - 5, 0) : at + 5]),
            ours["ids"][at : at + 5],
            theirs[at : at + 5],
        )


def refusal(path, text="a"):
    return run("tokenize", path, "--prompt", text, status=1).stderr


@functools.cache
def trained_json(is_byte_level):
    """Its merges cross every border between words, so that any other splitting gives other ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = (
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        if is_byte_level
        else pre_tokenizers.Metaspace(split=False)
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet() if is_byte_level else []
    special = ["<unk>", "<s>", "</s>", *([] if is_byte_level else (f"<0x{byte:02X}>" for byte in range(256)))]
    options = {"initial_alphabet": alphabet, "special_tokens": special, "show_progress": False, "max_token_length": 12}
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=2500, **options))
    document = json.loads(tokenizer.to_str())
    # No merge makes this one, so only ignore_merges finds it.
    document["model"]["vocab"].setdefault("Hello", len(document["model"]["vocab"]))
    return json.dumps(document | {"added_tokens": document["added_tokens"][:3]})


@functools.cache
def trained_sentencepiece(algorithm="bpe", **options):
    model = io.BytesIO()
    lines = [line for text in CORPUS[:40] for line in text.splitlines()]
    options = {"vocab_size": 900, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1} | options
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, model_type=algorithm, **options
    )
    return model.getvalue()


def tiktoken_ranks():
    printing = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printing]
    byte_of = {chr(byte): byte for byte in printing} | {chr(256 + n): byte for n, byte in enumerate(others)}
    ids = json.loads(trained_json(True))["model"]["vocab"]
    return {bytes(map(byte_of.get, piece)): rank for rank, piece in enumerate(sorted(ids, key=ids.get)[3:])}


def tiktoken_file(ranks):
    return b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())


def byte_level(use_regex=False):
    return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)


def split_by(*patterns):
    return pre_tokenizers.Sequence([*(pre_tokenizers.Split(Regex(one), "isolated") for one in patterns), byte_level()])


WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
TEKKEN += r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
ENDING = "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
O200K = TEKKEN.replace(f"{LOWER}+|", f"{LOWER}+{ENDING}|").replace(r"*|\p{N}|", rf"*{ENDING}|\p{{N}}{{1,3}}|")
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
]
THREE_DIGITS = pre_tokenizers.Split(Regex("[0-9][0-9][0-9]"), "isolated")
SPLITTERS = {
    "gpt-2": (byte_level(True), False, "$A"),
    "smollm": (pre_tokenizers.Sequence([pre_tokenizers.Digits(True), byte_level(True)]), False, "$A"),
    "qwen2": (split_by(WORDS % r"\p{N}"), False, "$A"),
    "qwen35": (
        split_by(WORDS.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}") % r"\p{N}"),
        False,
        "$A",
    ),
    "llama-bpe": (split_by(WORDS % r"\p{N}{1,3}"), True, "<s> $A"),
    "smaug-bpe": (split_by(WORDS % r"\p{N}{1,3}"), False, "<s> $A </s>"),
    "tekken": (split_by(TEKKEN), True, "<s> $A"),
    "gpt-4o": (split_by(O200K), True, "$A"),
    "deepseek-v3": (split_by(*DEEPSEEK), False, "$A"),
    "falcon": (
        pre_tokenizers.Sequence([pre_tokenizers.Punctuation("contiguous"), byte_level(True), THREE_DIGITS]),
        False,
        "$A",
    ),
}
