"""Generated events and the answers of plain SQL, kept under build/ from one run to the next."""

import hashlib
import mmap
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

FOLDER = Path("build/bench").resolve()


def file(kind: str, recipe: str, make: Callable[[Path], object]) -> Path:
    """A file or a directory, made if it is not there.  The recipe is all that it depends on."""
    path = FOLDER / f"{kind}-{hashlib.sha256(recipe.encode()).hexdigest()[:20]}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        make(unfinished)
        unfinished.rename(path)
    return path


@cache
def contents(path: Path) -> memoryview:
    """Mapped, so that the system can take the memory back while other trials run."""
    if path.stat().st_size == 0:
        return memoryview(b"")
    with path.open("rb") as source:
        return memoryview(mmap.mmap(source.fileno(), 0, prot=mmap.PROT_READ))


def read_ahead(paths: Iterable[Path]) -> None:
    """Touches every page, so that the next trial does not wait for the disk."""
    for path in paths:
        bytes(contents(path)[:: mmap.PAGESIZE])
