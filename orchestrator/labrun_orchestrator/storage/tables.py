"""The database's tables. Times are seconds since the epoch, and public ids are random."""

import secrets
import time
from enum import StrEnum, auto
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from labrun_orchestrator.states import DownloadOutcome, LabState, RunStatus, WaitReason


def new_id() -> str:
    return secrets.token_hex(12)


def _belongs_to(column: str, **options: Any) -> Any:
    return mapped_column(ForeignKey(column, ondelete="CASCADE"), **options)


def _refers_to(column: str, **options: Any) -> Any:
    return mapped_column(ForeignKey(column, ondelete="SET NULL"), **options)


class _EnumText(TypeDecorator[StrEnum]):
    """A text column that holds an enum's values, so that a new one needs no migration."""

    impl, cache_ok = Text, True

    def __init__(self, kind: type[StrEnum]) -> None:
        super().__init__()
        self.kind = kind

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.kind(value)


class Role(StrEnum):
    """What an account is. `permissions` says what each may do."""

    LEARNER = auto()
    TEACHER = auto()
    ADMIN = auto()


class StaffRole(StrEnum):
    """What somebody is to a class that they do not learn in."""

    ASSISTANT = auto()
    TEACHER = auto()


class SubmissionKind(StrEnum):
    """How work came to be marked. Only the first two are hand-ins."""

    HANDED_IN = auto()
    COLLECTED = auto()
    TRIAL = auto()
    SOLUTION = auto()


HAND_INS = (SubmissionKind.HANDED_IN, SubmissionKind.COLLECTED)

Id = Annotated[str, mapped_column(primary_key=True, default=new_id)]
Key = Annotated[str, mapped_column(primary_key=True)]
Serial = Annotated[
    int, mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
]
Now = Annotated[float, mapped_column(default=time.time)]
Flag = Annotated[bool, mapped_column(default=False)]
AddedFlag = Annotated[bool, mapped_column(default=False, server_default=false())]


class Table(DeclarativeBase):
    """The base of all tables."""

    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        dict[str, Any]: JSON,
        list[Any]: JSON,
        **{
            kind: _EnumText(kind)
            for kind in (
                Role,
                StaffRole,
                LabState,
                RunStatus,
                WaitReason,
                DownloadOutcome,
                SubmissionKind,
            )
        },
    }


class Option(Table):
    """What administrators set in the browser, and the platform's own notes."""

    __tablename__ = "options"
    name: Mapped[Key]
    value: Mapped[dict[str, Any]]


class Account(Table):
    """A person who can sign in."""

    __tablename__ = "accounts"
    id: Mapped[Id]
    email: Mapped[str] = mapped_column(unique=True)  # Or a user name, which has no @.
    name: Mapped[str | None]  # As a provider or a platform gave it.
    made_in: Mapped[str | None]  # The class whose teacher made it.
    password_hash: Mapped[str | None]
    role: Mapped[Role] = mapped_column(default=Role.LEARNER)
    disabled: Mapped[Flag]
    confirmed: Mapped[Flag]  # A link sent to the address has been followed.
    known_address: Mapped[str | None]  # A hash of where it last signed in from.
    expires_at: Mapped[float | None]  # Set for the simulated learners of a rehearsal.
    created_at: Mapped[Now]
    seen_at: Mapped[Now] = mapped_column(index=True)
    limits: Mapped[dict[str, Any]] = mapped_column(default=dict)

    @property
    def has_address(self) -> bool:
        return "@" in self.email


class SignIn(Table):
    """A browser's session. One for JupyterLab, or for a preview of a port, ends with its parent."""

    __tablename__ = "sessions"
    token_hash: Mapped[Key]
    account_id: Mapped[str] = _belongs_to("accounts.id", index=True)
    parent: Mapped[str | None] = _belongs_to("sessions.token_hash", index=True)
    port: Mapped[int | None]
    signed_in_at: Mapped[float] = mapped_column(default=time.time, server_default="0")
    verified: Mapped[AddedFlag]  # By a second factor.
    expires_at: Mapped[float] = mapped_column(index=True)


class Identity(Table):
    """Who an account is to a sign-in provider, or to a learning platform."""

    __tablename__ = "identities"
    __table_args__ = (
        UniqueConstraint("issuer", "subject"),
        UniqueConstraint("account_id", "issuer"),
    )
    id: Mapped[Id]
    account_id: Mapped[str] = _belongs_to("accounts.id")
    issuer: Mapped[str]  # A provider's URL, or a platform's realm.
    subject: Mapped[str]
    provider: Mapped[str]  # What people call the issuer.
    email: Mapped[str | None] = mapped_column(index=True)  # As asserted.
    is_verified: Mapped[Flag]  # The address, by the provider.
    made_teacher: Mapped[Flag]  # Only then may the provider take that role away.
    created_at: Mapped[Now]


class SecondFactor(Table):
    """An account's authenticator app."""

    __tablename__ = "second_factors"
    account_id: Mapped[str] = _belongs_to("accounts.id", primary_key=True)
    sealed: Mapped[str]
    begun_in: Mapped[str | None]  # The session that is setting it up. None once it is in force.
    last_step: Mapped[int] = mapped_column(BigInteger, default=0)  # A code works once.
    recovery_hashes: Mapped[list[Any]] = mapped_column(default=list)


class Token(Table):
    """The secret in a link."""

    __tablename__ = "tokens"
    token_hash: Mapped[Key]
    purpose: Mapped[str]
    account_id: Mapped[str | None] = _belongs_to("accounts.id", index=True)
    details: Mapped[dict[str, Any]]
    expires_at: Mapped[float]


class Host(Table):
    """A machine that runs labs, as its worker last reported it."""

    __tablename__ = "hosts"
    id: Mapped[Key]
    name: Mapped[str]
    address: Mapped[str]
    draining: Mapped[Flag]
    heartbeat_at: Mapped[Now]
    task_at: Mapped[float] = mapped_column(default=0)  # When it last took a task from Redis.
    ready: Mapped[Flag]
    room: Mapped[int] = mapped_column(default=0)
    report: Mapped[dict[str, Any]] = mapped_column(default=dict)


class Home(Table):
    """A learner's files on a host: in use, or set aside by a reset."""

    __tablename__ = "homes"
    id: Mapped[Id]
    host_id: Mapped[str | None] = mapped_column(ForeignKey("hosts.id"), index=True)
    made: Mapped[Flag]  # From then on, a missing file is a fault and never an empty home.
    lab_id: Mapped[str] = mapped_column(index=True)
    delete_at: Mapped[float | None] = mapped_column(index=True)  # Set while it is not in use.
    set_aside_at: Mapped[float | None]
    size: Mapped[int | None] = mapped_column(BigInteger)  # Of its files, when its lab last stopped.
    used_since: Mapped[Now]
    used_seconds: Mapped[float] = mapped_column(default=0)


class Lab(Table):
    """A learner's lab, running or not. One without an account is a spare."""

    __tablename__ = "labs"
    __table_args__ = (Index(None, "host_id", "state"),)
    id: Mapped[Id]
    account_id: Mapped[str | None] = _belongs_to("accounts.id", unique=True)
    host_id: Mapped[str | None] = mapped_column(ForeignKey("hosts.id"))
    home_id: Mapped[str] = mapped_column(ForeignKey("homes.id"), index=True)
    state: Mapped[LabState] = mapped_column(default=LabState.STOPPED)
    reason: Mapped[str | None]  # Why it has stopped, or why it is still queued.
    start_again: Mapped[Flag]
    warm_for: Mapped[str | None]  # The lesson that it has yet to be made ready for.
    launch_id: Mapped[str | None]
    queued_at: Mapped[Now]
    started_at: Mapped[float | None]
    active_at: Mapped[Now]
    cpu: Mapped[float] = mapped_column(default=0)
    memory: Mapped[int] = mapped_column(BigInteger, default=0)
    disk: Mapped[int] = mapped_column(BigInteger, default=0)


class LabEvent(Table):
    """A line in a lab's log."""

    __tablename__ = "lab_events"
    number: Mapped[Serial]
    lab_id: Mapped[str] = _belongs_to("labs.id", index=True)
    at: Mapped[Now] = mapped_column(index=True)
    kind: Mapped[str]  # started, stopped, failed, agent
    text: Mapped[str] = mapped_column(default="")
    waited: Mapped[float | None]


class Run(Table):
    """One execution of a command or a cell, with its output."""

    __tablename__ = "runs"
    __table_args__ = (
        Index(None, "status", "lab_id"),
        Index(None, "account_id", "lesson", "block", "number"),
    )
    number: Mapped[Serial]
    id: Mapped[str] = mapped_column(unique=True, default=new_id)
    account_id: Mapped[str] = _belongs_to("accounts.id")
    lab_id: Mapped[str]
    launch_id: Mapped[str | None]
    version_id: Mapped[str]
    lesson: Mapped[str]
    block: Mapped[str | None]
    kind: Mapped[str]
    source: Mapped[str]
    language: Mapped[str]
    status: Mapped[RunStatus] = mapped_column(default=RunStatus.QUEUED)
    waiting_for: Mapped[WaitReason | None]  # It counts only until the run has ended.
    stop_wanted: Mapped[Flag]
    exit_code: Mapped[int | None]
    reason: Mapped[str | None]
    error: Mapped[str | None]  # The exception's last line, for explaining and grouping.
    folder: Mapped[str | None]  # Where its shell or kernel was when it failed.
    shadowing: Mapped[str | None]  # A file there that was imported in place of a module.
    kernel: Mapped[str | None]
    verdict: Mapped[str | None]
    hint: Mapped[str | None]
    events: Mapped[bytes | None]  # JSON, compressed with zlib.
    size: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[Now] = mapped_column(index=True)
    started_at: Mapped[float | None]
    ended_at: Mapped[float | None]


class Progress(Table):
    """How a learner's latest run of a block ended. That run outlives the retention of others."""

    __tablename__ = "progress"
    account_id: Mapped[str] = _belongs_to("accounts.id", primary_key=True)
    lesson: Mapped[Key]
    block: Mapped[Key]
    run_id: Mapped[str] = mapped_column(index=True)
    passed: Mapped[bool]
    trouble: Mapped[str | None]
    stuck_since: Mapped[float | None]
    has_failed: Mapped[AddedFlag]  # At any time.
    at: Mapped[Now]


class Work(Table):
    """What a learner has written into a lesson: an edit, an answer, or a cell of their own."""

    __tablename__ = "work"
    account_id: Mapped[str] = _belongs_to("accounts.id", primary_key=True)
    lesson: Mapped[Key]
    key: Mapped[Key]
    kind: Mapped[str]  # edit, answer, code, text; or displaced, by a save from another page
    version_id: Mapped[str | None]  # Of the course, when this was last saved.
    text: Mapped[str]
    html: Mapped[str | None]
    after: Mapped[str | None]
    created_at: Mapped[Now]


class Course(Table):
    """A course's name, and its published version."""

    __tablename__ = "courses"
    name: Mapped[Key]
    version_id: Mapped[str | None]  # The published one.
    restricted: Mapped[AddedFlag]  # To its classes, whatever its versions say.
    git: Mapped[dict[str, Any]] = mapped_column(default=dict, server_default="{}")


class Author(Table):
    """A teacher who may change a course. Its owner's storage holds it."""

    __tablename__ = "authors"
    course: Mapped[str] = _belongs_to("courses.name", primary_key=True)
    account_id: Mapped[str] = _belongs_to("accounts.id", primary_key=True, index=True)
    is_owner: Mapped[Flag]


class Version(Table):
    """A course as it was at one time. Its content never changes."""

    __tablename__ = "versions"
    id: Mapped[Id]
    course: Mapped[str] = _belongs_to("courses.name", index=True)
    digest: Mapped[str]
    is_edit: Mapped[AddedFlag]  # Made in the browser, from another.
    title: Mapped[str]
    language: Mapped[str | None]
    visibility: Mapped[str]
    requirements: Mapped[str | None]  # For pip.
    environment: Mapped[dict[str, Any]] = mapped_column(server_default="{}")  # All but those.
    network: Mapped[dict[str, Any]] = mapped_column(server_default="{}")
    shared_digest: Mapped[str | None]  # Of its shared data, if it has any.
    problems: Mapped[list[Any]]
    check_state: Mapped[str | None]  # wanted, running, done
    check_options: Mapped[dict[str, Any]] = mapped_column(server_default="{}")
    check_seen_at: Mapped[float | None]
    check_position: Mapped[str | None]  # The file and line that it has reached.
    findings: Mapped[list[Any]] = mapped_column(default=list)  # The problems that running found.
    created_at: Mapped[Now]


class CoursePreview(Table):
    """The version that one author gets in place of the published one."""

    __tablename__ = "course_previews"
    course: Mapped[Key]
    account_id: Mapped[str] = _belongs_to("accounts.id", primary_key=True)
    version_id: Mapped[str] = _belongs_to("versions.id", index=True)


class VersionLesson(Table):
    """One lesson of a version."""

    __tablename__ = "lessons"
    version_id: Mapped[str] = _belongs_to("versions.id", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    document: Mapped[str]  # A `lessons.model.Lesson` as JSON.


class LessonMemory(Table):
    """The memory that a lesson took in a throwaway lab, in bytes."""

    __tablename__ = "lesson_memory"
    version_id: Mapped[str] = _belongs_to("versions.id", primary_key=True)
    lesson: Mapped[Key]
    kernel_bytes: Mapped[int] = mapped_column(BigInteger)
    background_bytes: Mapped[int] = mapped_column(BigInteger)
    peak_bytes: Mapped[int] = mapped_column(BigInteger)


class Blob(Table):
    """A file's content, which versions share."""

    __tablename__ = "blobs"
    sha256: Mapped[Key]
    held_until: Mapped[float | None]  # A large one is stored before the version that uses it.


class BlobPart(Table):
    """A piece of a course's file. Neither database reads part of a value without loading it all."""

    __tablename__ = "blob_parts"
    sha256: Mapped[str] = _belongs_to("blobs.sha256", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class VersionFile(Table):
    """One file of a version."""

    __tablename__ = "files"
    version_id: Mapped[str] = _belongs_to("versions.id", primary_key=True)
    role: Mapped[Key]  # data, shared, asset; or source, which only authors get
    path: Mapped[Key]
    sha256: Mapped[str] = mapped_column(ForeignKey("blobs.sha256"), index=True)
    size: Mapped[int] = mapped_column(BigInteger)
    executable: Mapped[Flag]


class PackageBuild(Table):
    """The state of a course's packages, or of its shared data, on one host."""

    __tablename__ = "package_builds"
    host_id: Mapped[str] = _belongs_to("hosts.id", primary_key=True)
    digest: Mapped[Key]  # Of the environment, or of the data.
    state: Mapped[str]  # building, built, failed
    log: Mapped[str]


class Download(Table):
    """How often labs have asked for a URL with one outcome. It names nobody."""

    __tablename__ = "downloads"
    course: Mapped[Key]
    method: Mapped[Key]
    url: Mapped[Key]
    outcome: Mapped[DownloadOutcome] = mapped_column(primary_key=True)
    count: Mapped[int] = mapped_column(BigInteger)
    size: Mapped[int] = mapped_column(BigInteger)  # Bytes, of all together.
    last_at: Mapped[float] = mapped_column(index=True)


class Classroom(Table):
    """A class: a course, and a code to join by."""

    __tablename__ = "classes"
    id: Mapped[Id]
    course: Mapped[str] = mapped_column(index=True)
    name: Mapped[str]
    code: Mapped[str] = mapped_column(unique=True)
    time_zone: Mapped[str | None]  # None for the installation's.
    warm_at: Mapped[float | None]
    warm_lesson: Mapped[str | None]
    announcement: Mapped[str | None]
    announced_at: Mapped[float | None]
    archived_at: Mapped[float | None]
    version_id: Mapped[str | None]  # Of the course when the class was archived. It is kept.
    created_at: Mapped[Now]


class Staff(Table):
    """A teacher or an assistant of a class."""

    __tablename__ = "staff"
    class_id: Mapped[str] = _belongs_to("classes.id", primary_key=True)
    account_id: Mapped[str] = _belongs_to("accounts.id", primary_key=True, index=True)
    role: Mapped[StaffRole]
    from_platform: Mapped[AddedFlag]
    launched_at: Mapped[float | None]  # Until the platform's roster lists them.


class Member(Table):
    """A learner in a class."""

    __tablename__ = "members"
    class_id: Mapped[str] = _belongs_to("classes.id", primary_key=True)
    account_id: Mapped[str] = _belongs_to("accounts.id", primary_key=True, index=True)
    name: Mapped[str]  # As the learner typed it. One on the roster goes before it.
    dismissed_at: Mapped[float | None]  # When the announcement was made that they have read.
    joined_at: Mapped[float] = mapped_column(default=time.time, server_default="0")


class RosterEntry(Table):
    """What a class's teachers know of a person. It outlasts the person's leaving."""

    __tablename__ = "roster"
    id: Mapped[Id]
    class_id: Mapped[str] = _belongs_to("classes.id", index=True)
    account_id: Mapped[str | None] = _refers_to("accounts.id", index=True)
    name: Mapped[str]
    listed_name: Mapped[str | None]  # As the last import had it. None if it had no such person.
    email: Mapped[str | None]
    student_number: Mapped[str | None]
    subject: Mapped[str | None]  # Who they are to the class's learning platform.
    removed: Mapped[Flag]

    @property
    def has_left_platform(self) -> bool:
        return bool(self.subject) and not (self.listed_name or self.removed)


class Opening(Table):
    """When a class gets a lesson. Once a class has any, a lesson without a time is closed."""

    __tablename__ = "openings"
    class_id: Mapped[str] = _belongs_to("classes.id", primary_key=True)
    lineage: Mapped[Key]
    opens_at: Mapped[float | None]  # 0 for a lesson that is open from the start.


class Question(Table):
    """A learner's thread with the staff, at one block."""

    __tablename__ = "questions"
    id: Mapped[Id]
    class_id: Mapped[str] = _belongs_to("classes.id", index=True)
    account_id: Mapped[str] = _belongs_to("accounts.id", index=True)
    lesson: Mapped[str]
    block: Mapped[str]
    raised_at: Mapped[float | None]  # None while the hand is down.
    helper_id: Mapped[str | None] = _refers_to("accounts.id", index=True)
    unread: Mapped[Flag]  # By the learner.
    written_at: Mapped[Now]


class Message(Table):
    """A part of a question's thread."""

    __tablename__ = "messages"
    number: Mapped[Serial]
    question_id: Mapped[str] = _belongs_to("questions.id", index=True)
    author_id: Mapped[str | None] = _refers_to("accounts.id", index=True)
    text: Mapped[str]
    created_at: Mapped[Now]


class LabShare(Table):
    """A helper's request to see a learner's lab, and what came of it. The rows are the log."""

    __tablename__ = "lab_shares"
    id: Mapped[Id]
    account_id: Mapped[str] = _belongs_to("accounts.id", index=True)
    class_id: Mapped[str | None] = _refers_to("classes.id", index=True)
    question_id: Mapped[str | None] = _refers_to("questions.id", index=True)
    helper_id: Mapped[str | None] = _refers_to("accounts.id", index=True)
    helper: Mapped[str]  # The address, as it was then.
    began_at: Mapped[float | None]  # None until the learner agrees.
    ends_at: Mapped[float]
    may_type: Mapped[Flag]
    could_type: Mapped[Flag]  # At any time.
    shown_until: Mapped[float] = mapped_column(default=0)  # A page of the learner's says so.


class Note(Table):
    """From a teacher, to one learner, at one block."""

    __tablename__ = "notes"
    id: Mapped[Id]
    class_id: Mapped[str] = _belongs_to("classes.id", index=True)
    account_id: Mapped[str] = _belongs_to("accounts.id", index=True)
    lesson: Mapped[str]
    block: Mapped[str]
    text: Mapped[str]
    created_at: Mapped[Now]


class Assignment(Table):
    """A lesson that a class is to hand in."""

    __tablename__ = "assignments"
    __table_args__ = (UniqueConstraint("class_id", "lineage"),)
    id: Mapped[Id]
    class_id: Mapped[str] = _belongs_to("classes.id")
    lesson: Mapped[str] = mapped_column(index=True)  # The id under which work is stored now.
    lineage: Mapped[str]
    version_id: Mapped[str]  # Whose tests mark it. It is kept.
    fingerprint: Mapped[str]  # Of all that marking depends on. Empty until a solution is marked.
    due_at: Mapped[float]
    late_days: Mapped[int]
    late_percent: Mapped[float]  # Taken off for each day begun.
    files: Mapped[list[Any]]
    seconds: Mapped[float]
    anonymous: Mapped[bool]
    tests_released: Mapped[Flag]
    created_at: Mapped[Now]


class Deadline(Table):
    """One learner's extension, and whether their deadline has been acted on."""

    __tablename__ = "deadlines"
    assignment_id: Mapped[str] = _belongs_to("assignments.id", primary_key=True)
    account_id: Mapped[str] = _belongs_to("accounts.id", primary_key=True, index=True)
    due_at: Mapped[float | None]
    collected_at: Mapped[float | None]


class Submission(Table):
    """Frozen work, and what running it gave. The author's solution has no account."""

    __tablename__ = "submissions"
    id: Mapped[Id]
    assignment_id: Mapped[str] = _belongs_to("assignments.id", index=True)
    account_id: Mapped[str | None] = _belongs_to("accounts.id", index=True)
    kind: Mapped[SubmissionKind]
    is_current: Mapped[bool] = mapped_column(default=True)
    version_id: Mapped[str] = mapped_column(index=True)  # As the learner had it. It is kept.
    work: Mapped[list[Any]]
    size: Mapped[int] = mapped_column(BigInteger)
    handed_in_at: Mapped[float]
    home_id: Mapped[str | None] = mapped_column(index=True)  # Until its files have been read.
    mark_at: Mapped[float | None] = mapped_column(index=True)  # None once it is marked.
    claim: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]  # Of the last attempt.
    results: Mapped[dict[str, Any]] = mapped_column(default=dict)  # By item.
    outputs: Mapped[bytes | None]  # JSON, compressed with zlib.
    released_at: Mapped[float | None]


class SubmissionFile(Table):
    """A file that was asked for with a submission."""

    __tablename__ = "submission_files"
    submission_id: Mapped[str] = _belongs_to("submissions.id", primary_key=True)
    path: Mapped[Key]  # From the lesson's working folder.
    sha256: Mapped[str | None] = mapped_column(ForeignKey("blobs.sha256"), index=True)
    size: Mapped[int] = mapped_column(default=0)
    problem: Mapped[str | None]  # missing, too_large, unreadable


class Mark(Table):
    """What a person has given for one question of a hand-in. It goes before automatic points."""

    __tablename__ = "marks"
    submission_id: Mapped[str] = _belongs_to("submissions.id", primary_key=True)
    item: Mapped[Key]
    points: Mapped[float | None]
    comment: Mapped[str]
    marker: Mapped[str]  # The address, as it was then.
    revision: Mapped[int]


class MarkChange(Table):
    """A line in an assignment's log."""

    __tablename__ = "mark_changes"
    number: Mapped[Serial]
    assignment_id: Mapped[str] = _belongs_to("assignments.id", index=True)
    account_id: Mapped[str | None] = _belongs_to("accounts.id", index=True)
    at: Mapped[Now]
    actor: Mapped[str | None]  # None for labrun itself.
    action: Mapped[str]  # marked, extended, changed, marked_again, released…, withdrawn
    item: Mapped[str | None]
    before: Mapped[float | None]  # Points, a deadline, or a number of hand-ins.
    after: Mapped[float | None]
    comment: Mapped[str] = mapped_column(default="")


class MarkUpdate(Table):
    """A sign that an assignment's released points may differ from those that were sent."""

    __tablename__ = "mark_updates"
    number: Mapped[Serial]
    assignment_id: Mapped[str] = _belongs_to("assignments.id")


class Platform(Table):
    """A learning platform that may launch lessons, by LTI 1.3."""

    __tablename__ = "platforms"
    __table_args__ = (UniqueConstraint("issuer", "client_id"),)
    id: Mapped[Id]
    name: Mapped[str]
    issuer: Mapped[str]
    client_id: Mapped[str]
    deployments: Mapped[list[Any]]
    refused_deployment: Mapped[str | None]  # The last that a rightly signed launch came from.
    authorization_url: Mapped[str]
    token_url: Mapped[str]
    keys_url: Mapped[str]
    audience: Mapped[str | None]  # Of our requests for tokens, where it is not `token_url`.
    realm: Mapped[str]  # The issuer of its identities. It never changes.


class PlatformClass(Table):
    """The course on a platform that a class belongs to."""

    __tablename__ = "platform_classes"
    __table_args__ = (UniqueConstraint("platform_id", "deployment", "context", "course"),)
    class_id: Mapped[str] = _belongs_to("classes.id", primary_key=True)
    platform_id: Mapped[str] = _belongs_to("platforms.id")
    deployment: Mapped[str]
    context: Mapped[str]
    course: Mapped[str]
    members_url: Mapped[str | None]
    line_items_url: Mapped[str | None]
    line_items: Mapped[dict[str, Any]] = mapped_column(default=dict)  # URLs, by lineage.
    roster_at: Mapped[float | None]
    roster_due_at: Mapped[float] = mapped_column(default=0)
    roster_error: Mapped[str | None]
    marks_due_at: Mapped[float] = mapped_column(default=0)
    claimed_until: Mapped[float] = mapped_column(default=0)


class OutgoingMark(Table):
    """Points for a platform's gradebook. The rows stay, as the record of what was sent."""

    __tablename__ = "outgoing_marks"
    number: Mapped[Serial]
    assignment_id: Mapped[str] = _belongs_to("assignments.id", index=True)
    account_id: Mapped[str] = _belongs_to("accounts.id", index=True)
    points: Mapped[float | None]  # None takes a mark back.
    maximum: Mapped[float]
    handed_in_at: Mapped[float]
    line_item: Mapped[str | None]  # Of the last attempt, as is the timestamp.
    timestamp: Mapped[float | None]
    is_waiting: Mapped[bool] = mapped_column(default=True, index=True)
    attempts: Mapped[int] = mapped_column(default=0)
    may_have_arrived: Mapped[Flag]
    error: Mapped[str | None]  # Of the last attempt.
    sent_at: Mapped[float | None]


class SigningKey(Table):
    """A key with which labrun signs its messages to platforms."""

    __tablename__ = "signing_keys"
    id: Mapped[Key]
    public: Mapped[dict[str, Any]]
    sealed: Mapped[str]
    signs_from: Mapped[float]


class Notice(Table):
    """Something that was done to a learner's lab while they were not looking."""

    __tablename__ = "notices"
    id: Mapped[Id]
    account_id: Mapped[str] = _belongs_to("accounts.id", index=True)
    code: Mapped[str]
    lesson: Mapped[str | None]  # None where it concerns every lesson.
    created_at: Mapped[Now]


class OutgoingMail(Table):
    """A mail that the SMTP server has yet to accept."""

    __tablename__ = "outbox"
    id: Mapped[Id]
    recipient: Mapped[str] = mapped_column(index=True)
    asked_by: Mapped[str | None]  # The account that wants the recipient's address for its own.
    subject: Mapped[str]
    body: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]  # Of the last attempt.
    created_at: Mapped[Now]
    next_attempt_at: Mapped[float | None] = mapped_column(index=True)  # None once given up.


class AuditEntry(Table):
    """Something that an administrator did, or a teacher did to another's account or lab."""

    __tablename__ = "audit"
    number: Mapped[Serial]
    at: Mapped[Now]
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
