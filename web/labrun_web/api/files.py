import contextlib
import hashlib
import json
import posixpath
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from labrun_lab.channels import Declined
from labrun_orchestrator import throttle
from labrun_orchestrator.accounts import export
from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.gateway import Stream
from labrun_orchestrator.learning import notebooks
from labrun_orchestrator.storage.tables import Account
from pydantic import AfterValidator, BaseModel, Field
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse

from labrun_web.asking import from_lab, in_lesson
from labrun_web.downloads import attachment
from labrun_web.following import running_lab
from labrun_web.site import Language, Learner, Site, TheCore, TheSite
from labrun_web.views import Name

router = APIRouter(tags=["files"])


def _within_home(path: str) -> str:
    return posixpath.normpath(f"/{path}").lstrip("/")


def _not_home_itself(path: str) -> str:
    if not path:
        raise ValueError("name a file or a folder")
    return path


Folder = Annotated[Name, AfterValidator(_within_home)]
File = Annotated[Folder, AfterValidator(_not_home_itself)]


class Entry(BaseModel):
    name: str
    folder: bool
    size: int | None = Field(description="Null for what a course has and the home does not")
    from_course: bool = False


class Listing(BaseModel):
    entries: list[Entry]
    more: bool
    free: int | None = Field(default=None, description="Bytes, in the home")


class Original(BaseModel):
    path: File
    overwrite: bool = False


class WantedNotebook(BaseModel):
    lesson: Name


class Notebook(BaseModel):
    path: str
    kept: bool


class LabFiles:
    """Opens channels to the caller's lab, which stay open until the response has been sent."""

    def __init__(self, site: Site, account: Account, held: contextlib.AsyncExitStack) -> None:
        self.account = account
        self._site = site
        self._held = held

    async def open(self, op: str, *, start: bool = True, **request: Any) -> Stream:
        lab = await running_lab(self._site, self.account.id, start=start)
        opening = self._site.core.gateway.open(lab.address, op, lab=lab.id, **request)
        return await self._held.enter_async_context(opening)


async def _lab_files(site: TheSite, account: Learner) -> AsyncIterator[LabFiles]:
    async with contextlib.AsyncExitStack() as held:
        yield LabFiles(site, account, held)


Files = Annotated[LabFiles, Depends(_lab_files)]


@router.get("/files")
async def list_files(files: Files, core: TheCore, path: Folder = "", start: bool = True) -> Listing:
    """A folder of the caller's home, without hidden files. These calls start the lab if need be."""
    courses = await run_in_threadpool(core.catalogue.courses, signed_in=True)
    course = next((each for each in courses if each.name == path.partition("/")[0]), None)
    delivery = {"version": course.version.id} if course else {}
    try:
        stream = await files.open("list", start=start, path=path, **delivery)
        listing = from_lab(Listing, await stream.receive_json())
    except Declined as declined:
        if course is None or str(declined) != "not_found":
            raise
        listing = Listing(entries=[], more=False)
    inside = [
        each[len(path) + 1 :]
        for each in (course.files if course else ())
        if each.startswith(f"{path}/")
    ]
    is_folder = {each.partition("/")[0]: "/" in each for each in inside}
    is_folder |= {each.name: True for each in courses if each.files and not path}
    for entry in listing.entries:
        entry.from_course = is_folder.pop(entry.name, None) is False and not entry.folder
    if not listing.more:
        listing.entries += [
            Entry(name=name, folder=folder, size=None, from_course=not folder)
            for name, folder in sorted(is_folder.items())
        ]
    return listing


@router.delete("/files", status_code=204)
async def delete_file(files: Files, path: File) -> None:
    await (await files.open("delete", path=path)).receive_json()


@router.get("/files/content", response_class=StreamingResponse)
async def download(
    files: Files, path: File, limit: Annotated[int | None, Query(ge=1, description="Bytes")] = None
) -> StreamingResponse:
    stream = await files.open("read", path=path, limit=limit)
    await stream.receive_json()
    return attachment(stream, posixpath.basename(path))


@router.put("/files/content", status_code=204)
async def upload(files: Files, request: Request, path: File, overwrite: bool = False) -> None:
    """The request's body is the file. Its size is limited by the room in the home."""
    size = int(request.headers.get("content-length", 0))
    stream = await files.open("write", path=path, overwrite=overwrite, size=size)
    await stream.receive_json()
    with contextlib.suppress(ClientDisconnect):  # Unfinished, the file never appears.
        async for chunk in request.stream():
            await stream.send_part(chunk)
        await stream.finish_file()


@router.post("/files/restore", status_code=204)
async def restore_original(files: Files, original: Original, core: TheCore) -> None:
    """Brings back a course's file as the course has it."""
    name = original.path.partition("/")[0]
    course = await run_in_threadpool(core.catalogue.course, name, signed_in=True)
    if (file := course.files.get(original.path)) is None:
        raise NotFound
    stream = await files.open(
        "write", **original.model_dump(), executable=file.executable, size=file.size
    )
    await stream.receive_json()
    async for part in iterate_in_threadpool(core.blobs.read(file.sha256, 0, file.size)):
        await stream.send_part(part)
    await stream.finish_file()


@router.post("/files/notebook")
async def write_notebook(
    files: Files, wanted: WantedNotebook, core: TheCore, language: Language
) -> Notebook:
    """Writes the lesson, with the caller's edits, as a notebook, unless they have changed that."""
    lesson = await run_in_threadpool(core.catalogue.lesson, wanted.lesson)
    work = await run_in_threadpool(core.workbook.of, files.account.id, lesson.id)
    kernel, path = notebooks.kernel_name(lesson.course), notebooks.path_in_home(lesson)
    content = notebooks.notebook(lesson, work, [], kernel).encode()
    if lesson.course.version.requirements:
        about: dict[str, Any] = {"name": kernel, "title": lesson.course.version.title}
        await (
            await files.open("offer_kernel", **about, **in_lesson(lesson, language))
        ).receive_json()
    stream = await files.open(
        "deliver",
        version=lesson.course.version.id,
        record=".notebooks",
        files={path: hashlib.sha256(content).hexdigest()},
        sizes={path: len(content)},
        executables=[],
        again=True,
    )
    if "want" in (result := await stream.receive_json()):
        await stream.send_part(content)
        result = await stream.finish_file()
    if result.get("full"):
        raise Declined("disk_full")
    return Notebook(path=path, kept=bool(result.get("kept")))


@router.get("/files/archive", response_class=StreamingResponse)
async def take_home(files: Files, core: TheCore) -> StreamingResponse:
    """A zip file: the caller's files, their lessons as notebooks, and the list of packages."""
    await run_in_threadpool(core.throttle.count, throttle.EXPORTS_BY_ACCOUNT, files.account.id)
    lessons = await run_in_threadpool(export.lesson_notebooks, core, files.account.id)
    stream = await files.open("archive")
    await stream.send_part(json.dumps(lessons).encode())
    await stream.finish_file()
    return attachment(stream, "labrun.zip")


@router.get("/account/export", response_class=StreamingResponse, tags=["accounts"])
def export_data(account: Learner, core: TheCore) -> StreamingResponse:
    """Everything that is stored about the caller, besides their files, as JSON."""
    core.throttle.count(throttle.EXPORTS_BY_ACCOUNT, account.id)
    return attachment(export.personal_data(core, account), "labrun-data.json")
