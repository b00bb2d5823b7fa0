import pytest
from labrun_orchestrator.settings import Settings
from labrun_worker.labs.spares import SparePool

SERVER = {"domain": "learn.school.example"}


@pytest.mark.parametrize(
    ("settings", "newcomers", "room", "size"),
    [
        ({}, 0, 250, 3),
        ({}, 10, 250, 13),
        ({}, 100, 250, 25),
        (SERVER, 0, 250, 25),
        (SERVER, 0, 10, 3),
        (SERVER, 0, 2500, 40),
        (SERVER | {"spare_labs": 0}, 100, 250, 0),
    ],
)
def test_the_pool_follows_free_memory_and_on_a_laptop_its_new_accounts(
    settings, newcomers, room, size
):
    assert SparePool(Settings(**settings), None, newcomers).wanted(0, room) == size


def test_it_shrinks_as_the_host_fills_but_not_for_a_waver():
    pool = SparePool(Settings(**SERVER), None)
    assert [pool.wanted(25, room) for room in (225, 220, 75)] == [25, 25, 10]
