"""Small whole files of every kind, for the fuzzers to start from. targets.cpp says which files make up an input."""

import base64
import io
import json
import struct
import tempfile
import warnings
import zipfile
from pathlib import Path

import gguf
import numpy as np
import onnx
import sentencepiece
import torch
from safetensors.torch import save
from torch import nn
from torch.distributed import checkpoint, tensor
from torch.nn.utils import prune
from torch.testing._internal.distributed.fake_pg import FakeStore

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


def octets(*shape):
    return torch.randint(100, shape, dtype=torch.uint8)


def safetensors_seeds():
    def described(name):
        return torch.tensor(list(json.dumps({"format": name, "convrot_groupsize": 4}).encode()), dtype=torch.uint8)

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
        packed({"quant_method": "mxfp4"}, w_blocks=octets(2, 3, 1, 16), w_scales=octets(2, 3, 1)),
        packed(
            {}, weight=octets(3, 16), weight_scale=octets(3, 2).view(torch.float8_e4m3fn), weight_scale_2=torch.rand(())
        ),
        packed({"quant_method": "compressed-tensors"}, weight_packed=octets(3, 16), weight_scale=octets(3, 1)),
        packed(
            {},
            weight=octets(3, 16),
            weight_scale=octets(128, 4),
            weight_scale_2=torch.rand(()),
            comfy_quant=described("nvfp4"),
        ),
        packed(
            {},
            weight=octets(3, 8).char(),
            weight_s_rel=octets(3, 2),
            weight_s_channel=torch.rand(3),
            weight_codebook=torch.rand(16),
            weight_correction=torch.rand(2, 3),
            comfy_quant=described("asym_w4a8_int8"),
        ),
        packed(
            {"mode": "affine", "bits": 3, "group_size": 32},
            weight=words(2, 3).view(torch.uint32),
            scales=torch.rand(2, 1),
            biases=torch.rand(2, 1),
        ),
        packed({"quant_method": "exl3"}, trellis=torch.ones(1, 2, 16).short(), suh=torch.ones(16)),
        folder(
            save(
                {
                    "l._weight_qdata": octets(3, 4).char(),
                    "l._weight_scale": torch.rand(2, 3),
                    "l._weight_zero_point": torch.rand(2, 3),
                },
                {"l.weight": '{"_type": "Int4Tensor", "_data": {"shape": [3, 8]}}'},
            )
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


def onnx_seeds(scratch):
    def array(name, values):
        return onnx.numpy_helper.from_array(values.numpy(), name)

    node, made = onnx.helper.make_node, onnx.helper.make_tensor
    tensors = [
        array("q", octets(2, 1, 8)),
        array("s", torch.rand(2)),
        array("onnx::MatMul_1", torch.rand(20, 20)),
        array("z", octets(2)),
    ]
    tensors += [
        made("w_quantized", onnx.TensorProto.INT4, [3, 2], range(6)),
        made("w_scale", onnx.TensorProto.FLOAT, [2], [1, 2]),
    ]
    nodes = [
        node("MatMulNBits", ["x", "q", "s", "z"], ["y"], K=16, N=2, block_size=16),
        node("MatMulInteger", ["x", "w_quantized"], ["i"]),
    ]
    nodes += [
        node(
            "If",
            ["c"],
            ["o"],
            then_branch=onnx.helper.make_graph(
                [node("MatMul", ["x", "onnx::MatMul_1"], ["m"], "/fc/MatMul")], "b", [], []
            ),
        )
    ]
    sparse = onnx.helper.make_sparse_tensor(
        array("sparse", torch.rand(2)), array("", torch.tensor([[0, 1], [1, 0]])), [2, 2]
    )
    model = onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [], [], tensors, sparse_initializer=[sparse]))
    onnx.save(model, scratch / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    return [folder((scratch / "model.onnx").read_bytes(), (scratch / "model.onnx.data").read_bytes())]


def small_program():
    return torch.export.export(nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).eval(), (torch.ones(2, 2),))


def zip_of(entries):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return without_checksums(stream.getvalue())


def pt2_seeds():
    exported = zipfile.ZipFile(io.BytesIO(written(torch.export.save, small_program(), ...)))
    fields = {
        "name": '"w"',
        "dtype": "cached_torch_dtype_float32",
        "offset": 0,
        "data_size": 24,
        "shape": "{2, 3}",
        "stride": "{3, 1}",
        "layout": "strided",
    }
    source = "".join(f"constants_info_[0].{key} = {value};\n" for key, value in fields.items())
    # The least of a shared library: a header, sections for symbols and their names, and the constants' two ends.
    names = b"_binary_constants_bin_start\0_binary_constants_bin_end\0"
    library = (
        struct.pack("<5s35xQ12xH2x", b"\x7fELF\2", 64, 2)
        + struct.pack("<4xI16xQQI20x", 11, 192, 48, 1)
        + struct.pack("<24xQQ24x", 240, len(names))
    )
    library += struct.pack("<I2xHQ8x", 0, 1, 0) + struct.pack("<I2xHQ8x", 28, 1, 24) + names
    return [
        zip_of(
            {
                name: exported.read(name)
                for name in exported.namelist()
                if "/weights/" in name or "archive_format" in name
            }
        ),
        zip_of({"a/data/aotinductor/m/a.cpp": source, "a/data/aotinductor/m/a.so": library}),
    ]


def executorch_seeds(scratch):
    from executorch import exir

    programs = [
        exir.to_edge(small_program()).to_executorch(exir.ExecutorchBackendConfig(external_constants=apart))
        for apart in (False, True)
    ]
    programs[1].write_tensor_data_to_file(str(scratch))
    return [programs[0].buffer, folder(programs[1].buffer, next(scratch.glob("*.ptd")).read_bytes())]


def zero3_ranks(parameters):
    """The files of two ranks, with only the keys that joining needs."""
    shapes = {
        "param_shapes": [{name: values.shape for name, values in parameters.items()}],
        "shared_params": {"tied": next(iter(parameters))},
    }
    files = {f"zero_pp_rank_{rank}_mp_rank_00_model_states.pt": shapes for rank in range(2)}
    for rank in range(2):
        flat = torch.cat([values.flatten().chunk(2)[rank] for values in parameters.values()])
        files[f"zero_pp_rank_{rank}_mp_rank_00_optim_states.pt"] = {
            "optimizer_state_dict": {"partition_count": 2, "fp32_flat_groups": [flat]}
        }
    return {name: written(torch.save, state, ...) for name, state in files.items()}


def zero_seeds():
    model = {"param_shapes": [{"a": (2, 3), "b": (1,)}], "buffer_names": ["n"], "module": {"n": torch.ones(1)}}
    model |= {"frozen_param_shapes": {"f": (2,)}, "frozen_param_fragments": {"f": torch.ones(2)}}
    rank = {"optimizer_state_dict": {"partition_count": [2], "single_partition_of_fp32_groups": [torch.ones(4)]}}
    model, rank = (without_checksums(written(torch.save, state, ...)) for state in (model, rank))
    return [
        folder(model, b"", b"", rank, rank),
        folder(b"", *map(without_checksums, zero3_ranks({"a": torch.ones(2, 3), "b": torch.ones(4)}).values())),
    ]


def fsdp_seeds():
    ranks = []
    for rank in range(2):
        torch.distributed.init_process_group("fake", rank=rank, world_size=2, store=FakeStore())
        mesh = tensor.init_device_mesh("cpu", (1, 2))
        share = tensor.distribute_tensor(
            torch.ones(3, 2), mesh, [tensor.Replicate(), tensor.Shard(0)], src_data_rank=None
        )
        ranks.append(without_checksums(written(torch.save, {"a": share, "b": torch.ones(2, 2)}, ...)))
        torch.distributed.destroy_process_group()
    return [folder(*ranks)]


def pipeline_seeds():
    unet = save(
        {
            "mid_block.attentions.0.to_q.weight": torch.ones(3, 2),
            "down_blocks.0.resnets.0.conv1.weight": torch.ones(2, 2, 1, 1),
        }
    )
    name = "lora_unet_middle_block_1_to_q"
    lora = save(
        {
            f"{name}.lora_down.weight": torch.ones(1, 2),
            f"{name}.lora_up.weight": torch.ones(3, 1),
            f"{name}.alpha": torch.ones(()),
        }
    )
    return [
        folder({"_class_name": "P", "unet": ["diffusers", "U"], "vae": [None, None]}, {"_class_name": "U"}, unet, lora)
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
            "onnx": onnx_seeds(Path(scratch)),
            "pt2": pt2_seeds(),
            "executorch": executorch_seeds(Path(scratch)),
            "zero": zero_seeds(),
            "fsdp": fsdp_seeds(),
            "pipeline": pipeline_seeds(),
        }
    for target, inputs in seeds.items():
        (root / target).mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (root / target / str(number)).write_bytes(data)
