"""Prints a year of simulated daily bicycle hires for the sample course.

Given the name of a file, it also stores them there, as an SQLite database.

Usage, in courses/least-squares/data:
    python3 ../../../scripts/simulate_hires.py hires.db > hires.csv
"""

import math
import random
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

SEED = 1805
FIRST_DAY = date(2025, 1, 1)


def noise(generator: random.Random, spread: float) -> float:
    """Close to normal. Only `random()` is promised to stay the same across Python versions."""
    return spread * (math.fsum(generator.random() for _ in range(12)) - 6)


def rows() -> Iterator[str]:
    generator = random.Random(SEED)
    yield "date,temp_c,rain,hires"
    spell = 0.0
    for number in range(365):
        # Warm and cold spells last for some days.
        spell = 0.7 * spell + noise(generator, 2.2)
        temperature = round(11 - 9 * math.cos(2 * math.pi * (number - 18) / 365) + spell, 1)
        rain = int(generator.random() < 0.3)
        hires = round(900 + 60 * temperature - 350 * rain + noise(generator, 120))
        yield f"{FIRST_DAY + timedelta(number)},{temperature:z.1f},{rain},{max(hires, 0)}"


def write_database(file: Path) -> None:
    file.unlink(missing_ok=True)
    _, *days = (row.split(",") for row in rows())
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE days (date TEXT, temp_c REAL, rain INTEGER, hires INTEGER)")
        database.executemany("INSERT INTO days VALUES (?, ?, ?, ?)", days)


if __name__ == "__main__":
    print("\n".join(rows()))
    if len(sys.argv) > 1:
        write_database(Path(sys.argv[1]))
