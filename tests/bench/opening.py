"""Time `inspect --json` on very large models, beside the Python libraries, and on files past each limit.

The weights are holes in sparse files. The exit status is 1 if a target is missed.

usage: ./dev bench opening [--runs N]
"""

import json
import statistics
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import gguf
import numpy as np
from measure import Run, parse_arguments, run_process, verdict

MEMORY_TARGET_MB = 300
SHARDS, PER_SHARD, SHAPE = 100, 1000, (2000, 1000)
TOKENS = 150_000

LIST_SHARDS = """
import json, pathlib, sys
from safetensors import safe_open
folder = pathlib.Path(sys.argv[1])
for shard in set(json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"].values()):
    with safe_open(folder / shard, "np") as file:
        print([(name, file.get_slice(name).get_shape()) for name in file.keys()])
"""
LIST_GGUF = "import gguf, sys; print([(t.name, t.shape) for t in gguf.GGUFReader(sys.argv[1]).tensors])"


def write_safetensors(path: Path, header: bytes, data_bytes: int = 0) -> None:
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + data_bytes)


def make_sharded(folder: Path) -> int:
    folder.mkdir()
    size = SHAPE[0] * SHAPE[1] * 2
    index: dict[str, str] = {}
    for shard in range(SHARDS):
        file = f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors"
        names = [
            f"model.layers.{shard}.mlp.experts.{n // 3}.{('gate', 'up', 'down')[n % 3]}_proj.weight"
            for n in range(PER_SHARD)
        ]
        header = {
            name: {"dtype": "BF16", "shape": SHAPE, "data_offsets": [n * size, (n + 1) * size]}
            for n, name in enumerate(names)
        }
        write_safetensors(folder / file, json.dumps(header).encode(), size * PER_SHARD)
        index |= dict.fromkeys(names, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}, indent=2, sort_keys=True))
    (folder / "config.json").write_text('{"model_type": "qwen3_moe"}')
    return SHARDS * PER_SHARD * SHAPE[0] * SHAPE[1]


def make_gguf(path: Path) -> int:
    writer = gguf.GGUFWriter(path, "qwen2")
    writer.add_token_list([f"token{n}" for n in range(TOKENS)])
    writer.add_token_types([1] * TOKENS)
    writer.add_token_merges([f"tok{n} en{n}" for n in range(TOKENS)])
    shapes = {"token_embd.weight": (TOKENS, 4096)} | {f"blk.{n // 9}.w{n % 9}.weight": (4096, 4096) for n in range(288)}
    total = sum(rows * columns for rows, columns in shapes.values())
    for name, (rows, columns) in shapes.items():
        writer.add_tensor_info(name, (rows, columns), np.dtype(np.float16), rows * columns * 2)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("r+b") as file:
        file.truncate(-(-path.stat().st_size // 32) * 32 + total * 2)
    return total


def zipped(entries: dict[str, Iterable[bytes]]) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, pieces in entries.items():
                with archive.open(name, "w") as entry:
                    entry.writelines(pieces)

    return write


def sparse(start: bytes, size: int) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        with path.open("wb") as file:
            file.write(start)
            file.truncate(size)

    return write


def past_the_limits() -> dict[str, Callable[[Path], None]]:
    entry = b'"%d":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},'
    key = b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k"
    tensor = b"ctorch._utils\n_rebuild_meta_tensor_no_storage\n(ctorch\nint8\n))\x89tR"
    return {
        "a safetensors header of 1 GB": sparse(struct.pack("<Q", 10**9) + b"{", 2 * 10**9),
        "1.5 million tensors": lambda path: write_safetensors(
            path, b"{" + b"".join(entry % n for n in range(1_500_000))
        ),
        "45 million JSON values": lambda path: write_safetensors(path, b'{"a":[' + b"0," * 45_000_000 + b"0]}"),
        "JSON a million levels deep": lambda path: write_safetensors(path, b'{"a":' + b"[" * 10**6),
        "a pickle that unpacks to 1 GB": zipped({"a/data.pkl": [b"N" * 10**6] * 1000}),
        "a pickle of 190 million instructions": zipped({"a/data.pkl": [b"]" * 10**6] * 190}),
        "tuples 7 million levels deep": zipped({"a/data.pkl": [b")", b"\x85" * 7 * 10**6, b"."]}),
        "lists 3 million levels deep": zipped({"a/data.pkl": [b"]" * 3 * 10**6, b"a" * (3 * 10**6 - 1), b"."]}),
        "a pickle with 2^40 paths to a tensor": zipped({"a/data.pkl": [tensor, b"2\x86" * 40, b"."]}),
        "a GGUF with 2^40 tensors": sparse(b"GGUF" + struct.pack("<IQQ", 3, 2**40, 0), 10**9),
        "a GGUF with 100 million strings": sparse(key + struct.pack("<IIQ", 9, 8, 10**8), 10**9),
        "GGUF arrays 1,000 levels deep": sparse(key + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 1000, 10**6),
    }


def median_of(runs: list[Run]) -> tuple[float, float]:
    return statistics.median(run.seconds for run in runs), max(run.peak_mb for run in runs)


def time_listing(program: Path, path: Path, total: int, peer: str, runs: int) -> tuple[float, float, float, str]:
    listed = json.loads(subprocess.run([program, "inspect", path, "--json"], check=True, capture_output=True).stdout)
    if listed["parameters"]["total"] != total:
        sys.exit(f"{path.name} is miscounted, so the times mean nothing")
    pairs = [
        (run_process(program, "inspect", path, "--json"), run_process(sys.executable, "-c", peer, path))
        for _ in range(runs)
    ]
    (seconds, peak_mb), (peer_seconds, peer_mb) = (median_of(list(side)) for side in zip(*pairs, strict=True))
    ratio = f"its Python library {peer_seconds:.2f} s, {peer_mb:.0f} MB: {peer_seconds / seconds:.2f} times as long"
    return seconds, peer_seconds, peak_mb, f"{seconds:.3f} s, {peak_mb:.0f} MB; {ratio}"


def main() -> int:
    args = parse_arguments(__doc__, runs=5)
    args.models.mkdir(parents=True, exist_ok=True)
    results = []
    with tempfile.TemporaryDirectory(dir=args.models) as name:
        folder, file = Path(name) / "sharded", Path(name) / "file"
        seconds, peer, peak_mb, text = time_listing(args.program, folder, make_sharded(folder), LIST_SHARDS, args.runs)
        results.append(
            (f"400 GB in 100,000 tensors (target: faster): {text}", seconds < peer and peak_mb < MEMORY_TARGET_MB)
        )
        seconds, _, _, text = time_listing(args.program, file, make_gguf(file), LIST_GGUF, args.runs)
        results.append((f"a GGUF with 150,000 tokens (target 0.05 s): {text}", seconds < 0.05))
        for what, write in past_the_limits().items():
            write(file)
            runs = [run_process(args.program, "inspect", file, status=1) for _ in range(args.runs)]
            seconds, peak_mb = median_of(runs)
            met = "limit" in runs[0].errors and seconds < 1 and peak_mb < MEMORY_TARGET_MB
            results.append((f"refusing {what} (target 1 s): {seconds:.3f} s, {peak_mb:.0f} MB", met))
    return verdict(results)


if __name__ == "__main__":
    sys.exit(main())
