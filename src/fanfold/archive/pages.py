"""A SQLite file's b-tree pages, and the unused space in the middle of each.

`secure_delete` zeroes a row where it is. But a row that once moved to another page left a copy in
the unused space of the first, and no statement short of `VACUUM` overwrites that.
The layout is that of https://sqlite.org/fileformat.html#b_tree_pages.
"""

import io
import os
import struct
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fanfold.archive.compression import Damaged

_INTERIOR, _LEAF = (2, 5), (10, 13)  # a page's first byte
_HEADER = struct.Struct(">BxxHH")  # its kind, its number of cells, and where their content starts

_open_files: dict[tuple[int, int], io.FileIO] = {}
_lock = threading.Lock()


class Pages:
    """The caller holds the write lock, and has had the write-ahead log copied into the file."""

    def __init__(self, file: io.FileIO, size: int) -> None:
        self._file = file
        self._size = size

    def of_tree(self, root: int) -> Iterator[int]:
        """The numbers of a tree's pages. All leaves are equally deep, so only one is read."""
        level = [root]
        while level:
            yield from level
            is_leaf = self._read(level[0])[0] in _LEAF
            level = [] if is_leaf else [child for page in level for child in self._children(page)]

    def zero_unused(self, number: int) -> None:
        page = self._read(number)
        kind, cells, content = _HEADER.unpack_from(page)
        start, end = (8 if kind in _LEAF else 12) + 2 * cells, content or 65_536
        if not start <= end <= self._size:
            raise Damaged(f"page {number} is damaged")
        if page[start:end] != (zeros := bytes(end - start)):
            self._file.seek((number - 1) * self._size + start)
            self._file.write(zeros)

    def _children(self, number: int) -> Iterable[int]:
        page = self._read(number)
        cells = struct.unpack_from(f">{_HEADER.unpack_from(page)[1]}H", page, 12)
        return (int.from_bytes(page[at : at + 4]) for at in (*cells, 8))

    def _read(self, number: int) -> bytes:
        self._file.seek((number - 1) * self._size)
        page = self._file.read(self._size)
        if len(page) < self._size or page[0] not in (*_INTERIOR, *_LEAF):
            raise Damaged(f"page {number} is damaged")
        return page


@contextmanager
def open_pages(path: Path, size: int) -> Iterator[Pages]:
    """On POSIX the file then stays open: closing it would drop every lock of this process on it."""
    with _lock:
        for key, file in list(_open_files.items()):
            if not os.fstat(file.fileno()).st_nlink:
                _open_files.pop(key).close()
        status = path.stat()
        if (key := (status.st_dev, status.st_ino)) not in _open_files:
            _open_files[key] = io.FileIO(path, "r+")
        try:
            yield Pages(_open_files[key], size)
            os.fsync(_open_files[key].fileno())
        finally:
            if os.name != "posix":
                _open_files.pop(key).close()
