"""From the names that a user gives (files, folders and UCI problems) to data sets."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from pinsvm_cvx.data import uci
from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.data.files import matlab, read_data
from pinsvm_cvx.data.files.opening import unpacked_name

# What a folder of data sets holds besides them: hidden and lock files, descriptions, code and pictures.
_NOT_DATA = re.compile(
    r"(?i)(\.|~\$|readme|licen[cs]e|copying).*|index|thumbs\.db|desktop\.ini"
    r"|.*\.(md|rst|names|info|doc|docx|pdf|tex|bib|html?|log|py|ipynb|m|r|sh|png|jpe?g|svg)"
)
# NAME_train.csv, NAME.train, train_NAME.csv, NameTrain.csv and KEEL's NAME-5-1tra.dat.
_PART = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=T))"  # at the start of a word
    r"(?i:(?P<train>train(?:ing)?|trn|tra)|test(?:ing)?|tst|tes)(?![A-Za-z])"
)


class _FileName(NamedTuple):
    rest: str  # without the word for its part
    part: str | None  # "train" or "test"


def is_uci_name(path: str | PathLike) -> bool:
    """Whether this is the name of a UCI problem, and not that of a file."""
    return str(path).lower() in uci.NAMES and not Path(path).is_file()


def load(path: str | PathLike, data_dir: Path | None = None, **reading: Any) -> Dataset:
    """The one data set of a file, a folder or the name of a UCI problem."""
    datasets = load_all([path], (), data_dir, **reading)
    if len(datasets) > 1:
        raise ValueError(f"{path} holds {len(datasets)} data sets, and one is needed here")
    return datasets[0]


def load_all(
    paths: Sequence[str | PathLike], tests: Sequence[Path] = (), data_dir: Path | None = None, **reading: Any
) -> list[Dataset]:
    """The data sets of files, folders and names of UCI problems.

    Parameters
    ----------
    paths : sequence of paths
        A name that is no file's is first looked up among the UCI problems.
    tests : sequence of paths
        The test part of each of `paths`, or none.
    data_dir : path, optional
        As in `load_dataset`.
    **reading
        The keywords of `read_data`.
    """
    if tests and len(tests) != len(paths):
        raise ValueError(f"give --test once for each of the {len(paths)} files, not {len(tests)} times")
    found = []  # each with a longer name, in case two have the same
    for given, test in zip_longest(paths, tests):
        path = Path(given)
        if is_uci_name(given):
            data = uci.load_dataset(str(given), data_dir)
            found.append((str(given), data.with_test(read_data(test, **reading)) if test else data))
        elif not path.is_dir():
            found.append((str(given), read_data(path, test=test, **reading)))
        elif test:
            raise ValueError(f"--test needs a file to go with, but {path} is a folder; name its files _train and _test")
        else:
            for name, file, test_file in _folder(path):
                found.append((str(file), replace(read_data(file, test=test_file, **reading), name=name)))
    if len({data.name for _, data in found}) < len(found):
        return [replace(data, name=longer) for longer, data in found]
    return [data for _, data in found]


def _folder(folder: Path) -> list[tuple[str, Path, Path | None]]:
    """The name, the training file and any test file of each data set in a folder."""
    files = [file for file in sorted(folder.iterdir()) if file.is_file() and not _NOT_DATA.fullmatch(file.name)]
    labels = {matlab.labels_file(file) for file in files if unpacked_name(file).suffix.lower() == ".mat"}
    names = {file: _name_and_part(unpacked_name(file).name) for file in files if file not in labels}
    test_of: dict[Path, Path | None] = {file: None for file in names if names[file].part != "test"}
    for test in [file for file in names if file not in test_of]:
        unpaired = {file: names[file] for file in test_of if test_of[file] is None}
        test_of[_training_file(test, names[test].rest, unpaired)] = test
    if not test_of:
        raise ValueError(f"the folder {folder} holds no data files; those in its subfolders are not read")
    found = []
    for file, test_file in test_of.items():
        rest = names[file].rest
        is_unnamed = rest[:1] in ("", ".")  # as train.csv is
        found.append((folder.resolve().name if is_unnamed else Path(rest).stem, file, test_file))
    return found


def _training_file(test: Path, rest: str, candidates: dict[Path, _FileName]) -> Path:
    """The namesake that is named as a training part, or failing that one like adult.data or a9a."""
    stem = Path(rest).stem.casefold()
    closeness = {
        file: (name.part == "train", name.rest == rest)
        for file, name in candidates.items()
        if Path(name.rest).stem.casefold() == stem
    }
    closest = [file for file in closeness if closeness[file] == max(closeness.values())]
    if len(closest) != 1:
        raise ValueError(f"{test} is named as a test part, but {len(closest) or 'no'} training files go with it")
    return closest[0]


def _name_and_part(name: str) -> _FileName:
    if name.endswith((".t", ".te", ".tr")):  # as in LIBSVM's collection
        return _FileName(name.rpartition(".")[0], "train" if name.endswith(".tr") else "test")
    if not (words := list(_PART.finditer(name))):
        return _FileName(name, None)
    word = words[-1]
    before, after = name[: word.start()].rstrip("-_. "), name[word.end() :]
    return _FileName(before + after if before else after.lstrip("-_ "), "train" if word["train"] else "test")
