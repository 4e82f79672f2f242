"""Importance matrices and the codebook types, judged by llama.cpp's programs and library."""

import hashlib
import json
import struct

import gguf
import numpy as np
import pytest
from gguf_harness import write, write_importance
from harness import SAMPLE, apply, run
from llama_harness import STORY, GgmlLibrary, keys_of, scored_by_llama, stored

CODEBOOKS = ["iq3_s", "iq3_xxs", "iq2_s", "iq2_xs", "iq2_xxs", "iq1_m", "iq1_s"]
OTHERS = ["q8_0", "q6_K", "q5_K", "q5_1", "q5_0", "q4_K", "q4_1", "q4_0", "q3_K", "q2_K", "iq4_nl", "iq4_xs"]
UP = "blk.0.ffn_up.weight"
RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.normal(0, 0.02, (32, 768)).astype(np.float32)
SQUARES = RANDOM.lognormal(0, 1.5, 768).astype(np.float32)


def model_of(folder, tensors):
    return write(folder / "in.gguf", tensors, lambda writer: writer.add_block_count(len(tensors)))


def quantized(source, kind, *options):
    output = source.with_name("out.gguf")
    run("quantize", source, "-o", output, "--type", "q8_0", "--tensor-type", f"*={kind}", "--force", *options)
    return {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in gguf.GGUFReader(output).tensors}


def weighted_error(values, weight, squares):
    return np.sum((values.astype(np.float64) - weight) ** 2 * squares)


def dat_bytes(entries):
    parts = [struct.pack("<i", len(entries))]
    for name, means in entries.items():
        parts += [struct.pack("<i", len(name)), name.encode(), struct.pack("<2i", 1, means.size), means.tobytes()]
    return b"".join(parts)


@pytest.mark.parametrize("kind", CODEBOOKS + OTHERS)
def test_no_more_weighted_error_than_llama_cpp(kind, tmp_path):
    random, ggml = np.random.default_rng(1), GgmlLibrary()
    even = np.ones(768, np.float32)
    cases = [
        (WEIGHT, SQUARES),
        (WEIGHT, even),
        (0.02 * random.standard_t(4, WEIGHT.shape), SQUARES),
        (WEIGHT * (abs(WEIGHT) > 0.0135), SQUARES),
        (WEIGHT * random.lognormal(0, 0.7, 768), even),
        (WEIGHT, np.where(random.random(768) < 0.01, 1e3, 1) * SQUARES),
        (WEIGHT / 20, SQUARES * 1e-6),
    ]
    cases = {f"blk.{at}.ffn_up.weight": [each.astype(np.float32) for each in case] for at, case in enumerate(cases)}
    source = model_of(tmp_path, {name: case[0] for name, case in cases.items()})
    matrix = write_importance(tmp_path / "matrix", {name: case[1] for name, case in cases.items()})
    ours = quantized(source, kind, "--imatrix", matrix)
    shares = [
        weighted_error(ours[name], weight, squares)
        / weighted_error(ggml.decode(kind, ggml.encode(kind, weight, squares)), weight, squares)
        for name, (weight, squares) in cases.items()
    ]
    assert max(shares) <= (1 if kind in CODEBOOKS else 1.01), shares


def test_each_expert_has_its_own_row_and_few_tokens_do_no_harm(tmp_path):
    name, stack = "blk.0.ffn_down_exps.weight", np.stack([np.tile(WEIGHT, (3, 1))] * 4)
    one_token = (np.random.default_rng(1).normal(size=768) ** 2).astype(np.float32)
    sums = np.stack([SQUARES, SQUARES[::-1], one_token, 0 * SQUARES])
    source = model_of(tmp_path, {name: stack})
    matrix = write_importance(tmp_path / "matrix", {name: sums}, [1e4, 1e4, 1, 0])
    ours, nearest = quantized(source, "q3_k", "--imatrix", matrix)[name], quantized(source, "q3_k")[name]
    for expert, squares, share in [(0, SQUARES, 0.7), (1, SQUARES[::-1], 0.7), (2, 1, 1), (3, 1, 1)]:
        errors = [weighted_error(each[expert], stack[expert], squares) for each in (ours, nearest)]
        assert errors[0] < share * errors[1], expert


def test_both_forms_of_llama_imatrix(llama, tmp_path):
    source, text = tmp_path / "in.gguf", tmp_path / "private-text.txt"
    text.write_text(STORY)
    run("convert", SAMPLE, "-o", source)
    errors = []
    for form in ("gguf", "dat"):
        matrix, output = tmp_path / f"private.{form}", tmp_path / f"from-{form}.gguf"
        llama("imatrix", "-m", source, "-f", text, "-c", 64, "-t", 1, "-o", matrix, "--output-format", form, "--no-ppl")
        assert "lacks" not in run("quantize", SAMPLE, "-o", output, "--type", "iq3_xs", "--imatrix", matrix).stderr
        keys = keys_of(output)
        assert keys["weightscope.calibration.method"][1] == "importance"
        assert keys["weightscope.calibration.hash"][1] == hashlib.sha256(matrix.read_bytes()).hexdigest()
        assert b"private" not in output.read_bytes()
        errors.append(scored_by_llama(llama, output, STORY, 64, tmp_path))
    assert errors[0] == pytest.approx(errors[1], rel=0.05)
    assert errors[0] < 1.2 * scored_by_llama(llama, source, STORY, 64, tmp_path)
    run("quantize", output, "-o", source, "--type", "q8_0", "--force")
    assert not any("calibration" in key for key in keys_of(source))


def test_a_recipe_holds_the_method_and_the_matrix(tmp_path):
    source, matrix = model_of(tmp_path, {UP: WEIGHT}), write_importance(tmp_path / "matrix.gguf", {UP: SQUARES})
    options = ["--type", "iq2_xs", "--method", "importance", "--imatrix", matrix]
    run("quantize", source, "-o", tmp_path / "a.gguf", *options, "--threads", 1, "--save-recipe", tmp_path / "r.json")
    steps = json.loads((tmp_path / "r.json").read_text())["steps"]
    assert steps == [{"step": "quantize", "type": "iq2_xs", "method": "importance", "imatrix": str(matrix)}]
    apply(source, tmp_path / "b.gguf", steps, "--threads", 3)
    assert stored(tmp_path / "a.gguf") == stored(tmp_path / "b.gguf")
    before = matrix.read_bytes()
    run("quantize", source, "-o", matrix, *options, "--force", status=1)
    assert matrix.read_bytes() == before


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({UP: SQUARES[:512]}, "has 512 inputs for 'blk.0.ffn_up.weight', which has 768"),
        ({"other.weight": SQUARES}, "names none of this model's tensors"),
        ({UP: SQUARES, "blk.1.ffn_up.weight": SQUARES}, "this model has 1 layer"),
        ({UP: SQUARES}, "it lacks 'blk.0.ffn_gate.weight', and iq2_xxs is unusable without"),
        ({UP: SQUARES, "blk.0.ffn_gate.weight": -SQUARES}, "no sum of squares can be"),
        ({UP: SQUARES, "blk.0.ffn_gate.weight": np.nan * SQUARES}, "no sum of squares can be"),
    ],
)
def test_a_matrix_that_does_not_fit_is_refused(entries, cause, tmp_path):
    source, output = model_of(tmp_path, {UP: WEIGHT, "blk.0.ffn_gate.weight": WEIGHT}), tmp_path / "out.gguf"
    (tmp_path / "old").write_bytes(dat_bytes(entries))
    for matrix in (write_importance(tmp_path / "new", entries), tmp_path / "old"):
        assert cause in run("quantize", source, "-o", output, "--type", "iq2_xxs", "--imatrix", matrix, status=1).stderr
        assert not output.exists()


def test_other_files_and_options_that_conflict(tmp_path):
    source = model_of(tmp_path, {UP: WEIGHT, "blk.0.ffn_gate.weight": WEIGHT})
    matrix, common = write_importance(tmp_path / "matrix", {UP: SQUARES}), ["quantize", source, "--dry-run"]
    for other in (source, SAMPLE / "config.json", SAMPLE / "model.safetensors"):
        assert "not an importance matrix" in run(*common, "--type", "q4_0", "--imatrix", other, status=1).stderr
    assert "lacks blk.0.ffn_gate.weight" in run(*common, "--type", "q4_0", "--imatrix", matrix).stderr
    for options, cause in [
        (["--type", "q4_0", "--method", "nearest", "--imatrix", matrix], "does not use an importance matrix"),
        (["--type", "nf4", "--imatrix", matrix], "Only llama.cpp's types"),
        (["--type", "iq1_s", "--method", "nearest"], "unusable without calibration"),
        (["--type", "q4_0", "--tensor-type", "*=iq2_s", "--method", "nearest"], "unusable without calibration"),
    ]:
        assert cause in run(*common, *options, status=2).stderr
