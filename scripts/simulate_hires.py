"""Prints a year of simulated daily bicycle hires for the sample course.

Usage: python3 scripts/simulate_hires.py > courses/least-squares/data/hires.csv
"""

import math
import random
from collections.abc import Iterator
from datetime import date, timedelta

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


if __name__ == "__main__":
    print("\n".join(rows()))
