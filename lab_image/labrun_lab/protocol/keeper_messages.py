"""What may be asked of a host's keeper, and what it answers. `keeper/__main__.py` serves these."""

from labrun_lab.protocol.encoding import Message, Request
from labrun_lab.protocol.messages import Done


class HomeMount(Message):
    """Where a home can be mounted from, relative to the homes' volume, and as what."""

    path: str
    type: str


class AttachHome(Request[HomeMount], op="attach_home"):
    """Makes a home mountable until the next message, and then replies `Done`."""

    home: str
    size: int | None
    create: bool


class DeleteHome(Request[Done], op="delete_home"):
    """Deletes a home, if it is there."""

    home: str


class HomeIds(Message):
    """The homes that a host has."""

    homes: list[str]


class ListHomes(Request[HomeIds], op="list_homes"):
    """Asks which homes the host has."""


class FlushHome(Request[Done], op="flush_home"):
    """Replies once the disk has caught up with a lab's writing, or has had long enough to."""

    home: str


class ExportHome(Request[Done], op="export"):
    """Copies a home, replies, and streams the copy as a tar.gz. The worker sets `paused`."""

    home: str
    paused: bool = False


class ImportHome(Request[Done], op="import"):
    """Takes in what an export gave, up to an empty message. It never replaces a home."""

    home: str


class Machine(Message):
    """A host's cores, its free memory and disk in bytes, and its limit of inotify instances."""

    cores: int
    memory_free: int
    disk_total: int
    disk_free: int
    inotify_instances: int


class MeasureMachine(Request[Machine], op="measure"):
    """Asks what the host has."""


class Environments(Message):
    """The names of the environments that a host has built."""

    names: list[str]


class ListEnvironments(Request[Environments], op="list_environments"):
    """Asks which environments the host has."""


class KeepShared(Request[Done], op="keep_shared"):
    """Deletes all shared data but these files. `Deliver` brings it."""

    names: list[str]
