"""Saved values and vocabularies, against the libraries that write them."""

import argparse
import base64
import collections
import datetime
import enum
import json
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from gguf_harness import write
from harness import SAMPLE, report, run, small_network
from safetensors.torch import save_file
from transformers import AutoTokenizer
from transformers.utils import sentencepiece_model_pb2_new as sentencepiece


class Schedule(enum.Enum):
    COSINE = "cosine"


def saved_values(path):
    return report("inspect", path, "--metadata")["saved_values"]


def saved_beside_a_tensor(folder, values, **options):
    torch.save({"weight": torch.ones(2), **values}, folder / "last.pt", **options)
    return saved_values(folder / "last.pt")


def assert_same_json(actual, expected):
    """Unlike ==, this tells True from 1."""
    assert json.dumps(actual, indent=0) == json.dumps(expected, indent=0)


@pytest.mark.parametrize(("zipped", "protocol"), [(True, 1), (True, 2), (True, 4), (True, 5), (False, 2), (False, 4)])
def test_values_of_every_kind(tmp_path, zipped, protocol):
    cases = {
        "epoch": (1, 1),
        "done": (True, True),
        "resume": (None, None),
        "name": ("größe", "größe"),
        "mixed": ((0, False, -2.5, "a", None), [0, False, -2.5, "a", None]),
        "best": ([float("inf"), -float("inf"), float("nan")], ["Infinity", "-Infinity", "NaN"]),
        "seeds": ([2**64 - 1, -(2**100)], [str(2**64 - 1), str(-(2**100))]),
        "numpy": ([np.float32(0.1), np.float64(0.2), np.int64(2**62 + 1), np.True_], [0.1, 0.2, 2**62 + 1, True]),
        "folder": (Path("/data/runs"), "/data/runs"),
        "device": (torch.device("cuda:1"), "cuda:1"),
        "dtype": (torch.bfloat16, "torch.bfloat16"),
        "shape": (torch.Size([2, 3]), [2, 3]),
        "blob": (b"\xff\x00\x80", "<3 bytes>"),
        "day": (datetime.date(2024, 2, 29), "2024-02-29"),
        "tags": ({"a"}, ["a"]),
        "recent": (collections.deque([1, 2], maxlen=5), [1, 2]),
        "empty": ({}, {}),
    }
    values = {key: value for key, (value, _) in cases.items()}
    values |= {"args": argparse.Namespace(amp=False, sizes={1: 2}), "array": np.ones(3), "enum": Schedule.COSINE}
    found = saved_beside_a_tensor(tmp_path, values, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert found.pop("enum") in ("cosine", "Schedule.COSINE")
    assert_same_json(found, {key: shown for key, (_, shown) in cases.items()} | {"args.amp": False, "args.sizes.1": 2})


def test_training_checkpoint(tmp_path):
    model = small_network()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3)
    model(torch.randn(2, 3, 4, 4)).sum().backward()
    optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}
    expected = {f"optimizer.param_groups.0.{key}": item for key, item in state["optimizer"]["param_groups"][0].items()}
    expected |= {f"scheduler.{key}": item for key, item in state["scheduler"].items()}
    assert_same_json(saved_beside_a_tensor(tmp_path, state), expected)
    rows = [line.split() for line in run("inspect", tmp_path / "last.pt", "--metadata").stdout.splitlines()]
    assert ["optimizer.param_groups.0.betas", "[0.9,0.999]"] in rows
    assert "saved_values" not in report("inspect", tmp_path / "last.pt")


def test_module_gives_only_its_own_attributes(tmp_path):
    model = small_network()
    model.classes = ["cat", "dog"]
    torch.save(model, tmp_path / "whole.pt")
    assert saved_values(tmp_path / "whole.pt") == {"classes": ["cat", "dog"]}


def test_cycles_and_limits(tmp_path):
    loop = {"step": 1}
    loop["again"] = loop
    assert saved_beside_a_tensor(tmp_path, {"loop": loop}) == {"loop.step": 1}
    many = saved_beside_a_tensor(tmp_path, {"many": dict.fromkeys(range(30_000), 1)})
    assert list(many) == [*(f"many.{number}" for number in range(20_000)), "…"]
    losses = saved_beside_a_tensor(tmp_path, {"losses": list(range(32_000))})["losses"]
    assert losses == [*range(10_000), "… of 32,000 items"]
    for leaf in (argparse.Namespace(step=1), ["x" * 1_000_000]):
        doubled = leaf
        for _ in range(50):
            doubled = [doubled, doubled]
        found = saved_beside_a_tensor(tmp_path, {"doubled": doubled})
        assert len(found) <= 20_001
        assert list(found)[-1] == "…"


def test_text_that_is_not_utf8(tmp_path):
    assert saved_beside_a_tensor(tmp_path, {"\ud800": "\udfff"}) == {r"\xed\xa0\x80": r"\xed\xbf\xbf"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_distributed_checkpoint(tmp_path):
    dcp.save({"weight": torch.ones(2), "step": 7, "group": {"betas": (0.9, 0.99), "amp": True}}, checkpoint_id=tmp_path)
    assert saved_values(tmp_path) == {"step": 7, "group.betas": [0.9, 0.99], "group.amp": True}
    data = next(tmp_path.glob("*.distcp"))
    data.write_bytes(bytes(data.stat().st_size))
    assert saved_values(tmp_path)["step"].startswith("<not read: ")


@pytest.fixture
def bare(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "model.safetensors")
    return tmp_path


def tokens_of(path, *options):
    return report("vocabulary", path, *options)["tokens"]


@pytest.mark.parametrize(
    ("name", "sources", "samples"),
    [
        ("distilbert/distilgpt2", ["tokenizer.json", "vocab.json"], {"Ġthe": (" the", "normal")}),
        (
            "google-bert/bert-base-uncased",
            ["tokenizer.json", "vocab.txt"],
            {"##ing": ("ing", "normal"), "[UNK]": ("[UNK]", "unknown"), "[unused0]": ("[unused0]", "unused")},
        ),
        (
            "google-t5/t5-small",
            ["tokenizer.json", "spiece.model"],
            {"▁the": (" the", "normal"), "<unk>": ("<unk>", "unknown"), "</s>": ("</s>", "special")},
        ),
        ("openai/whisper-tiny", ["tokenizer.json", "vocab.json"], {"<|en|>": ("<|en|>", "special")}),
    ],
)
def test_vocabulary_is_the_tokenizers(bare, name, sources, samples, download):
    patterns = ["tokenizer*", "vocab.*", "merges.txt", "spiece.model", "*tokens*.json", "config.json"]
    files = Path(download(name, patterns))
    tokenizer = AutoTokenizer.from_pretrained(files)
    pieces = sorted((number, piece) for piece, number in tokenizer.get_vocab().items())
    for path in files.iterdir():
        if path.is_file() and path.name != "config.json" and path.suffix != ".safetensors":
            shutil.copyfile(path, bare / path.name)
    for source in sources:
        if not (bare / source).exists():
            pytest.skip(f"{name} came without {source}")
        found = report("vocabulary", bare)
        assert found["source"] == source
        # T5's hundred sentinels come from its code.
        expected = pieces[:32_000] if source == "spiece.model" else pieces
        assert [(token["id"], token["piece"]) for token in found["tokens"]] == expected
        by_piece = {token["piece"]: (token["text"], token["kind"]) for token in found["tokens"]}
        assert {piece: by_piece[piece] for piece in samples} == samples
        if "gpt2" in name:
            for token in found["tokens"]:
                text = tokenizer.backend_tokenizer.decoder.decode([token["piece"]])
                assert token["text"] == text or ("\ufffd" in text and "\\x" in token["text"])
        (bare / source).unlink()


TYPED = [
    {"id": 0, "piece": "<unk>", "text": "<unk>", "kind": "unknown"},
    {"id": 1, "piece": "<s>", "text": "<s>", "kind": "special"},
    {"id": 2, "piece": "<0x0A>", "text": "\n", "kind": "byte"},
    {"id": 3, "piece": "▁a▁b", "text": " a b", "kind": "normal"},
    {"id": 4, "piece": "<tool>", "text": "<tool>", "kind": "added"},
    {"id": 5, "piece": "[PAD5]", "text": "[PAD5]", "kind": "unused"},
]
TYPES = ["UNKNOWN", "CONTROL", "BYTE", "NORMAL", "USER_DEFINED", "UNUSED"]


def write_gguf(path, model, pieces, types):
    def keys(writer):
        writer.add_tokenizer_model(model)
        writer.add_token_list(pieces)
        writer.add_token_types([gguf.TokenType[name] for name in types])

    return write(path, {}, keys)


def test_gguf_vocabulary(tmp_path):
    path = write_gguf(tmp_path / "a.gguf", "llama", [token["piece"] for token in TYPED], TYPES)
    assert report("vocabulary", path) == {"source": "GGUF", "tokens": TYPED}
    path = write_gguf(tmp_path / "b.gguf", "gpt2", [f"Ġ{number}Ċ" for number in range(500)], ["NORMAL"] * 500)
    assert [token["text"] for token in tokens_of(path)] == [f" {number}\n" for number in range(500)]


def test_sentencepiece_and_tiktoken(bare):
    model = sentencepiece.ModelProto()
    for token, kind in zip(TYPED, TYPES, strict=True):
        model.pieces.add(piece=token["piece"], score=-1, type=kind)
    (bare / "tokenizer.model").write_bytes(model.SerializeToString())
    assert tokens_of(bare) == TYPED
    pieces = [base64.b64encode(text).decode() for text in (b"!", b" a", b" the", b"\xe2\x80")]
    (bare / "tokenizer.model").write_text("".join(f"{piece} {number}\n" for number, piece in enumerate(pieces)))
    assert [token["text"] for token in tokens_of(bare)] == ["!", " a", " the", r"\xe2\x80"]


def test_search_and_escaping(bare):
    (bare / "vocab.txt").write_bytes("\ufeffother\r\nTHE\r\nthe\r\n12\r\n\x1b[2J\r\n".encode())
    assert [token["piece"] for token in tokens_of(bare, "--search", "the")] == ["the", "THE", "other"]
    assert [token["id"] for token in tokens_of(bare, "--search", "2")] == [2, 3, 4]
    assert tokens_of(bare, "--search", "absent") == []
    assert "\x1b" not in run("vocabulary", bare).stdout


def test_sample_vocabulary():
    assert {token["piece"]: token["id"] for token in tokens_of(SAMPLE)} == AutoTokenizer.from_pretrained(
        SAMPLE
    ).get_vocab()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.txt", b"", "has no vocabulary"),
        ("tokenizer.json", b'{"model": ', "not valid JSON"),
        ("tokenizer.json", b'{"model": 3}', "no model.vocab"),
        ("tokenizer.json", b'{"model": {"vocab": [[]]}}', "has no text"),
        ("vocab.json", b'{"a": -1}', "no valid id"),
        ("vocab.txt", b"", "is empty"),
        ("vocab.json", b"{}", "no tokens"),
        ("vocab.txt", b"caf\xe9\n", "not UTF-8"),
        ("tokenizer.model", b"\x0a\x7fabc", "SentencePiece"),
        ("tokenizer.model", b"IQ== 0\n?? 1\n", "line 2"),
        ("spiece.model", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_broken_vocabulary(bare, name, content, cause):
    (bare / name).write_bytes(content)
    assert cause in run("vocabulary", bare, status=1).stderr
