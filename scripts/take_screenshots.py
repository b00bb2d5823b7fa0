"""Takes the pictures in docs/images, by following the walk-throughs on the sample course.

It starts a throwaway installation with real labs, and removes it afterwards.

Usage: PYTHONPATH=tests .venv/bin/python scripts/take_screenshots.py [--port N] [--output FOLDER]
"""

import argparse
import re
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright
from support.browsing import (
    Tabs,
    agree,
    block,
    frame,
    launch,
    press,
    ready,
    run,
    sign_up,
    tab,
    wait_for_lab,
    write,
)
from support.places import ROOT, eventually
from support.servers import Laptop

HOMEWORK_TITLE = "Homework: rainy days"
WIDTH = 1200
MARKING_MS = 180_000

# The blocks of the first lesson, by their numbers on the page.
LOAD, PLOT, SLIDER, EXERCISE = 3, 4, 5, 6

MSE = "def mse(a, b, x, y):\n    return ((y - (a * x + b)) ** 2).mean()"
MSE_NOT_SQUARED = "def mse(a, b, x, y):\n    return (y - (a * x + b)).mean()"
RAINY_RESIDUAL = """def rainy_residual(table, a, b):
    rainy = table[table["rain"] == 1]
    return (rainy["hires"] - (a * rainy["temp_c"] + b)).mean()

print(rainy_residual(days, 60, 800))"""
WRITTEN_ANSWER = "The residuals $y - \\hat y$ are negative, so the line predicts too many hires."
COMMENT = "Right. Now say how you would change the rule."


def follow(page: Page, name: str) -> None:
    with page.expect_navigation():
        page.get_by_role("link", name=name).first.click()


def scroll_to(element: Locator) -> None:
    """Puts it at the top of the window, just below the header."""
    element.evaluate("it => it.scrollIntoView({block: 'start', behavior: 'instant'})")


class Tour:
    """An administrator, a teacher and a class, each in a browser of their own."""

    def __init__(self, tabs: Tabs, url: str, output: Path) -> None:
        self._tabs = tabs
        self._url = url
        self._output = output

    def take_all(self, setup_link: str) -> None:
        admin = self._sign_up("admin", setup_link)
        teacher = self._sign_up("teacher", "/signup")
        self._make_teacher(admin)
        class_link = self._make_class(teacher)
        first, *others = (self._join(f"learner-{n}", class_link) for n in range(1, 6))
        self._lesson(first)
        self._board(teacher, first, others)
        self._console(admin, others[-1])
        self._homework(teacher, first)

    def _sign_up(self, name: str, link: str) -> Page:
        size = {"width": WIDTH, "height": 900}
        page: Page = self._tabs.open(self._url, link, viewport=size, timezone_id="UTC")
        with page.expect_navigation():
            sign_up(page, f"{name}@school.example")
        return page

    def _make_teacher(self, admin: Page) -> None:
        tab(admin, "Accounts")
        follow(admin, "teacher@school.example")
        ready(admin.get_by_label("Role")).select_option("teacher")
        press(admin, "Change the role")
        expect(admin.locator("#ui-toast")).to_have_text("The role has been saved.")

    def _make_class(self, teacher: Page) -> str:
        """Returns the link by which learners join."""
        teacher.reload()
        follow(teacher, "Classes")
        teacher.get_by_label("Name").fill("Statistics 1")
        press(teacher, "Create class")
        return teacher.locator("#ui-join-link").inner_text()

    def _join(self, name: str, class_link: str) -> Page:
        page = self._sign_up(name, class_link)
        page.get_by_label("Your name").fill(name)
        press(page, "Join")
        wait_for_lab(page)
        return page

    def _lesson(self, learner: Page) -> None:
        for number in range(1, SLIDER + 1):
            run(block(learner, number))
        widget = frame(block(learner, SLIDER))
        for slope in range(35, 65, 5):
            before = widget.locator("img").get_attribute("src") or ""
            widget.get_by_role("slider").press("ArrowRight")
            expect(widget.locator(".widget-readout")).to_have_text(str(slope))
            expect(widget.locator("img")).not_to_have_attribute("src", before)
        scroll_to(learner.get_by_text("Which line runs through"))
        self._save_window(learner, "lesson", height=730)

        exercise = block(learner, EXERCISE)
        write(exercise, MSE_NOT_SQUARED)
        exercise.locator("[data-do=run]").click()
        expect(exercise).to_contain_text("Square each residual first")
        self._save(exercise, "exercise")

    def _board(self, teacher: Page, asker: Page, others: list[Page]) -> None:
        *hasty, ahead, steady = others
        for page in others:
            run(block(page, 1))
            run(block(page, 2))
        for page in hasty:  # They skip the cell with the imports.
            run(block(page, PLOT), "failed")
        for page in (ahead, steady):
            run(block(page, LOAD))
            run(block(page, PLOT))
        run(block(ahead, SLIDER))
        write(block(ahead, EXERCISE), MSE)
        run(block(ahead, EXERCISE))
        run(block(ahead, EXERCISE + 1))

        press(block(asker, EXERCISE), "Ask for help")
        asker.keyboard.type("Where does the square go?")
        press(block(asker, EXERCISE), "Raise my hand")
        expect(block(asker, EXERCISE)).to_contain_text("place 1 in line")

        teacher.reload()
        expect(teacher.locator(".trouble-group")).to_have_count(2)
        self._save_window(teacher, "board", height=840)

    def _console(self, admin: Page, busy: Page) -> None:
        cell = block(busy, EXERCISE)
        write(cell, "while True: pass")
        run(cell, "running")
        admin.goto("/admin?sort=cpu")
        expect(admin.locator("tbody tr", has_text="while True")).to_contain_text(
            re.compile(r"([5-9]\d|1\d\d) %")
        )
        self._save_window(admin, "console", height=560)
        press(cell, "Stop")
        tab(admin, "Settings")
        self._save_window(admin, "sign-up", height=660)

    def _homework(self, teacher: Page, learner: Page) -> None:
        tab(teacher, "Assignments")
        ready(teacher.locator("select[name=lesson]")).select_option(label=HOMEWORK_TITLE)
        due = datetime.now(UTC) + timedelta(days=7)
        teacher.get_by_label("Deadline").fill(f"{due:%Y-%m-%d}T18:00")
        press(teacher, "Set the assignment")
        total = teacher.locator("#ui-total")
        expect(total).to_contain_text("solution earns them", timeout=MARKING_MS)

        learner.goto("/")
        follow(learner, HOMEWORK_TITLE)
        follow(learner, "Open the lesson")
        wait_for_lab(learner)
        rainy_days = run(block(learner, 1)).locator("tbody tr").last.locator("td").nth(1)
        learner.locator(".blank input").fill(rainy_days.inner_text())
        run(block(learner, 2))
        write(block(learner, 3), RAINY_RESIDUAL)
        run(block(learner, 3))
        learner.locator(".written textarea").fill(WRITTEN_ANSWER)
        card = learner.locator(".assignment").last
        press(card, "Hand in")
        expect(card).to_contain_text("Handed in:")
        self._save(card, "hand-in")

        states = teacher.locator("#ui-marks .state")
        expect(states.filter(has_text="To be marked by hand")).to_be_visible(timeout=MARKING_MS)
        follow(teacher, "Mark by hand")
        ready(teacher.locator("[name=points]")).fill("2")
        teacher.locator("[name=comment]").fill(COMMENT)
        self._save_window(teacher, "marking", height=810)
        press(teacher, "Save and go on")
        press(teacher, "Release the marks")
        agree(teacher)
        follow(learner, "See your feedback")
        expect(learner.locator("#ui-points")).to_have_text("Points: 8 of 10")

    def _save_window(self, page: Page, name: str, height: int) -> None:
        page.screenshot(
            path=self._output / f"{name}.png",
            clip={"x": 0, "y": 0, "width": WIDTH, "height": height},
            animations="disabled",
        )

    def _save(self, element: Locator, name: str) -> None:
        element.screenshot(path=self._output / f"{name}.png", animations="disabled")


def main() -> None:
    parser = argparse.ArgumentParser(description="Takes the pictures for the documentation.")
    parser.add_argument("--port", type=int, default=8310)
    parser.add_argument("--output", type=Path, default=ROOT / "docs" / "images")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # The host is named, so that no picture shows what this machine is called.
        site = Laptop(Path(folder), port=options.port, host_name="main")
        site.url = f"http://127.0.0.1:{options.port}"
        with site, sync_playwright() as playwright:
            setup_link = eventually(lambda: re.search(r"http\S+/setup\S+", site.log()))[0]
            Tour(Tabs(launch(playwright)), site.url, options.output).take_all(setup_link)


if __name__ == "__main__":
    main()
