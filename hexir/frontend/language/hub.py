"""`hf:OWNER/NAME[/FILE]`: the only source that touches the network."""

from __future__ import annotations

import glob
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import tqdm

from hexir.dialect.op import require
from hexir.errors import HexirError
from hexir.frontend.language import gguf_file, hf_config, hf_folder
from hexir.progress import is_watched


class _Bar(tqdm):
    """The hub's own count of files would also be written to a log."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keywords |= {"disable": not is_watched(), "leave": False}
        super().__init__(*arguments, **keywords)  # type: ignore[no-untyped-call]


def fetch(address: str) -> Path:
    """Gives the file or folder in the hub's cache. Only what the compiler reads is downloaded."""
    words = address.removeprefix("hf:").rstrip("/").split("/")
    require(len(words) > 1 and not {"", ".", ".."} & set(words), "write it as hf:OWNER/NAME[/FILE]")
    repository, file = "/".join(words[:2]), PurePosixPath(*words[2:])
    try:
        return _fetch_file(repository, file) if file.name else _fetch_model(repository)
    except errors.GatedRepoError:
        raise HexirError(
            f"the repository is gated: accept its terms at https://huggingface.co/{repository}, "
            "and then run 'hf auth login' or set HF_TOKEN"
        ) from None
    except errors.RepositoryNotFoundError:
        raise HexirError(
            "there is no such repository; if it is private, run 'hf auth login' or set HF_TOKEN"
        ) from None
    except HexirError:
        raise
    except Exception as error:  # The classes of network errors differ between the hub's versions.
        raise HexirError(f"cannot download it: {error}") from error


def _fetch_file(repository: str, file: PurePosixPath) -> Path:
    parts = [str(file.with_name(name)) for name in gguf_file.part_names(file.name)]
    path = _download(repository, parts) / file
    if not path.is_file():
        raise HexirError(f"the repository has no such file{_gguf_choices(repository)}")
    return path


def _fetch_model(repository: str) -> Path:
    folder = _download(repository, [hf_folder.CONFIG, hf_folder.INDEX])
    if (folder / hf_folder.CONFIG).exists():
        hf_config.read_config(hf_folder.read_json(folder / hf_folder.CONFIG))  # Before gigabytes.
        weights = hf_folder.weight_files(folder)
        folder = _download(repository, [hf_folder.CONFIG, *hf_folder.TEXT_FILES, *weights])
        if (folder / weights[0]).exists():
            return folder
    raise HexirError(
        f"the repository has no config.json with safetensors{_gguf_choices(repository)}"
    )


def _gguf_choices(repository: str) -> str:
    files = [f for f in huggingface_hub.list_repo_files(repository) if f.endswith(".gguf")]
    return f"; name one of its GGUF files: {', '.join(map(repr, files))}" if files else ""


def _download(repository: str, files: Iterable[str]) -> Path:
    """Those of the files that exist. Without a network, what is in the cache serves."""
    patterns = list(map(glob.escape, files))
    folder = huggingface_hub.snapshot_download(repository, allow_patterns=patterns, tqdm_class=_Bar)
    return Path(folder)
