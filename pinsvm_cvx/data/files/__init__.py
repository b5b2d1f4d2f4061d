"""Reading users' data files.

Each format's module gives a `RawTable`. `columns` gives each of its columns a role, with the help of `label_column`
and `identifiers`, and `coding` makes a data set of it. Where a file can be read in two ways, the reader *asks*: it
raises an error that names the option which settles the matter.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.data.files import delimited, libsvm, matlab, opening, weka, workbook
from pinsvm_cvx.data.files.coding import to_dataset
from pinsvm_cvx.data.files.table import Column, Options, RawTable

__all__ = ["read_data"]


def read_data(
    path: str | Path,
    *,
    test: str | Path | None = None,
    task: str = "classification",
    label: Column | None = None,
    drop: Column | Iterable[Column] | None = None,
    keep: Column | Iterable[Column] | None = None,
    missing: str = "error",
    sep: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    spelling: str | None = None,
    encoding: str = "utf-8-sig",
) -> Dataset:
    """Read a CSV, TSV, LIBSVM, ARFF, KEEL, .xlsx or .mat file, which may be packed as .gz, .bz2 or .xz.

    What the file makes plain needs no option. What it leaves open raises a ValueError that names the line,
    the column and the option that settles it. Whatever is left out or filled in is listed in `notes`.

    Parameters
    ----------
    path : path
        The file.
    test : path, optional
        A file with the test part. It gets the columns, indicators and filled values of the training file.
    task : {"classification", "regression", "detection"}
        Whether y holds classes or real numbers. For "detection" a label column is optional: unless one is named, every
        column is a feature and y is all ones.
    label : str or int, optional
        The column of y: a name, or a number counted from 1 (−1 is the last). By default, the column named label, class,
        target or y, else the last. In a MATLAB file it may also be the name of a variable, or of another .mat file.
    drop, keep : columns, optional
        Columns to leave out; columns to use as features although they look like identifiers or remarks.
    missing : {"error", "drop", "median", "mean"}
        What to do about empty cells, ? and NA: stop, drop their rows, or fill them from the training rows.
    sep : str, optional
        The separator: one character, "tab" or "space".
    decimal : {".", ","}, optional
        The decimal mark. The other mark may then group thousands.
    header : int, optional
        The line of the column names, counted from 1; 0 if there is none.
    sheet : str, optional
        The name of a workbook's sheet; by default the only one that holds a table.
    spelling : {"merge", "exact"}, optional
        Whether labels that differ only in case, a final full stop or the form of a number are one class. Either value
        also accepts a class of a single row.
    encoding : str
        Of a text file.

    Returns
    -------
    Dataset
        X is sparse if the file's format is, and most entries are zero.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> from pathlib import Path
    >>> size = Path("rows.csv").write_text("height,label\\n1.5,a\\n1.6,a\\n1.8,b\\n1.9,b\\n", encoding="utf-8")
    >>> data = ps.read_data("rows.csv")
    >>> data.features, data.y.tolist()
    (('height',), ['a', 'a', 'b', 'b'])
    """
    for option, value, allowed in [
        ("task", task, ("classification", "regression", "detection")),
        ("missing", missing, ("error", "drop", "median", "mean")),
        ("decimal", decimal, (".", ",", None)),
        ("spelling", spelling, ("merge", "exact", None)),
    ]:
        if value not in allowed:
            raise ValueError(f"{option} must be one of {', '.join(repr(a) for a in allowed if a)}; got {value!r}")
    drop, keep = _as_list(drop), _as_list(keep)
    options = Options(task, label, drop, keep, missing, sep, decimal, header, sheet, spelling, encoding)
    path = Path(path)
    with _naming(path):
        table = _table(path, options) if test is None else _both(path, Path(test), options)
        return to_dataset(opening.unpacked_name(path).stem, table, options)


def _as_list(columns: Column | Iterable[Column] | None) -> list[Column]:
    if columns is None:
        return []
    return list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]


def _table(path: Path, options: Options) -> RawTable:
    """A binary format is known by the file's name, and a format in text by its content."""
    suffix = opening.unpacked_name(path).suffix.lower()
    opening.refuse_other_formats(suffix)
    if suffix == ".mat":
        return matlab.read(path, options)
    if suffix in (".xlsx", ".xlsm"):
        return workbook.read(opening.read_bytes(path), options)
    lines = opening.read_lines(path, options.encoding)
    if weka.matches(lines):
        return weka.read(lines, options)
    if options.sep is None and libsvm.matches(lines):
        return libsvm.read(lines, options)
    options.refuse("a text file", "sheet")
    return delimited.read(lines, options)


def _both(train: Path, test: Path, options: Options) -> RawTable:
    table = _table(train, options)
    try:
        test_table = _table(test, options)
    except ValueError as error:
        raise ValueError(f"its test file {test}: {error}") from None
    return table.with_test(test_table, str(test))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Start every message with the file's name."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except OSError as error:
        raise type(error)(f"{error.filename or path}: {error.strerror}") from None
    except MemoryError:
        raise MemoryError(f"{path}: the file does not fit in this process's memory; use a part of it") from None
