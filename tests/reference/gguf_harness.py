"""Writes GGUF files with gguf-py."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type


def write(path, tensors, keys=lambda writer: None, architecture="llama", **options):
    """A tensor is an array, or a pair of its bytes and its type."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    keys(writer)
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def rewrite(source, path, change):
    """Copies a GGUF of float32 tensors, after `change` has edited its architecture's keys and its tensors."""
    reader = gguf.GGUFReader(source)
    architecture = reader.fields["general.architecture"].contents()
    fields = {key: field for key, field in reader.fields.items() if not key.startswith(("GGUF.", "general."))}
    own = {key.partition(".")[2]: fields.pop(key).contents() for key in list(fields) if key.startswith(architecture)}
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    change(own, tensors)

    def keys(writer):
        for key, field in fields.items():
            writer.add_key_value(key, field.contents(), *field.types[:2])
        for key, value in own.items():
            writer.add_key_value(f"{architecture}.{key}", value, gguf.GGUFValueType.get_type(value))

    return write(path, {name: np.ascontiguousarray(data) for name, data in tensors.items()}, keys, architecture)


def random_blocks(name, rows=3, columns=512):
    elements, size = gguf.GGML_QUANT_SIZES[Type[name]]
    return np.random.default_rng(0).integers(0, 256, (rows, columns // elements * size), np.uint8), Type[name]


def plain_tensors():
    values = np.random.default_rng(0).normal(size=(2, 3, 5)) * 50
    return {f"{kind}.weight": values.astype(kind) for kind in ["f2", "f4", "f8", "i1", "i2", "i4", "i8"]}


def rotary_pairs(weight, heads):
    """The row order that llama.cpp's converter gives to Llama's queries and keys."""
    return weight.reshape(heads, 2, -1, *weight.shape[1:]).swapaxes(1, 2).reshape(weight.shape)


def write_decoder(path, model, kind=Type.F32, keys=lambda writer: None, more=None):
    config = model.config
    architecture = {name: key for key, name in gguf.MODEL_ARCH_NAMES.items()}[config.model_type]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    tensors = dict(more or {})
    for name, parameter in model.named_parameters():
        value = parameter.detach().numpy()
        if config.model_type == "llama" and ("q_proj" in name or "k_proj" in name):
            value = rotary_pairs(value, config.num_attention_heads if "q_proj" in name else config.num_key_value_heads)
        value = np.ascontiguousarray(value.T if ".c_" in name else value)
        tensors[names.get_name(name, (".weight", ".bias"))] = (
            (gguf.quantize(value, kind), kind) if value.ndim == 2 else value
        )

    def all_keys(writer):
        writer.add_embedding_length(config.hidden_size)
        writer.add_block_count(config.num_hidden_layers)
        writer.add_head_count(config.num_attention_heads)
        writer.add_context_length(config.max_position_embeddings)
        if config.model_type == "gpt2":
            writer.add_layer_norm_eps(config.layer_norm_epsilon)
        else:
            writer.add_feed_forward_length(config.intermediate_size)
            writer.add_vocab_size(config.vocab_size)
            writer.add_head_count_kv(config.num_key_value_heads)
            writer.add_key_length(config.head_dim)
            writer.add_layer_norm_rms_eps(config.rms_norm_eps)
            writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
        keys(writer)

    return write(path, tensors, all_keys, config.model_type)


def write_importance(path, means, counts=None):
    """An importance matrix, from the mean squares of each weight's inputs, with a row for each expert."""
    tensors = {}
    for name, values in means.items():
        rows = np.atleast_2d(values)
        tokens = np.array(counts or [2**15] * len(rows), np.float32)[:, None]
        tensors |= {f"{name}.in_sum2": rows * tokens, f"{name}.counts": tokens}

    def keys(writer):
        writer.add_array("imatrix.datasets", ["text"])
        writer.add_uint32("imatrix.chunk_count", 64)
        writer.add_uint32("imatrix.chunk_size", 512)

    return write(path, tensors, keys)
