"""The contents of courses' files, stored once each, and read a few parts at a time."""

import math
from collections.abc import Iterable, Iterator

from attrs import frozen
from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Blob, BlobPart, VersionFile

PART = 256 * 1024
_PARTS_AT_ONCE = 4


@frozen
class Blobs:
    """The store of files' contents, by SHA-256."""

    _database: Database

    def store(self, session: Session, sha256: str, content: bytes) -> None:
        # The lock keeps the sweep of unused blobs off one that is about to be used again.
        if session.scalar(select(Blob.sha256).filter_by(sha256=sha256).with_for_update()):
            return
        new = self._database.upsert(Blob).values(sha256=sha256).on_conflict_do_nothing()
        if session.scalar(new.returning(Blob.sha256)):
            for position, start in enumerate(range(0, len(content), PART)):
                part = {"position": position, "content": content[start : start + PART]}
                session.connection().execute(insert(BlobPart), {"sha256": sha256, **part})

    def read(self, sha256: str, start: int, end: int) -> Iterator[bytes]:
        """The bytes from `start` up to `end`. No connection is held between two of them."""
        for first in range(start // PART, math.ceil(end / PART), _PARTS_AT_ONCE):
            for position, part in enumerate(self._parts(sha256, first), first):
                if position * PART < end:
                    yield part[max(0, start - position * PART) : end - position * PART]

    def piece(self, file: VersionFile, start: int, size: int) -> bytes:
        return b"".join(self.read(file.sha256, start, min(start + size, file.size)))

    def read_small(self, files: Iterable[VersionFile]) -> dict[str, bytes]:
        """Gives the contents of those that have one part, by SHA-256, in one query."""
        digests = {file.sha256 for file in files if file.size <= PART}
        query = select(BlobPart.sha256, BlobPart.content).where(BlobPart.sha256.in_(digests))
        return dict(self._database.rows(query))

    def _parts(self, sha256: str, first: int) -> list[bytes]:
        """Gives the next few, from position `first`. Raises LookupError if there is none."""
        query = select(BlobPart.content).filter_by(sha256=sha256).where(BlobPart.position >= first)
        found = self._database.scalars(query.order_by(BlobPart.position).limit(_PARTS_AT_ONCE))
        if not found:
            raise LookupError(f"blob {sha256} has no part {first}")
        return found
