"""Time `quantize` beside llama-quantize, as whole processes on the same bfloat16 GGUF and threads, writing to /dev/shm.

Peak memory is also taken on a model ten times the size. The exit status is 1 if a target is missed.

usage: ./dev bench gguf_types [--runs N] [--only codebooks]
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
import torch
from llama import llama_483m
from measure import parse_arguments, run_process, spread, verdict
from safetensors.torch import load_file

TYPES = ("q8_0", "q4_0", "q6_k", "q4_k_m")
CODEBOOKS = ("iq3_s", "iq3_xxs", "iq2_s", "iq2_xs", "iq2_xxs", "iq1_m", "iq1_s")
THREADS = str(len(os.sched_getaffinity(0)))
SPEED_RATIO_TARGET = 4
K_SPEED_RATIO_AIM = 10
MEMORY_TARGET_MB = 300
# Headers grow with the number of tensors, and the allocator's peak varies from run to run.
MEMORY_SLACK_MB = 2
RMSE_RATIO_LIMIT = 1.002


def llama_writer(path: Path, hidden: int, mlp: int, layers: int) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(2048)
    writer.add_embedding_length(hidden)
    writer.add_feed_forward_length(mlp)
    writer.add_head_count(32)
    writer.add_head_count_kv(4)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_vocab_size(32000)
    writer.add_tokenizer_model("none")
    return writer


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def bfloat16_gguf(models: Path) -> Path:
    path = models / "llama-483m.gguf"
    if not path.exists():
        writer = llama_writer(path.with_suffix(".part"), 2048, 5632, 8)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 8)
        for name, tensor in load_file(llama_483m(models) / "model.safetensors").items():
            new_name = str(names.get_name(name, try_suffixes=(".weight",)))
            if tensor.ndim == 1:
                writer.add_tensor(new_name, tensor.float().numpy())
            else:
                writer.add_tensor(new_name, tensor.view(torch.uint8).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16)
        finish(writer)
        path.with_suffix(".part").rename(path)
    return path


def write_tenfold(source: Path, path: Path) -> None:
    """4.8 billion weights, twice as wide and 26 layers deep. They are a hole in a sparse file."""
    layers = 26
    writer = llama_writer(path, 4096, 11264, layers)
    size = 0
    for tensor in gguf.GGUFReader(source).tensors:
        shape = [int(length) * (1 if length == 32000 else 2) for length in reversed(tensor.shape)]
        in_layers = [tensor.name.replace("blk.0.", f"blk.{layer}.") for layer in range(layers)]
        for name in in_layers if "blk.0." in tensor.name else [] if "blk." in tensor.name else [tensor.name]:
            length = int(np.prod(shape)) * gguf.GGML_QUANT_SIZES[tensor.tensor_type][1]
            writer.add_tensor_info(name, shape, np.dtype(np.float32), length, raw_dtype=tensor.tensor_type)
            size += length
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, -(-path.stat().st_size // 32) * 32 + size)


def require_same_work(source: Path, ours: Path, theirs: Path) -> None:
    def first_rows(tensor: gguf.ReaderTensor) -> np.ndarray:
        return np.asarray(gguf.dequantize(tensor.data[:256], tensor.tensor_type))

    actual, expected = ({each.name: each for each in gguf.GGUFReader(path).tensors} for path in (ours, theirs))
    for original in gguf.GGUFReader(source).tensors:
        pair = actual[original.name], expected[original.name]
        errors = [np.linalg.norm(first_rows(each) - first_rows(original)) for each in pair]
        if pair[0].tensor_type != pair[1].tensor_type or errors[0] > RMSE_RATIO_LIMIT * errors[1]:
            sys.exit(f"{original.name} has another type or more error than llama.cpp's, so the times mean nothing")


def codebook_results(program: Path, peer: Path, scratch: Path, runs: int) -> list[tuple[str, bool]]:
    """On 8 million bell-shaped weights with an uneven importance, since llama-quantize takes minutes for more."""
    random = np.random.default_rng(0)
    source, matrix, ours, theirs = (scratch / f"{name}.gguf" for name in ("small", "matrix", "ours", "theirs"))
    weights = {f"blk.{layer}.ffn_up.weight": random.normal(0, 0.02, (2048, 2048)).astype("f") for layer in range(2)}
    squares = {name: random.lognormal(0, 1.5, (1, 2048)).astype("f") for name in weights}
    model, importance = llama_writer(source, 2048, 2048, 2), gguf.GGUFWriter(matrix, "llama")
    importance.add_type("imatrix")
    importance.add_array("imatrix.datasets", ["random"])
    importance.add_uint32("imatrix.chunk_count", 1)
    importance.add_uint32("imatrix.chunk_size", 1 << 20)
    for name, values in weights.items():
        model.add_tensor(name, values)
        importance.add_tensor(f"{name}.in_sum2", squares[name] * (1 << 20))
        importance.add_tensor(f"{name}.counts", np.full((1, 1), 1 << 20, "f"))
    finish(model)
    finish(importance)

    def error_of(path: Path, kind: str) -> float:
        tensors = gguf.GGUFReader(path).tensors
        if {tensor.tensor_type.name.lower() for tensor in tensors} != {kind}:
            sys.exit(f"{path.name} is not all {kind}, so the times mean nothing")
        gaps = {each.name: gguf.dequantize(each.data, each.tensor_type) - weights[each.name] for each in tensors}
        return sum(float(np.sum(gap**2 * squares[name])) for name, gap in gaps.items())

    results = []
    for kind in CODEBOOKS:
        own: list[str | Path] = ["--imatrix", matrix, "--type", "q8_0", "--tensor-type", f"*={kind}", "--no-measure"]
        other: list[str | Path] = [
            "--imatrix",
            matrix,
            "--tensor-type",
            f"ffn_up={kind}",
            source,
            theirs,
            "q8_0",
            THREADS,
        ]
        ratio = statistics.median(
            run_process(peer, *other).seconds
            / run_process(program, "quantize", source, "-o", ours, *own, "--force").seconds
            for _ in range(runs)
        )
        share = error_of(ours, kind) / error_of(theirs, kind)
        text = f"{kind} (target {SPEED_RATIO_TARGET} times): {ratio:.1f} times faster, at {share:.2f} of the error"
        results.append((text, ratio >= SPEED_RATIO_TARGET and share <= 1))
    return results


def main() -> int:
    args = parse_arguments(__doc__, runs=3)
    peer = args.models.parent / "llama.cpp" / "bin" / "llama-quantize"
    if not peer.exists():
        sys.exit(f"{peer} is missing; ./dev bench installs it where micromamba is on the PATH")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        results = codebook_results(args.program, peer, Path(scratch), args.runs)
    if args.only == "codebooks":
        return verdict(results)
    source = bfloat16_gguf(args.models)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, tempfile.TemporaryDirectory(dir=args.models) as disk:
        ours, theirs, tenfold = Path(scratch) / "ours.gguf", Path(scratch) / "theirs.gguf", Path(disk) / "tenfold.gguf"
        for kind in TYPES:
            runs, peer_runs = [], []
            for _ in range(args.runs):
                theirs.unlink(missing_ok=True)
                peer_runs.append(run_process(peer, source, theirs, kind, THREADS))
                ours.unlink(missing_ok=True)
                runs.append(
                    run_process(args.program, "quantize", source, "-o", ours, "--type", kind, "--device", "cpu")
                )
            require_same_work(source, ours, theirs)
            seconds, peer_seconds = ([run.seconds for run in each] for each in (runs, peer_runs))
            ratio = statistics.median(peer_seconds) / statistics.median(seconds)
            peak_mb, peer_mb = (max(run.peak_mb for run in each) for each in (runs, peer_runs))
            text = f"{kind} (targets {SPEED_RATIO_TARGET} times, {MEMORY_TARGET_MB} MB): {spread(seconds)}"
            text += f" in {peak_mb:.0f} MB, {ratio:.1f} times faster than {spread(peer_seconds)} in {peer_mb:.0f} MB"
            if "_k" in kind and ratio < K_SPEED_RATIO_AIM:
                text += f"; short of the aim of {K_SPEED_RATIO_AIM}"
            results.append((text, ratio >= SPEED_RATIO_TARGET and peak_mb < MEMORY_TARGET_MB))
        write_tenfold(source, tenfold)
        large = run_process(args.program, "quantize", tenfold, "-o", ours, "--type", TYPES[-1], "--force")
    text = f"{TYPES[-1]} on ten times the weights: {large.peak_mb:.1f} MB, against {peak_mb:.1f} MB"
    return verdict([*results, (text, large.peak_mb <= peak_mb + MEMORY_SLACK_MB)])


if __name__ == "__main__":
    sys.exit(main())
