"""The shapes of what an agent may say. Anything else ends its lab."""

from typing import Annotated, Literal, TypeVar

from labrun_lab.channels import Channel, ProtocolError
from labrun_lab.eventlog import ERROR_ALLOWANCE, MAX_SIZE
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from labrun_worker.link import Link

T = TypeVar("T")

Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Path = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]*$")]
Size = Annotated[int, Field(ge=0, lt=2**50)]


class Status(BaseModel):
    working: bool = False
    jupyterlab: bool = False
    cpu: float = Field(default=0, ge=0, le=4096)
    memory: Size = 0
    kernels: dict[str, Size] = Field(default={}, max_length=16)
    dropped: list[Path] = Field(default=[], max_length=50)
    disk: Size = 0


class Bundle(BaseModel):
    """Flat text only. JSON inside it stays text, since parsing can cost 30 times its size."""

    data: dict[Name, str] = Field(max_length=30)
    metadata: str


class Display(Bundle):
    output_type: Literal["display_data"]


class Result(Bundle):
    output_type: Literal["execute_result"]
    execution_count: Size | None = None


class Error(BaseModel):
    output_type: Literal["error"]
    ename: str
    evalue: str
    traceback: list[str] = Field(max_length=500)


class Numbered(BaseModel):
    n: Size


class Stream(Numbered):
    type: Literal["stream"]
    name: Literal["stdout", "stderr"]
    text: str


class Output(Numbered):
    type: Literal["output"]
    output: Annotated[Display | Result | Error, Field(discriminator="output_type")]
    display_id: Name | None


class Update(Numbered):
    type: Literal["update"]
    output: Display
    display_id: Name


class Prompt(Numbered):
    type: Literal["prompt"]
    prompt: str
    password: bool


class Mark(Numbered):
    type: Literal["clear", "truncated"]


class Check(BaseModel):
    verdict: Literal["passed", "failed", "timed_out"]
    hint: str = Field(max_length=1000)


class Clues(BaseModel):
    folder: Path | None = None
    shadowing: Name | None = None


class End(BaseModel):
    type: Literal["end"]
    status: Literal["succeeded", "failed", "stopped"]
    exit_code: int | None = Field(None, ge=0, le=255)
    reason: Name | None = None
    kernel: Name | None = None
    check: Check | None = None
    clues: Clues = Clues()


RunMessage = Stream | Output | Update | Prompt | Mark | End
_RUN_MESSAGE: TypeAdapter[RunMessage] = TypeAdapter(
    Annotated[RunMessage, Field(discriminator="type")]
)
_STATUS = TypeAdapter(Status)


async def run_message(channel: Channel) -> RunMessage:
    return _parse(_RUN_MESSAGE, await channel.receive(MAX_SIZE + 2 * ERROR_ALLOWANCE))


async def status(link: Link) -> Status:
    with await link.open("status") as channel:
        return _parse(_STATUS, await channel.receive())


def _parse(shape: TypeAdapter[T], message: bytes) -> T:
    try:
        return shape.validate_json(message)
    except ValidationError as error:
        raise ProtocolError("malformed report") from error
