"""Writing files so that an interruption never leaves half of one, and so that no file of a user's is lost."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from uuid import uuid4

MANIFEST = ".pinsvm-files.json"
MANIFEST_FORMAT = {"format": "pinsvm-files", "version": 1}


def cache_folder() -> Path:
    """Where downloads and trials are kept: $PINSVM_CACHE_DIR, or this package's folder in the user's cache."""
    import pooch

    return Path(os.environ.get("PINSVM_CACHE_DIR") or pooch.os_cache("pinsvm_cvx"))


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Give a temporary path with the same suffix, and move it to `path` once the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a file whole or not at all, in the same bytes on every system."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def check_writable(folder: Path) -> None:
    """Raise now what writing into a folder would raise later, without making the folder."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists() or path.is_symlink())
    if not existing.is_dir():
        raise ValueError(f"the place for the output must be a folder, but {existing} is a file")
    try:
        TemporaryFile(dir=existing).close()
    except OSError as error:
        raise OSError(f"cannot write into {folder} ({error.strerror}); name another place for the output") from error


class OutputFolder:
    """A folder in which only files that this package wrote, and nobody changed since, are replaced or removed.

    It knows them by their digests, which it keeps in a hidden file in the folder.

    Parameters
    ----------
    folder : path
    inputs : iterable of paths
        Files and folders that the run reads. They are not written to, whoever made them.
    """

    def __init__(self, folder: str | Path, inputs: Iterable[str | Path] = ()) -> None:
        self.folder = Path(folder)
        self.inputs = [Path(path) for path in inputs if Path(path).exists()]

    def check(self, names: Iterable[str]) -> None:
        """Raise now what would keep these files from being written."""
        check_writable(self.folder)
        paths, own = [self.folder / name for name in names], self.own_files()
        for path in [self.folder, *paths]:
            if path.exists() and any(map(path.samefile, self.inputs)):
                raise FileExistsError(f"{path} is an input of this run; name another folder for the output")
        if others := [str(p) for p in paths if (p.exists() or p.is_symlink()) and p.name not in own]:
            raise FileExistsError(
                f"the output would replace {', '.join(others)}, which pinsvm has not recorded as its own; "
                "move or delete what is in the way, or name another folder"
            )

    def own_files(self) -> set[str]:
        """The names of the files that are as this package wrote them."""
        recorded = self._recorded()
        return {name for name, digests in recorded.items() if _digest(self.folder / name) in digests}

    @contextmanager
    def writing(self, names: Collection[str], replaces: Collection[str] = ()) -> Iterator[Path]:
        """Give a temporary folder for the files `names`, and move them in once the block succeeds.

        Earlier output whose stem is in `replaces`, and which is not written again, is then removed.
        """
        self.check(names)
        self.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=self.folder) as temporary:
            drafts = Path(temporary)
            yield drafts
            # Both digests are recorded first, so that an interruption leaves no file of ours unknown.
            recorded = self._recorded()
            new = {name: [_digest(drafts / name)] for name in names}
            self._record(recorded | {name: recorded.get(name, []) + new[name] for name in names})
            for name in names:
                (drafts / name).replace(self.folder / name)
            self._record(self._recorded() | new)
        self._remove(replaces, keep=names)

    def _remove(self, stems: Collection[str], keep: Collection[str]) -> None:
        """Remove the earlier output whose names, without their suffixes, are these."""
        stale = {name for name in self.own_files() if Path(name).stem in stems and name not in keep}
        for name in stale:
            if not any(map((self.folder / name).samefile, self.inputs)):
                (self.folder / name).unlink()
        if stale:
            self._record({name: digests for name, digests in self._recorded().items() if name not in stale})

    def _recorded(self) -> dict[str, list[str]]:
        """The digests that each of our files may have. A name with a folder in it is none of ours."""
        path = self.folder / MANIFEST
        try:
            content = json.loads(path.read_bytes())
            if MANIFEST_FORMAT.items() <= content.items():
                return {name: digests for name, digests in content["files"].items() if Path(name).name == name}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (ValueError, KeyError, AttributeError):
            pass
        raise ValueError(f"{path} is damaged or from a later pinsvm_cvx; delete it, or name another folder")

    def _record(self, files: dict[str, list[str]]) -> None:
        manifest = json.dumps(MANIFEST_FORMAT | {"files": files}, indent=1, sort_keys=True)
        write_text(self.folder / MANIFEST, manifest + "\n")


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() and not path.is_symlink() else ""
