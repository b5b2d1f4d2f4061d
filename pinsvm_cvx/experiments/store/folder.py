"""Finished trials on disk: one JSON file each, named by the fingerprint of what went into it.

    pinsvm-store.json    {"format": "pinsvm-store", "version": 1}
    records/KEY.json     a finished trial or shared search, or the error that ended it
    runs/KEY.json        a call of `compare`: when it started, its protocol and versions, and its trials' keys

A record may lack `reads` and `outcomes`, which release 0.1.0 did not write.
Every file appears whole, by a rename, so a kill leaves nothing to repair and runs may share a store.
"""

import base64
import json
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinsvm_cvx.reporting.storage import cache_folder, write_text

Record = dict[str, Any]  # in the types of JSON
FORMAT = {"format": "pinsvm-store", "version": 1}
MARKER = "pinsvm-store.json"
INFLUENCE, ROW = "<f4", "<u8"  # the types in which influences and the identities of rows are stored


def failure(error: BaseException) -> Record:
    """The record of work that ended in this error."""
    return {"error": " ".join(f"{type(error).__name__}: {error}".split())}


def packed(values: NDArray, dtype: str) -> str:
    """An array as text for JSON."""
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes())).decode()


def unpacked(text: str, dtype: str) -> NDArray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


def default_folder() -> Path:
    """$PINSVM_STORE, or `trials` in the user's cache."""
    return Path(os.environ.get("PINSVM_STORE") or cache_folder() / "trials")


class Store:
    """A folder of records and runs."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder or default_folder()).expanduser()
        if (self.folder / MARKER).exists() and (found := _read(self.folder / MARKER)) != FORMAT:
            what = f"has format version {found.get('version')}" if found else f"has a damaged {MARKER}"
            raise ValueError(
                f"the store {self.folder} {what}, and this pinsvm_cvx reads version {FORMAT['version']}; "
                "upgrade, or name another store"
            )

    def begin(self, key: str, run: Record) -> None:
        """Write down a run before any of its work, which also shows that the folder can be written."""
        try:
            _write(self.folder / MARKER, FORMAT)
            _write(self.folder / "runs" / f"{key}.json", run)
        except OSError as error:
            raise OSError(
                f"cannot save trials in {self.folder} ({error.strerror}); name another folder with store= or --store"
            ) from error

    def runs(self) -> list[Record]:
        """The runs, oldest first."""
        runs = filter(None, map(_read, self.folder.glob("runs/[!.]*.json")))
        return sorted(runs, key=lambda run: run["started"])

    def get(self, key: str) -> Record | None:
        return _read(self.folder / "records" / f"{key}.json")

    def put(self, key: str, record: Record) -> None:
        _write(self.folder / "records" / f"{key}.json", record)


def _read(path: Path) -> Record | None:
    """None if the file is absent, or was cut short by a power failure; its work is then done again."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError):
        return None
    return content if isinstance(content, dict) and content else None


def _write(path: Path, content: Record) -> None:
    write_text(path, json.dumps(content) + "\n")
