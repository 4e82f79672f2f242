"""A picture's embeddings as llama.cpp's libmtmd computes them."""

import ctypes
import subprocess
import sys
from ctypes import POINTER, byref, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np


class ModelParams(ctypes.Structure):
    """Passed on unread, and at least as large as llama_model_params."""

    _fields_ = (("fields", c_void_p * 32),)


class ContextParams(ctypes.Structure):
    _fields_ = (
        ("flags", c_bool * 2),
        ("threads", c_int),
        ("markers", c_char_p * 2),
        ("flash_attention", c_int),
        ("warms_up", c_bool),
        ("least_tokens", c_int),
        ("most_tokens", c_int),
        ("callback", c_void_p * 2),
    )


class Text(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("adds_special", c_bool), ("parses_special", c_bool))


def encode(installed, model_path, mmproj_path, picture):
    library = ctypes.CDLL(str(installed / "lib/libmtmd.so"))

    def call(name, result, *args):
        function = getattr(library, name)
        function.restype = result
        value = function(*args)
        assert result is not c_void_p or value, f"{name} failed"
        return c_void_p(value) if result is c_void_p else value

    model = call(
        "llama_model_load_from_file", c_void_p, bytes(model_path), call("llama_model_default_params", ModelParams)
    )
    params = call("mtmd_context_params_default", ContextParams)
    params.threads, params.flash_attention, params.warms_up, params.least_tokens = 1, 0, False, 1
    context = call("mtmd_init_from_file", c_void_p, bytes(mmproj_path), model, params)
    bitmap = call("mtmd_bitmap_init", c_void_p, picture.shape[1], picture.shape[0], picture.tobytes())
    chunks, text = call("mtmd_input_chunks_init", c_void_p), Text(call("mtmd_default_marker", c_char_p), False, True)
    assert call("mtmd_tokenize", c_int, context, chunks, byref(text), byref(bitmap), c_size_t(1)) == 0
    chunk = call("mtmd_input_chunks_get", c_void_p, chunks, c_size_t(1))  # Between the texts that mark a picture
    assert call("mtmd_encode_chunk", c_int, context, chunk) == 0
    shape = call("mtmd_input_chunk_get_n_tokens", c_size_t, chunk), call("llama_model_n_embd_inp", c_int, model)
    return np.ctypeslib.as_array(call("mtmd_get_output_embd", POINTER(c_float), context), shape)


def embedded_by_llama(installed, model_path, mmproj_path, picture):
    """In a process of its own, since libmtmd aborts on what it cannot run and brings its own OpenMP."""
    saved = model_path.with_name("picture.npy")
    np.save(saved, picture)
    command = [sys.executable, __file__, installed, model_path, mmproj_path, saved]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    return np.load(saved)


if __name__ == "__main__":
    *paths, saved = map(Path, sys.argv[1:])
    np.save(saved, encode(*paths, np.load(saved)))
