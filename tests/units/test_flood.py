from labrun_lab.agent.terminal.flood import Flood

READ = 64 * 1024


def read_for(flood, began, seconds):
    """Gives how much an endless program gets through, at 10 ms for each read."""
    now, total = began, 0
    while now < began + seconds:
        now += 0.01 + flood.pause_after(READ, now)
        total += READ
    return total


def test_a_flood_is_paced_only_after_64_mb_and_until_it_pauses():
    flood = Flood()
    assert read_for(flood, 100, 13) >= 64 * 1024 * 1024
    read_for(flood, 113, 2)
    assert 19 * 256 * 1024 <= read_for(flood, 115, 20) <= 21 * 256 * 1024
    assert read_for(flood, 138, 10) > 50_000_000


def test_a_large_output_is_not_paced_for_being_slow():
    flood = Flood()
    assert max(flood.pause_after(READ, tick / 10) for tick in range(1000)) < 0.01


def test_steady_output_below_the_rate_never_waits():
    flood = Flood()
    assert not any(flood.pause_after(2000, tick / 100) for tick in range(10_000))
