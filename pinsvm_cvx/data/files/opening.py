"""From a path to bytes or lines of text, within the limits; and the formats that are refused."""

import bz2
import gzip
import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pinsvm_cvx.data.files import limits

_PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FORMATS = "CSV, TSV, LIBSVM, ARFF, KEEL, .xlsx and .mat files, plain or as .gz, .bz2 or .xz"

# What a file is: the endings of its name, and how its content starts.
_REFUSED: dict[str, tuple[str, tuple[bytes, ...]]] = {
    "an Excel 97-2003, binary or encrypted workbook": (".xls .xlsb", (b"\xd0\xcf\x11\xe0",)),
    "an OpenDocument or Numbers spreadsheet": (".ods .fods .numbers", ()),
    "a NumPy file": (".npy .npz", (b"\x93NUMPY",)),
    "a Python pickle": (".pkl .pickle .joblib .pt .pth", (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")),
    "a Parquet file": (".parquet .pq", (b"PAR1\x15",)),
    "a Feather or Arrow file": (".feather .arrow", (b"ARROW1\0",)),
    "an HDF5 or netCDF file": (".h5 .hdf5 .hdf .nc", (b"\x89HDF",)),
    "an R data file": (".rds .rda .rdata", ()),
    "an SPSS, Stata or SAS file": (".sav .dta .sas7bdat .xpt", ()),
    "an SQLite database": (".sqlite .sqlite3 .db", (b"SQLite format 3",)),
    "a JSON file": (".json .jsonl .ndjson", (b'{"', b"[{", b"[[")),
    "an XML or HTML file": (".xml .xrff .html .htm", (b"<?xml", b"<!DOCTYPE", b"<!doctype", b"<html")),
    "a Matrix Market file": (".mtx", (b"%%MatrixMarket",)),
    "a PDF or Word document": (".pdf .doc .docx", (b"%PDF-",)),
    "a picture": (".png .jpg .jpeg .gif", (b"\x89PNG", b"\xff\xd8\xff")),
    "a tar, 7z or RAR archive": (".tar .tgz .7z .rar", (b"7z\xbc\xaf", b"Rar!\x1a")),
    "packed with Zstandard or compress": (".zst .z", (b"\x28\xb5\x2f\xfd", b"\x1f\x9d")),
    "a zip archive": (".zip", ()),
    "a zip archive, or a workbook whose name does not end in .xlsx": ("", (b"PK\x03\x04",)),
    "a MATLAB file whose name does not end in .mat": ("", (b"MATLAB 5.0", b"MATLAB 7.3")),
    "packed with gzip, but its name does not end in .gz": ("", (b"\x1f\x8b",)),
    "packed with bzip2, but its name does not end in .bz2": ("", (b"BZh91AY",)),
    "packed with xz, but its name does not end in .xz": ("", (b"\xfd7zXZ",)),
}


def unpacked_name(path: Path) -> Path:
    """The file's name without .gz, .bz2 or .xz."""
    return Path(path.stem if path.suffix.lower() in _PACKED else path.name)


def read_bytes(path: Path) -> bytes:
    limits.check(path.stat().st_size, limits.BYTES, "bytes")
    if (unpack := _PACKED.get(path.suffix.lower())) is None:
        return path.read_bytes()
    with unpack(path) as stream, damage_reported(f"packed as {path.suffix}"):
        content = stream.read(limits.BYTES + 1)  # a small packed file can unpack to any size
    limits.check(len(content), limits.BYTES, "bytes")
    return content


@contextmanager
def damage_reported(kind: str) -> Iterator[None]:
    """Give one message for a damaged binary file, on which its library may raise anything."""
    try:
        yield
    except (limits.TooLarge, MemoryError):
        raise
    except Exception as error:
        raise ValueError(
            f"the file is damaged, or is not {kind} ({type(error).__name__}: {str(error)[:80]!r})"
        ) from None


def refuse_other_formats(suffix: str = "", content: bytes = b"") -> None:
    """Say what a file is that cannot be read, by the ending of its name or the start of its content."""
    for kind, (suffixes, starts) in _REFUSED.items():
        if suffix in suffixes.split() or content.startswith(starts):
            raise ValueError(f"the file is {kind}; what can be read is {_FORMATS}")


def read_lines(path: Path, encoding: str) -> list[str]:
    content = read_bytes(path)
    refuse_other_formats(content=content)
    for line_end in (b"\n", b"\r"):
        if line_end in content:  # looking is quicker than counting
            limits.check(content.count(line_end), limits.LINES, "lines")
    not_text = ValueError(
        f"the file is not {encoding.removesuffix('-sig')} text. If it is other text, name its encoding, as in "
        f"--encoding cp1252 or --encoding utf-16; what can be read is {_FORMATS}"
    )
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), encoding).readlines()
    except UnicodeError:
        raise not_text from None
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    if any("\0" in line for line in lines):
        raise not_text
    limits.check(max(map(len, lines), default=0), limits.LINE_LENGTH, "characters in one line")
    return lines
