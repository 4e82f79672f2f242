"""Small whole files of every kind, for the fuzzers to start from. targets.cpp says which files make up an input."""

import base64
import io
import json
import tempfile
import warnings
import zipfile
from pathlib import Path

import gguf
import numpy as np
import sentencepiece
import torch
from safetensors.torch import save
from torch import nn
from torch.distributed import checkpoint
from torch.nn.utils import prune

SEPARATOR = b"\n--next-file--\n"
LLAMA = {"attn_q": "attention.wq", "attn_k": "attention.wk", "attn_v": "attention.wv", "attn_output": "attention.wo"}
LLAMA |= {"ffn_gate": "feed_forward.w1", "ffn_down": "feed_forward.w2", "ffn_up": "feed_forward.w3"}


class Marked(torch.Tensor):
    pass


def folder(*files):
    return SEPARATOR.join(json.dumps(file).encode() if isinstance(file, dict) else file for file in files)


def written(write, *args, **options):
    stream = io.BytesIO()
    write(*(stream if argument is ... else argument for argument in args), **options)
    return stream.getvalue()


def words(*shape):
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def safetensors_seeds():
    def packed(config, **parts):
        return folder(save({f"l.0.{name}": part for name, part in parts.items()}), {"quantization_config": config})

    def four_bit(**state):
        text = json.dumps({"blocksize": 64, "dtype": "float16", "shape": [2, 64]} | state).encode()
        parts = {"weight": torch.ones(64, 1, dtype=torch.uint8), "weight.quant_map": torch.rand(16)}
        return parts | {"weight.quant_state.bitsandbytes__nf4": torch.tensor(list(text), dtype=torch.uint8)}

    tied = {"wte.weight": torch.ones(3, 2), "lm_head.weight": torch.ones(3, 2), "n": torch.arange(2)}
    nested = {"weight.absmax": torch.ones(2, dtype=torch.uint8), "weight.nested_absmax": torch.rand(1)}
    nested |= {"weight.nested_quant_map": torch.rand(256)} | four_bit(nested_blocksize=256, nested_offset=0.1)
    gptq = {"qweight": words(2, 8), "qzeros": words(2, 1), "scales": torch.rand(2, 8).half()}
    integers = {"weight_packed": words(3, 2), "weight_scale": torch.rand(3, 2), "weight_shape": torch.tensor([3, 16])}
    return [
        folder(save(tied, {"weightscope.ties": '{"lm_head.weight": "wte.weight"}'})),
        folder(save(tied), {"model_type": "gpt2", "vocab_size": 3, "torch_dtype": "float16"}),
        folder(save({"f4": torch.ones(2, 2, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)})),
        packed({"load_in_4bit": True}, **four_bit(), **{"weight.absmax": torch.rand(2)}),
        packed({}, **nested),
        packed({}, weight=torch.ones(2, 3, dtype=torch.int8), SCB=torch.rand(2), weight_format=torch.tensor(0)),
        packed({"quant_method": "gptq", "bits": 4}, **gptq, g_idx=torch.arange(16, dtype=torch.int32) % 2),
        packed({"quant_method": "awq", "group_size": 4}, **gptq | {"qweight": words(8, 1)}),
        packed({"quant_method": "compressed-tensors", "g": {"num_bits": 4}}, **integers, weight_zero_point=words(1, 2)),
        packed(
            {"quant_method": "fp8", "weight_block_size": [4, 4]},
            weight=torch.rand(5, 6).to(torch.float8_e4m3fn),
            weight_scale_inv=torch.rand(2, 2),
        ),
    ]


def gguf_seeds(scratch):
    def write(fill, **options):
        writer = gguf.GGUFWriter(scratch / "model.gguf", "llama", **options)
        fill(writer)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        files = sorted(scratch.glob("*.gguf"))
        parts = [file.read_bytes() for file in files]
        for file in files:
            file.unlink()
        return folder(*parts)

    def llama(writer):
        for key, size in {
            "embedding_length": 4,
            "block_count": 1,
            "attention.head_count": 1,
            "context_length": 9,
        }.items():
            writer.add_uint32(f"llama.{key}", size)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_array("tokenizer.ggml.tokens", list("abcdefghijk"))
        writer.add_array("nested", [[1, 2], [3]])
        for name in ["token_embd", *(f"blk.0.{name}" for name in LLAMA)]:
            writer.add_tensor(f"{name}.weight", np.ones((4, 4), np.float16))
        for name, size in {"output_norm": 4, "blk.0.attn_norm": 4, "blk.0.ffn_norm": 4, "rope_freqs": 2}.items():
            writer.add_tensor(f"{name}.weight", np.ones(size, np.float32))

    def blocks(writer):
        for kind, (elements, size) in gguf.GGML_QUANT_SIZES.items():
            if elements > 1:
                writer.add_tensor(kind.name, np.ones((1, size), np.uint8), raw_dtype=kind)

    return [
        write(llama),
        write(llama, split_max_tensors=6),
        write(blocks),
        write(blocks, endianess=gguf.GGUFEndian.BIG),
    ]


def pickled_objects():
    matrix = torch.eye(4)
    network = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    pruned = prune.l1_unstructured(nn.Linear(2, 2), "weight", 0.5)
    rows = [torch.rand(1, 2), torch.rand(2, 2)]
    return [
        {"a": matrix.t(), "b": [matrix[1], 2.5, None], 3: matrix.to(torch.float8_e5m2), "m": matrix.to("meta")},
        network,
        {"state": pruned.state_dict(), "array": np.ones((2, 3), order="F"), "sub": matrix.as_subclass(Marked)},
        [matrix.to_sparse(), matrix.to_sparse_csc(), matrix.expand(2, 4, 4).to_sparse_bsr((2, 2))],
        [torch.nested.nested_tensor(rows), torch.nested.nested_tensor(rows, layout=torch.jagged)],
        {"fc._packed_params": torch.quantize_per_tensor(matrix, 0.1, 1, torch.qint8)},
        torch.quantize_per_channel(matrix, torch.rand(4), torch.arange(4), 1, torch.quint8),
    ]


def without_checksums(data):
    """Stored, and with the checksums that mean none, so that a mutation reaches the parsers behind them."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(stream, "w") as copy:
        for name in source.namelist():
            if not name.endswith(("debug_pkl", "serialization_id")):
                copy.writestr(name, source.read(name))
        checksums = [entry.CRC.to_bytes(4, "little") for entry in copy.infolist()]
    data = stream.getvalue()
    for checksum in checksums:
        data = data.replace(checksum, bytes(4))
    return data


def zip_seeds():
    whole = written(torch.save, pickled_objects()[0], ...)
    script = written(torch.jit.save, torch.jit.script(nn.Sequential(nn.Linear(2, 2))), ...)
    arrays = {"a": np.ones((2, 3), ">f4", order="F"), "text": np.array(["x"])}
    return [
        whole,
        whole[:-700],
        script,
        without_checksums(script),
        without_checksums(written(torch.save, pickled_objects()[4], ...)),
        written(np.savez_compressed, ..., **arrays),
        without_checksums(written(np.savez, ..., **arrays)),
    ]


def distributed_seeds(scratch):
    torch.serialization.set_crc32_options(False)
    try:
        checkpoint.save({"model": {"w": torch.rand(2, 3), "s": torch.tensor(1)}, "step": 3}, checkpoint_id=scratch)
    finally:
        torch.serialization.set_crc32_options(True)
    return [folder((scratch / ".metadata").read_bytes(), (scratch / "__0_0.distcp").read_bytes())]


def folder_seeds():
    shards = [{"model.embed_tokens.weight": torch.ones(5, 2)}, {"model.layers.0.q_proj.weight": torch.ones(2, 2)}]
    index = {name: f"model-0000{n + 1}-of-00002.safetensors" for n, shard in enumerate(shards) for name in shard}
    base = [{"model_type": "llama", "tie_word_embeddings": True}, {"weight_map": index}, *map(save, shards)]
    rank = {
        f"layers.0.{name}.weight": torch.ones((4, 2) if name[-2:] in ("wo", "w2") else (2, 4))
        for name in LLAMA.values()
    }
    rank |= {f"{name}norm.weight": torch.ones(4) for name in ("", "layers.0.attention_", "layers.0.ffn_")}
    rank |= {"tok_embeddings.weight": torch.ones(3, 2)}
    params = {"dim": 4, "n_layers": 1, "n_heads": 2, "n_kv_heads": 2, "use_scaled_rope": True}
    adapter = {"model.layers.0.q_proj.lora_A.weight": torch.ones(1, 2), "score.weight": torch.ones(1, 2)}
    adapter |= {"lm_head.weight": torch.ones(6, 2), "model.embed_tokens.base_layer.weight": torch.ones(6, 2)}
    settings = {"peft_type": "LORA", "task_type": "SEQ_CLS", "modules_to_save": ["score"], "bias": "all"}
    return [
        folder(*base),
        folder(*[b""] * 4, params, save(rank), save(rank)),
        folder(*base, b"", b"", b"", settings, save({f"base_model.model.{n}": t for n, t in adapter.items()})),
    ]


def tokenizer_seeds():
    def model(rows, kind="llama"):
        return save({"embed_tokens.weight": torch.ones(rows, 1).half()}), {"model_type": kind, "vocab_size": rows}

    def trained(algorithm, rules):
        options = {"model_type": algorithm, "vocab_size": 12, "hard_vocab_limit": False, "minloglevel": 2}
        options |= {"user_defined_symbols": "12", "normalization_rule_tsv": rules}
        train = sentencepiece.SentencePieceTrainer.train
        return written(lambda out: train(sentence_iterator=iter(["ab abab é"]), model_writer=out, **options), ...)

    ids = {"<s>": 0, "a": 1, "b": 2, "ab": 3, "Ġ": 4, "▁": 5, "<0x0A>": 6}
    bpe = {"type": "BPE", "vocab": ids, "merges": [["a", "b"]], "unk_token": "<s>", "byte_fallback": True}
    start = {
        "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"s": {"ids": [0]}},
    }
    common = {"model": bpe, "post_processor": {"type": "TemplateProcessing"} | start}
    common |= {"added_tokens": [{"id": 7, "content": "é", "lstrip": True, "rstrip": True, "single_word": True}]}
    split = {"type": "Split", "pattern": {"Regex": r"\p{N}{1,3}|[^\s,]+|\s+(?!\S)"}, "behavior": "Isolated"}
    byte_level = {"type": "Sequence", "pretokenizers": [split, {"type": "ByteLevel"}]}
    replace = {"type": "Replace", "pattern": {"String": ","}, "content": " "}
    ranks = b"".join(b"%s %d\n" % (base64.b64encode(bytes([byte])), byte) for byte in range(256))
    config = {"add_bos_token": True, "bos_token": "<s>", "added_tokens_decoder": {"12": {"content": "é"}}}
    with tempfile.NamedTemporaryFile("w") as rules:
        print("65 301\tE9\nA\t20", file=rules, flush=True)
        pieces = [folder(*model(13), trained(algorithm, rules.name), b"", config) for algorithm in ("bpe", "unigram")]
    return [
        *pieces,
        folder(*model(8), common | {"normalizer": {"type": "NFC"}, "pre_tokenizer": byte_level}),
        folder(*model(8), common | {"normalizer": replace, "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"}}),
        folder(*model(13, "gpt2"), ids, b"#version: 0.2\na b\n", config),
        folder(*model(513), ranks + b"YWI= 256\n"),
    ]


def write_seeds(root):
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        seeds = {
            "safetensors": safetensors_seeds(),
            "gguf": gguf_seeds(Path(scratch)),
            "zip": zip_seeds(),
            "pickle": [
                written(torch.save, item, ..., pickle_protocol=protocol, _use_new_zipfile_serialization=False)
                for item in pickled_objects()
                for protocol in (2, 5)
            ],
            "npy": [written(np.save, ..., np.ones((2, 3), kind, order)) for kind, order in [(">f8", "F"), ("?", "C")]],
            "distributed": distributed_seeds(Path(scratch)),
            "folder": folder_seeds(),
            "tokenizer": tokenizer_seeds(),
        }
    for target, inputs in seeds.items():
        (root / target).mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (root / target / str(number)).write_bytes(data)
