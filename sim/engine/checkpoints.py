"""Finished chunks, kept so that a run can resume."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from prereg import atomic


@dataclass(frozen=True)
class Checkpoints:
    """A folder of finished chunks.

    Each file opens with a hash of its address and content, so a damaged or misplaced one is ignored.
    """

    folder: Path | None

    def has(self, address: str) -> bool:
        """Whether a chunk was saved. Only ``load`` tells whether it is sound."""
        path = self._path(address)
        return path is not None and path.is_file()

    def load(self, address: str) -> bytes | None:
        path = self._path(address)
        if path is None or not path.is_file():
            return None
        content = path.read_bytes()
        return content[32:] if content[:32] == _seal(address, content[32:]) else None

    def save(self, address: str, content: bytes) -> None:
        if path := self._path(address):
            atomic.write(path, _seal(address, content) + content)

    def save_first(self, address: str, content: bytes) -> bytes:
        """Save, unless another process has saved something sound there. Returns whichever stands."""
        if path := self._path(address):
            try:
                atomic.write(path, _seal(address, content) + content, replace=False)
            except FileExistsError:
                if (earlier := self.load(address)) is not None:
                    return earlier
                self.save(address, content)
        return content

    def discard(self, address: str) -> None:
        if path := self._path(address):
            path.unlink(missing_ok=True)

    def _path(self, address: str) -> Path | None:
        return self.folder / _seal(address, b"").hex() if self.folder else None


def _seal(address: str, content: bytes) -> bytes:
    return hashlib.sha256(address.encode() + b"\0" + content).digest()
