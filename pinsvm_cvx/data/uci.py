"""The twelve UCI problems of the pin-SVM paper, downloaded or read from a folder, and checked."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.data.files import read_data
from pinsvm_cvx.reporting.storage import cache_folder

UCI_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases"
CONNECT_SECONDS, READ_SECONDS = 3, 10
RETRIES = 2
_SUPPLY = "give its folder with --data-dir, data_dir= or PINSVM_DATA_DIR"


class DataUnavailable(OSError):
    """A data set could not be had; the message says how to supply it."""


@dataclass(frozen=True)
class _File:
    """One of UCI's files, and the CSV file (a header, the features, the label) that may stand for it."""

    path: str  # under UCI_URL
    csv: str
    rows: int
    digest: str | None  # of the parsed values, since copies differ in line ends and headers; None for Pima
    label: int = -1  # columns count from 1, as in `read_data`
    identifier: int | None = None


def _monk(k: int, part: str, rows: int, digest: str) -> _File:
    return _File(f"monks-problems/monks-{k}.{part}", f"monk{k}_{part}.csv", rows, digest, label=1, identifier=-1)


_FILES = {
    "monk1": (_monk(1, "train", 124, "08911cf04200621d"), _monk(1, "test", 432, "1aafb6a3a609571c")),
    "monk2": (_monk(2, "train", 169, "45f666f4e2a4b506"), _monk(2, "test", 432, "5bc06da55a975a5c")),
    "monk3": (_monk(3, "train", 122, "6d44f855f8d8e069"), _monk(3, "test", 432, "e49d58330555775f")),
    "spect": (
        _File("spect/SPECT.train", "spect_train.csv", 80, "8b6a4cfa066c2f93", label=1),
        _File("spect/SPECT.test", "spect_test.csv", 187, "3152255716fc10c6", label=1),
    ),
    "pima": (_File("pima-indians-diabetes/pima-indians-diabetes.data", "pima.csv", 768, None),),
    "breast": (
        _File(
            "breast-cancer-wisconsin/breast-cancer-wisconsin.data",
            "breast.csv",
            699,
            "05bb23e9f4e5c425",
            identifier=1,
        ),
    ),
    "transfusion": (_File("blood-transfusion/transfusion.data", "transfusion.csv", 748, "8c04afcc45ee71ea"),),
    "haberman": (_File("haberman/haberman.data", "haberman.csv", 306, "f1230437747ada66"),),
    "ionosphere": (_File("ionosphere/ionosphere.data", "ionosphere.csv", 351, "5ffc24a90d9d9cb4"),),
    "statlog": (_File("statlog/heart/heart.dat", "statlog.csv", 270, "2bd68ef5cb0d780f"),),
    "magic": (_File("magic/magic04.data", "magic.csv", 19020, "344abd392b301cd8"),),
    "spambase": (_File("spambase/spambase.data", "spambase.csv", 4601, "e6b609c2aacb6194"),),
}
NAMES = tuple(_FILES)


def load_dataset(name: str, data_dir: str | Path | None = None) -> Dataset:
    """Load one of the twelve UCI problems of the pin-SVM paper, unscaled and with its own labels.

    Parameters
    ----------
    name : str
        One of `NAMES`. The Monk problems and SPECT come with their official test parts.
    data_dir : path, optional
        A folder with UCI's files or their CSV forms; by default $PINSVM_DATA_DIR. With a folder, nothing is downloaded.
        Without one, the files come from UCI (or $PINSVM_UCI_URL) into the user's cache (or $PINSVM_CACHE_DIR). UCI has
        withdrawn Pima, so it comes only from a folder.

    Raises
    ------
    DataUnavailable
        If a file is absent, cannot be downloaded, or does not hold the published values.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.load_dataset("haberman")
    >>> X.shape
    (306, 3)
    """
    name = name.lower()
    if name not in _FILES:
        raise ValueError(f"unknown data set {name!r}; choose from {', '.join(NAMES)}")
    folder = data_dir or os.environ.get("PINSVM_DATA_DIR")
    parts = [_from_folder(file, Path(folder).expanduser()) if folder else _from_uci(file) for file in _FILES[name]]
    X_test, y_test = parts[1] if len(parts) == 2 else (None, None)
    return replace(parts[0], name=name, X_test=X_test, y_test=y_test)


def _from_folder(file: _File, folder: Path) -> Dataset:
    raw_name = Path(file.path).name
    for path in (folder / raw_name, folder / file.path, folder / file.csv):
        if path.is_file():
            return _read(file, path, str(path))
    if not folder.is_dir():
        raise DataUnavailable(f"the data folder {folder} does not exist")
    source = f"it is at {UCI_URL}/{file.path}" if file.digest else "UCI has withdrawn it, so use your own copy"
    raise DataUnavailable(f"{folder} holds neither {raw_name} nor {file.csv}; {source}")


def _from_uci(file: _File) -> Dataset:
    import pooch

    if file.digest is None:
        raise DataUnavailable(
            f"UCI has withdrawn Pima. Save your copy (768 rows, 8 features, the class last) as {file.csv} and {_SUPPLY}"
        )
    cache = cache_folder()
    server = os.environ.get("PINSVM_UCI_URL", UCI_URL).rstrip("/")
    url, cached = f"{server}/{file.path}", cache / file.path
    downloads = pooch.Pooch(cache, f"{server}/", {file.path: None}, retry_if_failed=RETRIES)
    try:
        if cached.exists():
            with suppress(DataUnavailable):
                return _read(file, cached, str(cached))
            cached.unlink(missing_ok=True)  # damaged since it was downloaded
        return _read(file, Path(downloads.fetch(file.path, downloader=partial(_download, file))), url)
    except DataUnavailable:
        raise
    except OSError as error:
        raise _not_downloaded(url, error) from error


def _download(file: _File, url: str, draft: str, _: object) -> None:
    """One attempt. pooch tries again after the errors of `requests`, and keeps the draft only if none is raised."""
    import pooch

    try:
        pooch.HTTPDownloader(timeout=(CONNECT_SECONDS, READ_SECONDS))(url, draft, None)
    except OSError as error:
        if _is_temporary(error):
            raise
        raise _not_downloaded(url, error) from error
    _read(file, Path(draft), url)


def _is_temporary(error: OSError) -> bool:
    """Whether a server was busy or broke off, as opposed to being absent, silent, or without the file."""
    from urllib3.exceptions import ProtocolError

    if status := _status(error):
        return status in (408, 429) or status >= 500
    return any(isinstance(cause, ProtocolError) for cause in error.args)


def _status(error: OSError) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _not_downloaded(url: str, error: OSError) -> DataUnavailable:
    status = _status(error)
    cause = f"HTTP {status}" if status else f"{type(error).__name__} {error.filename or ''}".strip()
    return DataUnavailable(f"could not download {url} ({cause}). Get the file another way and {_SUPPLY}")


def _read(file: _File, path: Path, source: str) -> Dataset:
    label, identifier = (-1, None) if path.name == file.csv else (file.label, file.identifier)
    try:
        # Only Breast has missing cells, and the paper keeps their rows.
        data = read_data(path, label=label, drop=identifier, missing="median")
    except ValueError:
        fault = "it is not a whole table of numbers with a class column"
    else:
        if len(data.y) != file.rows:
            fault = f"it has {len(data.y)} rows, not {file.rows}"
        elif not (_digest(*data) == file.digest if file.digest else _is_like_pima(*data)):
            fault = "its values differ from the published ones"
        else:
            return data
    raise DataUnavailable(f"{source} is not the UCI data set: {fault}. Get a sound copy and {_SUPPLY}")


def _digest(X: np.ndarray, y: np.ndarray) -> str:
    values = (X + 0.0).astype("<f8")  # −0.0 becomes 0.0
    return hashlib.sha256(values.tobytes() + ",".join(map(str, y)).encode()).hexdigest()[:16]


def _is_like_pima(X: np.ndarray, y: np.ndarray) -> bool:
    return X.shape[1] == 8 and sorted(np.unique(y, return_counts=True)[1]) == [268, 500]
