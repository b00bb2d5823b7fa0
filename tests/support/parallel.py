"""A pytest plugin for test processes that share one machine and one Docker engine."""

import contextlib
import fcntl

import pytest


def pytest_collection_modifyitems(items):
    """Has slow modules start first, and those that keep the others waiting come last."""

    def marked(item, name):
        return item.parent.get_closest_marker(name) is not None

    items.sort(key=lambda item: (marked(item, "alone"), not marked(item, "slow")))


@contextlib.contextmanager
def locked(file, kind=fcntl.LOCK_EX):
    with file.open("w") as lock:
        fcntl.flock(lock, kind)
        yield


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="module", autouse=True)
def share_of_the_machine(request, common_folder):
    """Has a module that is marked `alone` wait until no other is running, and keeps others out."""
    kind = fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH
    with contextlib.ExitStack() as held:
        with locked(common_folder / "queue.lock"):  # Or one that waits would be overtaken.
            held.enter_context(locked(common_folder / "machine.lock", kind))
        yield
