"""A kernel that has imported ahead gives what a fresh one gives."""

import time

import pytest
from labrun_orchestrator.engine.specifications import Priority
from labrun_orchestrator.storage.tables import Lab
from sqlalchemy import select
from support.authoring import cell
from support.places import eventually
from support.teaching import Term

OPENING = "import pandas as pd\nimport numpy as np\n"
PROCESS = "import os; print(os.getpid())"


def kernels(site, learner, holding=""):
    """The process ids of the lab's kernels that have loaded a library."""
    script = f"for p in $(pgrep -f labrun_lab[.]kernel); do grep -q '{holding}' /proc/$p/maps"
    found = site.container_of(learner).exec_run(["sh", "-c", f"{script} && echo $p; done"])
    return found.output.decode().split()


def warm(site, learner, author):
    """Gives the kernel that waits once the lab has been prepared."""
    learner.ok("POST", "/api/lab/start", {"lesson": author.lesson})
    account = site.services().directory.get(learner.email).id
    asked = select(Lab.warm_for).filter_by(account_id=account)
    eventually(lambda: site.services().database.scalar(asked) is None)
    (kernel,) = kernels(site, learner)
    return kernel


def first_cell(learner, author, source):
    """Gives what it prints, and its kernel's process id."""
    run = learner.cell(source, lesson=author.lesson)
    errors = "".join(each.get("ename", "") for each in run["outputs"])
    return run["text"] + errors, learner.cell(PROCESS, lesson=author.lesson)["text"].strip()


@pytest.mark.effect_of("POST /api/lab/start")
def test_the_first_cell_finds_its_imports_done_and_all_else_as_in_a_fresh_kernel(
    site, author, new_learner
):
    source = f"""%matplotlib inline
{OPENING}import matplotlib.pyplot as plt
from sklearn.linear_model import LinearRegression
import os, sys, warnings, zlib
print(sorted(globals()), len(In), os.getcwd(), sys.path, sys.meta_path[-1], len(sys.meta_path))
for state in (plt.rcParams, warnings.filters, sorted(sys.modules), np.get_printoptions()):
    print(zlib.crc32(repr(state).encode()))
print(LinearRegression().fit([[1], [2]], [3, 5]).coef_, plt.get_backend(), plt.isinteractive())"""
    author.publish(cell(source))
    prepared, fresh = new_learner(), new_learner()
    waiting = warm(site, prepared, author)
    assert kernels(site, prepared, "sklearn") == [waiting]
    text, kernel = first_cell(prepared, author, source)
    assert kernel == waiting
    assert "[2.]" in text
    assert text == first_cell(fresh, author, source)[0]


def test_a_page_preloads_and_so_does_restarting_the_kernel(site, author, learner):
    author.publish(cell(OPENING))
    with learner.page(author.lesson):
        (first,) = eventually(lambda: kernels(site, learner, "pandas"))
        assert first_cell(learner, author, OPENING)[1] == first
        learner.ok("POST", "/api/lab/kernel/restart", {"lesson": author.lesson})
        (second,) = eventually(lambda: set(kernels(site, learner, "pandas")) - {first})
        assert first_cell(learner, author, OPENING)[1] == second


def test_random_numbers_differ_between_learners(site, author, new_learner):
    source = f"{OPENING}import random\nprint(np.random.rand(), random.random(), hash('a'))"
    author.publish(cell(source))
    numbers = []
    for learner in (new_learner(), new_learner()):
        waiting = warm(site, learner, author)
        text, kernel = first_cell(learner, author, source)
        assert kernel == waiting
        numbers += text.split()
    assert len(set(numbers)) == 6


@pytest.mark.parametrize("is_there_first", [True, False])
@pytest.mark.parametrize("module", ["pandas", "numpy"])
def test_a_learners_own_module_runs_in_their_cell_and_only_there(
    site, author, learner, module, is_there_first
):
    author.publish(cell(OPENING))
    own = 'print("mine"); open("ran", "a").write("x")'
    write = f"echo '{own}' > {module}.py"
    if is_there_first:
        learner.sh(write, lesson=author.lesson)
    warm(site, learner, author)
    assert learner.sh(f"{write}; ls ran 2>/dev/null | wc -l", lesson=author.lesson) == "0\n"
    assert first_cell(learner, author, OPENING)[0].startswith("mine\n")
    assert learner.sh("cat ran", lesson=author.lesson).strip() == "x"


@pytest.mark.parametrize("by", ["author", "learner"])
def test_a_setting_made_before_an_import_holds(site, author, learner, by):
    opening = "import os\nimport matplotlib\n"
    setting = opening.replace("\n", "\nos.environ['MPLBACKEND'] = 'pdf'\n", 1)
    author.publish(cell(setting if by == "author" else opening))
    waiting = warm(site, learner, author)
    text, kernel = first_cell(learner, author, f"{setting}print(matplotlib.get_backend())")
    assert (text, kernel == waiting) == ("pdf\n", by == "author")


def test_settings_saved_after_the_preload_hold(site, author, learner):
    source = "import matplotlib\nprint(matplotlib.rcParams['lines.linewidth'])"
    author.publish(cell(source))
    warm(site, learner, author)
    learner.sh("echo 'lines.linewidth: 7' > matplotlibrc", lesson=author.lesson)
    assert first_cell(learner, author, source)[0] == "7.0\n"


def test_a_forgotten_import_is_still_an_error(site, author, learner):
    author.publish(cell("import xml.dom.minidom"))
    warm(site, learner, author)
    assert "AttributeError" in first_cell(learner, author, "import xml\nxml.dom.minidom")[0]


@pytest.mark.parametrize(
    ("statement", "shown"),
    [("import this", "The Zen of Python"), ("import no_such_module", "ModuleNotFoundError")],
)
def test_what_an_import_shows_is_left_to_the_cell(site, author, learner, statement, shown):
    source = f"import numpy\n{statement}\nimport pandas"
    author.publish(cell(source))
    waiting = warm(site, learner, author)
    assert (kernels(site, learner, "numpy"), kernels(site, learner, "pandas")) == ([waiting], [])
    text, kernel = first_cell(learner, author, source)
    assert shown in text
    assert kernel == waiting


def test_a_waiting_kernel_gives_way_to_the_learners_own_programs(site, author, learner):
    author.publish(cell(OPENING))
    warm(site, learner, author)
    limit = site.container_of(learner).attrs["HostConfig"]["Memory"]
    # It fits only if the kernel goes while it grows.
    grow = f"held = [b'x' * 2**20 for _ in range({limit // 2**20 - 70})]; print(len(held) > 0)"
    assert learner.sh(f'python3 -c "{grow}"', lesson=author.lesson) == "True\n"
    assert not kernels(site, learner)


def test_a_folder_that_has_been_replaced_is_the_one_that_counts(site, author, learner):
    author.publish(cell(OPENING))
    warm(site, learner, author)
    replace = "d=$PWD; cd; mv $d old; mkdir $d; echo 'print(7)' > $d/pandas.py"
    learner.sh(replace, lesson=author.lesson)
    assert first_cell(learner, author, OPENING)[0] == "7\n"


def test_a_lesson_that_cannot_be_read_starts_nothing(site, author, learner):
    author.publish(cell(OPENING), {"course.yaml": "visibility: classes"})
    assert learner.post("/api/lab/start", json={"lesson": author.lesson}).status_code == 404
    assert learner.lab()["state"] == "stopped"


@pytest.mark.parametrize("is_open", [True, False])
def test_a_planned_warm_up_begins_when_the_board_says_and_imports_for_an_open_lesson(
    site, teacher, new_learner, is_open
):
    lessons = {"week1.md": f"# One\n\n{cell('1')}", "week3.md": f"# Three\n\n{cell(OPENING)}"}
    term = Term(site, teacher, new_learner, lessons)
    running, stopped = term.member("Ann"), term.member("Ben")
    running.sh("true")
    if not is_open:
        term.open(term.week3, time.time() + 3600)
    board = teacher.get(term.page, params={"lesson": term.week3}).text
    assert "about 2 min before" in board
    assert ("While it is closed" in board) != is_open

    def plan(seconds_ahead):
        wanted = {"at": time.time() + seconds_ahead, "lesson": term.week3}
        teacher.ok("POST", f"{term.api}/warm", wanted)
        site.services().warming.warm_those_due()

    plan(150)
    assert stopped.lab()["state"] == "stopped"
    plan(119)
    eventually(
        lambda: "2 of 2 labs are ready" in teacher.get(term.page, follow_redirects=True).text
    )
    for learner in (running, stopped):
        assert (len(kernels(site, learner)), len(kernels(site, learner, "pandas"))) == (1, is_open)


def test_a_long_computation_yields_the_cpu_until_its_learner_asks_again(site, learner):
    def shares():
        return site.container_of(learner).attrs["HostConfig"]["CpuShares"]

    run = learner.start("while True: pass", "cell")
    learner.lab_becomes("running")
    assert shares() == Priority.USUAL
    eventually(lambda: shares() == Priority.LONG_AT_WORK)
    learner.stop(run)
    eventually(lambda: shares() == Priority.USUAL, 5)
