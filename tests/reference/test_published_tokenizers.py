"""The steps of published tokenizers on small vocabularies: into a GGUF, read from it, and back into a folder."""

import json

import gguf
import pytest
from harness import edit_json, run, small_decoder
from llama_harness import ODD_TEXT, STORY, ids_by_llama, keys_of
from sentencepiece import SentencePieceProcessor
from tokenizer_harness import (
    CORPUS,
    O200K,
    TEXTS,
    THREE_DIGITS,
    assert_encodes_as,
    byte_level,
    split_by,
    tokenized,
    trained_sentencepiece,
)
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer, BertTokenizer, GemmaTokenizer, GenerationConfig
from transformers.tokenization_utils_base import generate_merges

ROWS = 1536
PLAIN = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
INDENTED = "if a:\n\n\n       b =   1\n\tc"
TEXT = ODD_TEXT + STORY + INDENTED


def convert(folder, status=0):
    small_decoder(vocab_size=ROWS, hidden_size=32, num_hidden_layers=1).save_pretrained(folder)
    return run("convert", folder, "-o", folder / "out.gguf", "--force", status=status).stderr


def assert_carries_over(llama, folder, judge, text):
    """Returns the GGUF's keys, and the tokenizer of the folder that is made from it."""
    path, right = folder / "out.gguf", judge(text)
    is_same = ids_by_llama(llama, path, text) == right
    assert is_same
    assert_encodes_as(path, lambda text: ids_by_llama(llama, path, text), [TEXTS[0][:9000] + text])
    run("convert", path, "-o", folder / "back")
    back = AutoTokenizer.from_pretrained(folder / "back")
    is_same = back.encode(text) == right
    assert is_same
    return {key.removeprefix("tokenizer.ggml."): value for key, (_, value) in keys_of(path).items()}, back


def save_trained(folder, splitter, special, added=(), **stages):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet(), "special_tokens": special}
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=1400, show_progress=False, **options))
    tokenizer.add_tokens(list(added))
    for stage, value in stages.items():
        setattr(tokenizer, stage, value)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": special[0]}))
    return lambda text: tokenizer.encode(text).ids


def marked_vocabulary(*specials, **options):
    model = SentencePieceProcessor(model_proto=trained_sentencepiece(**PLAIN, **options))
    scores = {model.id_to_piece(number): model.get_score(number) for number in range(len(model))}
    ids = {piece: number for number, piece in enumerate([*scores, *specials])}
    return ids, generate_merges(ids, scores)


GEMMA = {"add_dummy_prefix": False, "user_defined_symbols": "\n,\n\n,\n\n\n,▁▁,▁▁▁,▁▁▁▁,<table>,\t"}


@pytest.mark.parametrize("generation", [2, 3, 4])
def test_gemma(generation, llama, tmp_path):
    ids, merges = marked_vocabulary("<pad>", "<mask>", "<|channel>", "<|tool_response>", **GEMMA)
    if generation == 2:
        ids["<unused0>"] = ids.pop("<0x09>")
    if generation == 4:
        merges = [pair for pair in merges if pair != ("▁t", "he")]  # Which scores cannot say
    tokenizer = GemmaTokenizer(ids, merges, bos_token="<s>", eos_token="<pad>", add_bos_token=True)
    tokenizer.add_tokens([AddedToken(piece, special=True) for piece in ("<|channel>", "<|tool_response>")])
    if generation < 4:
        tokenizer.add_tokens([AddedToken(piece, normalized=False) for piece in ("\n\n", "▁▁", "▁▁▁", "<table>")])
    tokenizer.save_pretrained(tmp_path)
    convert(tmp_path)
    keys, back = assert_carries_over(llama, tmp_path, tokenizer.encode, TEXT + "<table> a<|channel>b")
    assert keys["model"] == ("gemma4" if generation == 4 else "llama")
    assert keys["token_type"][ids["<|channel>"]] == gguf.TokenType.USER_DEFINED
    # llama.cpp prints a user's token with its marks.
    assert keys["token_type"][ids["▁▁"]] == gguf.TokenType.NORMAL
    assert back.decode(back.encode(INDENTED), skip_special_tokens=True) == INDENTED


def test_gemma_from_sentencepiece(llama, tmp_path):
    proto = trained_sentencepiece(**PLAIN, **GEMMA)
    model = SentencePieceProcessor(model_proto=proto, add_bos=True)
    (tmp_path / "tokenizer.model").write_bytes(proto)
    added = {model.piece_to_id(piece): {"content": piece} for piece in ("\n\n", "▁▁", "▁▁▁")}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added, "bos_token": "<s>"}))
    convert(tmp_path)
    assert_carries_over(llama, tmp_path, model.encode, TEXT + "<table>a")


def test_phi3s_tokens_take_the_spaces_after_them(llama, tmp_path):
    ids, merges = marked_vocabulary()
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_special_tokens(["<unk>", "<s>", "<|endoftext|>"])
    tokenizer.add_tokens([AddedToken(piece, rstrip=True, normalized=False) for piece in ("</s>", "<|user|>")])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert "added tokens" not in convert(tmp_path)
    keys, _ = assert_carries_over(llama, tmp_path, lambda text: tokenizer.encode(text).ids, "<s> a<|user|>\n b</s> c")
    assert "Phi-3" in keys["general.name"]


def test_falcon(llama, tmp_path):
    steps = [pre_tokenizers.Punctuation("contiguous"), byte_level(True), pre_tokenizers.Digits(False), THREE_DIGITS]
    judge = save_trained(tmp_path, pre_tokenizers.Sequence(steps), ["<|endoftext|>", ">>TITLE<<"])
    convert(tmp_path)
    assert_encodes_as(tmp_path, judge, TEXTS[:1])
    assert assert_carries_over(llama, tmp_path, judge, TEXT + ">>TITLE<< 12 x² ~|")[0]["pre"] == "falcon"
    # llama.cpp lacks the step Digits, which matters for a vocabulary that was trained without it.
    save_trained(tmp_path, byte_level(True), ["<|endoftext|>"], pre_tokenizer=pre_tokenizers.Sequence(steps))
    assert "Digits" in convert(tmp_path, status=1)


def test_gpt_neox(llama, tmp_path):
    spaces = [" " * count for count in range(24, 1, -1)]
    judge = save_trained(tmp_path, byte_level(True), ["<|endoftext|>"], spaces, normalizer=normalizers.NFC())
    convert(tmp_path)
    assert_carries_over(llama, tmp_path, judge, TEXT + " " * 53 + "a")


def test_harmony_goes_on_after_a_message(llama, tmp_path):
    judge = save_trained(tmp_path, split_by(O200K), ["<|return|>", "<|call|>", "<|end|>", "<|channel|>"])
    convert(tmp_path)
    _, back = assert_carries_over(llama, tmp_path, judge, STORY + "<|channel|>a<|end|>")
    ends = GenerationConfig.from_pretrained(tmp_path / "back").eos_token_id
    assert set(ends) == set(tokenized(tmp_path / "out.gguf", "a")["end_ids"])
    assert {"<|return|>", "<|call|>"} <= set(back.convert_ids_to_tokens(ends))
    edit_json(tmp_path / "config.json", eos_token_id=0)
    edit_json(tmp_path / "generation_config.json", eos_token_id=[0, 1])
    run("convert", tmp_path, "-o", tmp_path / "b.gguf")
    assert sorted(tokenized(tmp_path / "b.gguf", "a")["end_ids"]) == [0, 1]


@pytest.mark.parametrize("file", ["tokenizer.json", "vocab.txt"])
def test_wordpiece(file, llama, tmp_path):
    learner = BertTokenizer().backend_tokenizer
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    learner.train_from_iterator([ODD_TEXT, STORY], trainers.WordPieceTrainer(vocab_size=900, special_tokens=special))
    ids = learner.get_vocab()
    tokenizer = BertTokenizer(ids)
    tokenizer.save_pretrained(tmp_path)
    if file == "vocab.txt":
        (tmp_path / "tokenizer.json").unlink()
        (tmp_path / file).write_text("\n".join(sorted(ids, key=ids.get)))
    assert "Korean" in convert(tmp_path)
    keys, back = assert_carries_over(llama, tmp_path, tokenizer.encode, TEXT.replace("안녕", "") + "a[MASK] ##b ŋx")
    roles = ("padding", "unknown", "bos", "seperator", "mask")
    assert [keys[f"{role}_token_id"] for role in roles] == list(range(5))
    assert dict(back("a b", "c")) == dict(tokenizer("a b", "c"))
    assert [back.pad_token, back.unk_token, back.cls_token, back.sep_token, back.mask_token] == special
    edit_json(tmp_path / "tokenizer_config.json", do_lower_case=False)
    assert "do_lower_case" in convert(tmp_path, status=1)
