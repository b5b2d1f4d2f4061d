"""From the names that a user gives (files and UCI problems) to data sets."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pinsvm_cvx.data import uci
from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.data.files import libsvm, read_data


def load(path: str | PathLike, data_dir: Path | None = None, **reading: Any) -> Dataset:
    """A file or, if there is no such file, the UCI problem of that name."""
    is_uci = str(path).lower() in uci.NAMES and not Path(path).is_file()
    return uci.load_dataset(str(path), data_dir) if is_uci else read_data(Path(path), **reading)


def load_all(
    paths: Sequence[str | PathLike], tests: Sequence[Path] = (), data_dir: Path | None = None, **reading: Any
) -> list[Dataset]:
    """The data sets of `paths`, each with the file at its place in `tests` as its test part."""
    if tests and len(tests) != len(paths):
        raise ValueError(f"give --test once for each of the {len(paths)} files, not {len(tests)} times")
    datasets = [load(path, data_dir, **reading) for path in paths]
    for k, path in enumerate(tests):
        train, test = datasets[k], read_data(path, **reading)
        if train.features != test.features:
            raise ValueError(f"{path} does not have the columns of {paths[k]}, in the same order")
        if libsvm.IS_LIBSVM in train.notes and libsvm.IS_LIBSVM in test.notes:
            train, test = libsvm.aligned(train, test)
        datasets[k] = train.with_test(test)
    if len({data.name for data in datasets}) < len(datasets):  # files of one name in several folders
        return [replace(data, name=str(path)) for path, data in zip(paths, datasets, strict=True)]
    return datasets
