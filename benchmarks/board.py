"""What one refresh of a class's board costs, by the size of the class. Prints a Markdown table.

Every learner has reached every block of one lesson, and failed a tenth of them in one of three
ways. The page is asked of the web application in this process, on SQLite, so no Docker is needed.
"""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

from labrun_orchestrator import installation
from labrun_orchestrator.factory import Services
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage import schema
from labrun_orchestrator.storage.tables import Account, Member, Progress, new_id
from labrun_web.app import create
from sqlalchemy import insert
from starlette.testclient import TestClient

PASSWORD = "correct horse battery"
LESSON = "long/lesson"


def fill_class(services: Services, class_id: str, learners: int) -> None:
    chance, ids = random.Random(1), [new_id() for _ in range(learners)]
    blocks = services.catalogue.lesson(LESSON, None).content.blocks

    def result() -> dict[str, object]:
        if chance.random() >= 0.1:
            return {"passed": True, "trouble": None, "stuck_since": None}
        trouble, since = f"NameError: {chance.choice('xyz')}", time.time() - chance.random() * 3600
        return {"passed": False, "trouble": trouble, "stuck_since": since}

    rows = {
        Account: [{"id": each, "email": f"{each}@school.example"} for each in ids],
        Member: [{"class_id": class_id, "account_id": each, "name": each[:12]} for each in ids],
        Progress: [
            {"account_id": each, "lesson": LESSON, "block": block.id, "run_id": "", **result()}
            for each in ids
            for block in blocks
        ],
    }
    with services.database.write() as session:
        for table, values in rows.items():
            session.execute(insert(table.__table__), values)


def main(folder: Path, blocks: int) -> None:
    installation.create(folder)
    services = Services(Settings(data_dir=folder))
    schema.migrate(services.database)
    (course := folder / "long").mkdir()
    (course / "lesson.md").write_text(
        "".join(f"```python\nx = {n}\n```\n\n" for n in range(blocks))
    )
    services.library.add(course)
    teacher = services.signup.create_admin("teacher@school.example", PASSWORD)
    client = TestClient(create(services), base_url=services.settings.url)
    client.post("/api/login", json={"email": teacher.email, "password": PASSWORD})
    print("| Learners | Page | CPU time |\n| --- | --- | --- |")
    for learners in (30, 100, 1000):
        classroom = services.classes.create(teacher, "long", "Class")
        fill_class(services, classroom.id, learners)
        times = []
        for _ in range(5):
            began = time.process_time()
            page = client.get(f"/classes/{classroom.id}", params={"lesson": LESSON})
            times.append(time.process_time() - began)
        size = len(page.raise_for_status().content)
        print(f"| {learners} | {size / 1e6:.2f} MB | {statistics.median(times) * 1000:.0f} ms |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=130)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().blocks)
