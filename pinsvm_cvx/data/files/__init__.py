"""Reading users' data files: CSV, TSV and LIBSVM, plain or gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterable
from pathlib import Path

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.data.files import libsvm, limits
from pinsvm_cvx.data.files.columns import Column, read_table
from pinsvm_cvx.data.files.layout import find_layout

__all__ = ["read_data"]


def read_data(
    path: str | Path,
    *,
    label: Column | None = None,
    drop: Column | Iterable[Column] | None = None,
    keep: Column | Iterable[Column] | None = None,
    missing: str = "error",
    sep: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    spelling: str | None = None,
    encoding: str = "utf-8-sig",
) -> Dataset:
    """Read labelled rows from a CSV, TSV or LIBSVM file, which may be gzipped (.gz).

    What the file makes plain needs no option. What it leaves open raises a ValueError that names the line,
    the column and the option that settles it. Whatever is left out or filled in is listed in `notes`.

    Parameters
    ----------
    path : path
    label : str or int, optional
        The column of the classes: a name, or a number counted from 1 (−1 is the last). By default, the
        column named label, class, target or y, else the last.
    drop, keep : columns, optional
        Columns to leave out; columns to use as features although they look like identifiers.
    missing : {"error", "drop", "median", "mean"}
        What to do about empty cells, ? and NA: stop, drop their rows, or fill them from their column.
    sep : str, optional
        The separator: one character, "tab" or "space".
    decimal : {".", ","}, optional
        The decimal mark. The other mark may then group thousands.
    header : int, optional
        The line of the column names, counted from 1; 0 if there is none.
    spelling : {"merge", "exact"}, optional
        Whether labels that differ only in case or a final full stop are one class. Either value also
        accepts a class of a single row.
    encoding : str

    Returns
    -------
    Dataset
        X is sparse if the file is LIBSVM and most entries are zero.
    """
    for option, value, allowed in [
        ("missing", missing, ("error", "drop", "median", "mean")),
        ("decimal", decimal, (".", ",", None)),
        ("spelling", spelling, ("merge", "exact", None)),
    ]:
        if value not in allowed:
            raise ValueError(f"{option} must be one of {', '.join(repr(a) for a in allowed if a)}; got {value!r}")
    path = Path(path)
    name = Path(path.stem).stem if _is_gzipped(path) else path.stem
    try:
        lines = _read_lines(path, encoding)
        if sep is None and libsvm.matches(lines):
            if label is not None or drop:
                raise ValueError("--label and --drop are for tables, and this is a LIBSVM file")
            return libsvm.read(name, lines)
        layout = find_layout(lines, sep, decimal, header)
        return read_table(name, lines, layout, label, _listed(drop), _listed(keep), missing, spelling)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError:
        raise MemoryError(f"{path}: the file does not fit in this process's memory; use a part of it") from None


def _listed(columns: Column | Iterable[Column] | None) -> list[Column]:
    if columns is None:
        return []
    return list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _read_lines(path: Path, encoding: str) -> list[str]:
    content = io.BytesIO()
    feeds = returns = 0
    try:
        limits.check(path.stat().st_size, limits.BYTES, "bytes")
        with gzip.open(path) if _is_gzipped(path) else path.open("rb") as stream:
            while block := stream.read(1 << 22):  # in blocks, since a small .gz file can unpack to any size
                content.write(block)
                feeds, returns = feeds + block.count(b"\n"), returns + block.count(b"\r")
                limits.check(content.tell(), limits.BYTES, "bytes")
                limits.check(max(feeds, returns), limits.LINES, "lines")
        content.seek(0)
        lines = io.TextIOWrapper(content, encoding).readlines()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"the gzip file is damaged ({error})") from None
    except OSError as error:
        raise type(error)(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(
            f"the file is not {encoding.removesuffix('-sig')} text; save it as CSV in UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    limits.check(max(map(len, lines), default=0), limits.LINE_LENGTH, "characters in one line")
    return lines
