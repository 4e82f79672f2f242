"""Downloads the real models that tests, benchmarks and screenshots use."""

from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from httpx2 import TransportError
from huggingface_hub import hf_hub_download, model_info, snapshot_download

USUAL_FILES = ("*config.json", "*token*.json", "normalizer.json", "vocab.*", "merges.txt", "model.safetensors")


def download_model(name: str, patterns: Sequence[str] = USUAL_FILES) -> str:
    """Its folder in the Hugging Face cache. `snapshot_download` needs a tree listing, which not all mirrors have."""
    try:
        listed = [file.rfilename for file in model_info(name).siblings or [] if "/" not in file.rfilename]
    except (ConnectionError, TransportError):
        return snapshot_download(name, allow_patterns=list(patterns), ignore_patterns=["*/*"], local_files_only=True)
    paths = [hf_hub_download(name, file) for file in listed if any(fnmatch(file, pattern) for pattern in patterns)]
    folders = {Path(path).parent for path in paths}
    if len(folders) != 1:
        raise FileNotFoundError(f"No one revision of {name} has the files {', '.join(patterns)}")
    return str(folders.pop())
