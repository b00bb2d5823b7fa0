"""What may be asked of a lab's agent, and what it answers. `agent/operations.py` serves these.

A lab from before an upgrade still has the earlier agent. So a new field of a reply needs a
default, and a caller of a new request must expect it to fail there.
"""

from dataclasses import field
from typing import Annotated, Literal, TypedDict

from labrun_lab.protocol.encoding import UNLESS_DEFAULT, Bounds, Message, Request
from labrun_lab.protocol.eventlog import MAX_EVENTS

Name = Annotated[str, Bounds(max_length=200, pattern=r"^[^\x00]*$")]
FilePath = Annotated[str, Bounds(max_length=4096, pattern=r"^[^\x00]*$")]
Size = Annotated[int, Bounds(ge=0, lt=2**50)]

# On a terminal's channel, the first byte of a message tells keys from a size in JSON.
# On that of widgets, it tells what a person has done from what a page does by itself.
KEYS, RESIZE = b"k", b"o"
MAX_PORTS = 10


class Done(Message):
    """A reply with no content. On a channel that carries bytes, it says that they may begin."""


class LessonContext(Message):
    """Where a lesson's shell and kernel work. The worker fills in the packages, once built."""

    lesson: str = ""
    workdir: str = ""
    packages: str | None = None
    language: str = "en"
    """The learner's."""
    cell_language: str = field(default="python", metadata=UNLESS_DEFAULT)
    kernel: str | None = field(default=None, metadata=UNLESS_DEFAULT)
    """The name to prefer, among the kernels for that language."""
    database: str | None = field(default=None, metadata=UNLESS_DEFAULT)

    @property
    def course(self) -> str:
        return self.lesson.partition("/")[0]


class LessonRequest[Reply](Request[Reply]):
    """A request about one lesson's shell or kernel."""

    context: LessonContext = field(default_factory=LessonContext)


class Status(Message):
    """What a lab does and uses. `dropped` lists the lessons whose kernels had to make room."""

    working: bool = False
    jupyterlab: bool = False
    cpu: Annotated[float, Bounds(ge=0, le=4096)] = 0
    memory: Size = 0
    kernels: Annotated[dict[str, Size], Bounds(max_length=16)] = field(default_factory=dict)
    dropped: Annotated[list[FilePath], Bounds(max_length=50)] = field(default_factory=list)
    disk: Size = 0
    preloaded: FilePath | None = None
    """The lesson in `kernels` whose kernel has only imported ahead."""


class GetStatus(Request[Status], op="status"):
    """Asks what the lab does and uses."""


class CheckResult(Message):
    """The outcome of an author's check."""

    verdict: Literal["passed", "failed", "timed_out"]
    hint: Annotated[str, Bounds(max_length=1000)]


class Clues(Message):
    """A failed run's working folder, and a file there that was imported in place of a module."""

    folder: FilePath | None = None
    shadowing: Name | None = None


class RunResult(Message):
    """The last message of a run."""

    type: Literal["end"] = "end"
    status: Literal["succeeded", "failed", "stopped"]
    exit_code: Annotated[int, Bounds(ge=0, le=255)] | None = None
    reason: Name | None = None
    kernel: Name | None = None
    check: CheckResult | None = None
    clues: Clues = field(default_factory=Clues)
    seconds: Annotated[float, Bounds(ge=0)] = field(default=0, metadata=UNLESS_DEFAULT)
    """How much of its `Execute.seconds` it has used."""


class Execute(LessonRequest[RunResult], op="run"):
    """Starts a run, or attaches to it if the id is known. Its events come before the reply."""

    id: str
    kind: str = "command"
    source: str = ""
    check: str | None = None
    block: str | None = None
    seconds: float | None = field(default=None, metadata=UNLESS_DEFAULT)
    """After which it is stopped, with its check. Time spent waiting for a CPU does not count."""
    check_seconds: float = field(default=10, metadata=UNLESS_DEFAULT)


class LateOutput(Message):
    """Which run the next `count` messages are events of."""

    run: Name
    count: Annotated[int, Bounds(ge=0, le=2 * MAX_EVENTS)]


class AcceptLateOutput(Request[LateOutput], op="late_output"):
    """Waits for output of a run that is stored already. A message then says that this is, too."""


class RunControl(TypedDict, total=False):
    """What the worker may send during a run, one key at a time."""

    stop: bool
    input: str
    stored: bool


class Known(Message):
    """Whether the agent has seen a run."""

    known: bool


class HasRun(Request[Known], op="has_run"):
    """Asks whether a run was handed over already."""

    id: str


class OpenTerminal(LessonRequest[bytes], op="terminal"):
    """Streams the screen out, and keys and sizes in. `warm` also starts a kernel."""

    warm: bool


class OpenWidgets(Request[bytes], op="widgets"):
    """Carries lines between the lab's widgets and one page's frames: see `agent/widgets`."""


class Port(Message):
    """A port that a program listens on."""

    number: Annotated[int, Bounds(ge=1, le=65535)]
    program: Name


class Ports(Message):
    """The ports of the learner's own programs."""

    ports: Annotated[list[Port], Bounds(max_length=MAX_PORTS)]


class WatchPorts(Request[Ports], op="ports"):
    """Gets a reply at once, and another whenever the ports change."""


class OpenPort(Request[Done], op="port"):
    """Carries one connection to a program in the lab."""

    port: int


class Foreground(Message):
    """The program that was started by hand in a terminal, if one is running."""

    program: Name | None = None


class GetForeground(LessonRequest[Foreground], op="terminal_program"):
    """Asks which program holds the terminal."""


class FreeTerminal(LessonRequest[Done], op="free_terminal"):
    """Ends the program that holds the terminal."""


class WarmKernel(LessonRequest[Done], op="warm"):
    """Starts a kernel that waits for the first cell."""


class Preload(LessonRequest[Done], op="preload"):
    """Has the waiting kernel import ahead of the first cell.

    It replies once it could begin, begins at the next message, and replies again when it is done.
    With nothing to import, it ends without a reply.
    """

    imports: list[str]


class EndPreloaded(Request[Done], op="end_preloaded"):
    """Ends the waiting kernel, if it holds imports."""


class EndKernel(LessonRequest[Done], op="end_kernel"):
    """Ends the lesson's kernel, and with it its variables."""


class EndOtherKernels(Request[Done], op="end_other_kernels"):
    """Ends the idle kernels of all other lessons."""

    lesson: str


class Completions(Message):
    """The texts that may replace the code from `start` up to the cursor."""

    matches: list[str]
    start: int


class Complete(LessonRequest[Completions], op="complete"):
    """Asks the kernel to complete the code at the cursor."""

    code: str
    cursor: int


class Delivered(Message):
    """A step of a delivery: the files that are wanted next, or else how it has ended."""

    want: list[str] | str | None = None  # The agent of b1df2f1 names one file at a time.
    kept: bool = False
    full: bool = False


class Deliver(Request[Delivered], op="deliver"):
    """Offers files, by path with their SHA-256, which never replace a learner's work.

    With `again`, deleted files come back. With `withdraw`, those that are no longer listed go.
    `links` lead into the host's shared data. A file with a digest in `unchanged` is no work.
    """

    record: str
    files: dict[str, str]
    sizes: dict[str, int]
    executables: list[str] = field(default_factory=list)
    again: bool = False
    withdraw: bool = False
    links: dict[str, str] = field(default_factory=dict)
    unchanged: list[str] = field(default_factory=list)


class Changes(Message):
    """The names of files and folders that have changed, and the lab's time."""

    names: Annotated[list[FilePath], Bounds(max_length=2000)]
    now: float


class ListChanges(Request[Changes], op="changes"):
    """Asks what has changed in the home since an earlier reply's time, or only for the time."""

    since: float | None = None


class FolderEntry(Message):
    """A file or a folder in a home."""

    name: str
    folder: bool
    size: int


class Folder(Message):
    """A folder's entries, whether it has more, and the home's free bytes."""

    entries: list[FolderEntry]
    more: bool
    free: int | None = None


class ListFolder(Request[Folder], op="list"):
    """Lists a folder of the home."""

    path: str
    hidden: bool = False


class ReadFile(Request[Done], op="read"):
    """Streams a file out, up to `limit` bytes."""

    path: str
    limit: int | None


class ReadPackageFile(LessonRequest[Done], op="read_package"):
    """Streams out a file of the lesson's packages, such as a widget's script."""

    path: str


class WriteFile(Request[Done], op="write"):
    """Takes a file in, up to an empty message, and then replies once more.

    An `edit` keeps the file's permissions and obeys them, and follows a link.
    """

    path: str
    overwrite: bool
    size: int
    executable: bool = False
    edit: bool = False


class MoveFile(Request[Done], op="move"):
    """Gives a file or a folder another path, at which there is nothing yet."""

    path: str
    to: str


class MakeFolder(Request[Done], op="make_folder"):
    """Makes a new folder."""

    path: str


class DeleteFile(Request[Done], op="delete"):
    """Deletes a file, or a folder with all that it holds."""

    path: str


class ZipHome(Request[Done], op="archive"):
    """Takes a JSON file of texts by name, and streams out a zip file of those and the home."""


class OpenJupyterLab(Request[Done], op="jupyterlab"):
    """Carries one connection to JupyterLab, which starts if need be."""

    base: str
    language: str


class OfferKernel(LessonRequest[Done], op="offer_kernel"):
    """Lets JupyterLab's notebooks use a course's packages, under a kernel name.

    Kernels for other languages than Python have the language after that name.
    """

    name: str
    title: str


Headers = list[tuple[str, str]]
MAX_DOWNLOAD_BODY = 1024 * 1024
MAX_URL, MAX_HEADERS, METHOD = 20_000, 100, r"^[A-Z]{1,20}$"


class DownloadRequest(Message):
    """An HTTP request from within the lab. Its body is the next message."""

    method: Annotated[str, Bounds(pattern=METHOD)]
    url: Annotated[str, Bounds(max_length=MAX_URL, pattern=r"^[ -~]*$")]
    headers: Annotated[Headers, Bounds(max_length=MAX_HEADERS)]
    course: str
    """Whose lesson it comes from, as the lab says. It is empty where none is known."""


class DownloadResponse(Message):
    """A response's head, or why there is none. Its body follows, up to an empty message."""

    refusal: str | None = None
    status: int = 0
    headers: Headers = field(default_factory=list)


class AcceptDownload(Request[DownloadRequest], op="accept_download"):
    """Waits until a program in the lab asks for a URL, and takes a `DownloadResponse` for it."""
