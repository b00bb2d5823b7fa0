"""A course that comes as a zip file."""

import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from labrun_orchestrator.errors import N_, Refusal, TooLarge
from labrun_orchestrator.settings import MB

MAX_ARCHIVE = 250 * MB
MAX_UNPACKED = 600 * MB
MAX_ENTRIES = 20_000


def unpack_course(archive: Path, into: Path) -> Path:
    """The course's folder: the one folder in the archive, or else one named after the archive."""
    target = into / (archive.stem.strip(".") or "course")
    try:
        # Finder writes UTF-8 names without saying so in the archive.
        with zipfile.ZipFile(archive, metadata_encoding="utf-8") as opened:
            entries = {_safe_path(entry): entry for entry in opened.infolist()}
            _refuse_oversized(list(entries.values()))
            for path, entry in entries.items():
                if not entry.is_dir() and "__MACOSX" not in path.parts:
                    _extract(opened, entry, target / path)
    except UnicodeDecodeError:
        raise Refusal(
            "bad_archive",
            N_("File names in the archive are not in UTF-8. Zip it with another program."),
        ) from None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
        raise Refusal(
            "bad_archive", N_("This is not a zip file that can be read: %(cause)s"), cause=error
        ) from None
    target.mkdir(exist_ok=True)
    top = [each for each in target.iterdir() if not each.name.startswith(".")]
    return top[0] if len(top) == 1 and top[0].is_dir() else target


def _safe_path(entry: zipfile.ZipInfo) -> PurePosixPath:
    path = PurePosixPath(entry.filename.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or stat.S_ISLNK(entry.external_attr >> 16):
        raise Refusal(
            "bad_archive",
            N_("“%(name)s” in the archive is a link, or leads out of its folder."),
            name=entry.filename,
        )
    return path


def _refuse_oversized(entries: list[zipfile.ZipInfo]) -> None:
    # zipfile reads no further than the size that an entry states, so these sums hold.
    if len(entries) > MAX_ENTRIES or sum(entry.file_size for entry in entries) > MAX_UNPACKED:
        raise TooLarge(
            "archive_too_large",
            N_("An archive may unpack to at most %(size)d MB in %(count)d files."),
            size=MAX_UNPACKED // MB,
            count=MAX_ENTRIES,
        )


def _extract(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(entry) as packed, path.open("wb") as file:
        shutil.copyfileobj(packed, file)
    if entry.external_attr >> 16 & stat.S_IXUSR:
        path.chmod(0o755)


def refuse_large_archive(size: int) -> None:
    if size > MAX_ARCHIVE:
        message = N_("A course's zip file may have at most %(size)d MB.")
        raise TooLarge("too_large", message, size=MAX_ARCHIVE // MB)
