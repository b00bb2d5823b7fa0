import pytest
from sqlalchemy import text
from support.places import CHINESE, FIRST, SECOND, eventually, expected, needs_shared


def data(run):
    return [output["data"] for output in run["outputs"] if "data" in output]


def error(run):
    return next((each["ename"] for each in run["outputs"] if each["output_type"] == "error"), None)


@needs_shared
def test_the_chinese_notebook_gives_its_expected_outputs(learner):
    runs = [learner.run_block(block, CHINESE) for block in learner.blocks(CHINESE)]
    assert [(run["text"], error(run)) for run in runs] == [
        (each["text"], each["error"]) for each in expected(CHINESE)
    ]


def test_cells_share_variables_within_a_lesson_only(learner):
    learner.cell("x = 20")
    assert data(learner.cell("x + 1")) == [{"text/plain": "21"}]
    assert error(learner.cell("x", lesson=SECOND)) == "NameError"


def test_a_cell_works_in_the_lessons_folder_and_imports_from_it(learner):
    learner.sh("echo 'answer = 42' > mine.py")
    run = learner.cell("import mine; print(mine.answer, open('numbers.csv').read().split())")
    assert run["text"] == "42 ['n', '1', '2']\n"


def test_an_error_comes_after_what_was_printed(regular):
    run = regular.cell("print('a'); raise ValueError('<b>x</b>')")
    assert (run["status"], run["exit_code"], run["text"]) == ("failed", 1, "a\n")
    assert [each["output_type"] for each in run["outputs"]] == ["stream", "error"]
    assert run["outputs"][1]["evalue"] == "<b>x</b>"


@pytest.mark.effect_of("POST /api/runs/{run_id}/input")
def test_input_is_answered_and_a_password_is_not_stored(site, regular):
    run_id = regular.start(
        "from getpass import getpass\nprint(input('Name? '), len(getpass()))", "cell"
    )
    for prompt, answer in (("Name? ", "Jürgen"), ("", "hunter2-secret")):
        eventually(lambda prompt=prompt: regular.look(run_id)["prompt"] == prompt)
        regular.ok("POST", f"/api/runs/{run_id}/input", {"text": answer})
    run = regular.wait(run_id)
    assert run["text"].startswith("Name? Jürgen\n")
    assert run["text"].endswith("Jürgen 14\n")
    assert "hunter2" not in f"{run}{list(regular.events(run_id))}{site.log()}"


@pytest.mark.effect_of("POST /api/runs/{run_id}/stop")
def test_stop_works_at_a_prompt_and_keeps_the_variables(regular):
    run_id = regular.start("kept = 5; input('? ')", "cell")
    eventually(lambda: regular.look(run_id)["prompt"])
    assert regular.stop(run_id)["status"] == "stopped"
    assert regular.cell("print(kept)")["text"] == "5\n"


def test_a_cell_that_ignores_stop_loses_its_kernel_and_says_so(learner):
    source = "import signal, time; signal.signal(2, signal.SIG_IGN); print('go'); time.sleep(999)"
    run_id = learner.start(source, "cell")
    learner.wait_for_text(run_id, "go")
    run = learner.stop(run_id)
    assert (run["status"], run["reason"]) == ("stopped", "kernel_restarted")
    assert learner.cell("print(1)")["text"] == "1\n"


def test_a_cell_straight_after_a_restart_has_its_output(learner):
    runs = []
    for _ in range(20):
        learner.ok("POST", "/api/lab/kernel/restart", {"lesson": FIRST})
        runs.append(learner.cell("print(1)"))
    assert [run["text"] for run in runs] == ["1\n"] * 20
    assert len({run["kernel"] for run in runs}) == 20


@pytest.mark.effect_of("POST /api/lab/kernel/restart")
def test_a_restart_stops_the_running_cell_and_those_that_wait(learner):
    ids = [learner.start("print('go', flush=True)\nwhile True: pass", "cell") for _ in range(2)]
    learner.wait_for_text(ids[0], "go")
    learner.ok("POST", "/api/lab/kernel/restart", {"lesson": FIRST})
    assert [learner.wait(each)["status"] for each in ids] == ["stopped", "stopped"]


def test_only_a_kernel_that_ran_out_of_memory_names_memory(site, learner):
    learner.sh("true")
    assert site.container_of(learner).attrs["HostConfig"]["Memory"] == 2**30
    hungry, crashed = learner.cell("b = b'x' * 2**31"), learner.cell("import os; os._exit(1)")
    assert (hungry["status"], hungry["reason"]) == ("failed", "out_of_memory")
    assert "1024 MB" in hungry["message"]
    assert (crashed["status"], crashed["reason"]) == ("failed", "kernel_died")
    assert learner.cell("print(1)")["text"] == "1\n"


def test_a_kernel_does_not_keep_what_it_has_printed(learner):
    run = learner.cell("for _ in range(12): print('x' * 10**8)")  # More than the lab's memory.
    assert (run["status"], run["truncated"]) == ("succeeded", True)


@pytest.mark.parametrize("source", ["while True: print(1)", "while True: print('x' * 10**8)"])
def test_endless_printing_is_capped_and_stoppable(learner, source):
    run_id = learner.start(source, "cell")
    eventually(lambda: learner.look(run_id)["truncated"])
    run = learner.stop(run_id)
    assert (run["status"], len(run["text"])) == ("stopped", 1_000_000)
    assert learner.cell("print(1)")["text"] == "1\n"


def test_an_error_is_shown_even_after_a_flood(regular):
    run = regular.cell("print('x' * 2_000_000); 1 / 0")
    assert (run["truncated"], error(run)) == (True, "ZeroDivisionError")


def test_only_the_last_frame_stays(regular):
    cleared = regular.cell(
        "from IPython.display import clear_output\n"
        "for i in range(60): clear_output(wait=True); print(i, 'x' * 50_000)"
    )
    assert (cleared["text"][:4], cleared["truncated"]) == ("59 x", False)
    updated = regular.cell("h = display(0, display_id=True)\nfor i in range(50): h.update(i)")
    assert data(updated) == [{"text/plain": "49"}]
    bar = regular.cell("for i in range(3000): print(f'\\r{i}' + ' ' * 500, end='', flush=True)")
    assert (bar["text"].strip(), bar["truncated"]) == ("2999", False)


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("import matplotlib.pyplot as plt; plt.plot([1, 2]);", "image/png"),
        ("%matplotlib notebook\nimport matplotlib.pyplot as plt; plt.plot([1, 2]);", "image/png"),
        ("import pandas as pd; pd.DataFrame({'a': [1]})", "text/html"),
        ("import sympy; sympy.sqrt(8)", "text/latex"),
        ("from IPython.display import SVG; SVG('<svg/>')", "image/svg+xml"),
        ("len?", "text/plain"),
        (
            "import ipywidgets; ipywidgets.interact(lambda x: x, x=1);",
            "application/vnd.jupyter.widget-view+json",
        ),
    ],
)
def test_rich_output_arrives(regular, source, kind):
    assert any(kind in each for each in data(regular.cell(source)))


def test_magics_and_shell_commands_work(regular):
    assert regular.cell("!echo $((6 * 7))")["text"] == "42\n"
    assert regular.cell("%%bash\ndocker exec jupyter echo hi")["text"] == "hi\n"
    assert "Wall time" in regular.cell("%time 1")["text"]


def test_text_that_json_and_databases_dislike_is_stored(regular):
    run = regular.cell(
        "print('a\\0b'); display({'application/json': [float('nan')]}, raw=True)\n"
        "raise Exception('\\0')"
    )
    assert (run["status"], run["text"][:4]) == ("failed", "a\0b\n")
    assert regular.cell(r"print('\udc80')")["status"] == "succeeded"


@pytest.mark.parametrize(
    "source",
    [
        "display(1, display_id='x' * 1000);",
        "display({'application/json': [{}] * 1_500_000, 'text/plain': 'many'}, raw=True)",
        "a = []\nfor _ in range(300): a = [a]\ndisplay({'application/json': a}, raw=True)",
        "display({'text/plain': 5, 'text/html': None}, raw=True)",
    ],
)
def test_odd_output_costs_no_lab_and_no_variables(regular, source):
    before, run = regular.cell("1"), regular.cell(source)
    assert (run["status"], run["kernel"], len(run["outputs"])) == ("succeeded", before["kernel"], 1)


@pytest.mark.parametrize(
    "choice",
    [
        "",
        "plt.rcParams['font.sans-serif'] = ['SimHei']",
        "plt.rcParams['font.family'] = 'SimHei'",
        "import seaborn; seaborn.set_theme()",
    ],
)
def test_chinese_and_german_labels_have_real_glyphs(learner, choice):
    run = learner.cell(
        f"import matplotlib.pyplot as plt\n{choice}\n"
        "plt.plot([-1, 1]); plt.title('温度 Größe −5')\n"
        "plt.xlabel('温度', weight='bold'); plt.show()"
    )
    # Matplotlib warns of each glyph or font that it lacks.
    assert (run["status"], run["text"], len(data(run))) == ("succeeded", "", 1)


def test_thread_pools_follow_the_labs_cpu_share(regular):
    run = regular.cell(
        "import sklearn.linear_model, threadpoolctl\n"
        "print({pool['num_threads'] for pool in threadpoolctl.threadpool_info()})"
    )
    assert run["text"] == "{1}\n"


@pytest.mark.effect_of("POST /api/lab/kernel/complete")
def test_completion_comes_from_the_kernel(regular):
    regular.cell("temperature_today = 1")
    asked = {"lesson": FIRST, "code": "print(temperature_t", "cursor": 19}
    # The first completion loads Jedi, and may be given up on a slow machine.
    eventually(lambda: regular.ok("POST", "/api/lab/kernel/complete", asked)["matches"])
    found = regular.ok("POST", "/api/lab/kernel/complete", asked)
    assert found == {"matches": ["temperature_today"], "start": 6}


def test_no_line_is_lost_while_a_large_folder_is_deleted(learner):
    learner.sh("mkdir many; cd many; seq 7000 | xargs touch; cd ..")
    run_id = learner.start("for i in range(10000): print(i, flush=True)", "cell")
    learner.wait_for_text(run_id, "1\n")
    learner.ok("DELETE", "/api/files", path="basics/many")
    run = learner.wait(run_id)
    assert (run["text"].split(), run["truncated"]) == (list(map(str, range(10000))), False)


def test_stop_on_a_host_that_is_short_of_cpu_keeps_the_variables(site, learner):
    learner.cell("kept = 1")
    run_id = learner.start("while True: print('again', flush=True)", "cell")
    learner.wait_for_text(run_id, "again")
    container = site.container_of(learner)
    container.update(cpu_quota=3000)  # Of 100,000: as when a whole class does this at once.
    learner.ok("POST", f"/api/runs/{run_id}/stop")
    learner.ok("GET", f"/api/runs/{run_id}", wait=8)
    container.update(cpu_quota=100_000)
    assert [learner.wait(run_id)[key] for key in ("status", "reason")] == ["stopped", None]
    assert learner.cell("print(kept)")["text"] == "1\n"


def test_a_loop_that_redraws_ends_with_its_last_frame(learner):
    redraw = "clear_output(wait=True); display(HTML(f'<b>{i}</b>' + 50_000 * '.'))"
    run_id = learner.start(f"from IPython.display import *\nfor i in range(300): {redraw}", "cell")
    frames = [
        data["output"]["data"] for _, name, data in learner.events(run_id) if name == "output"
    ]
    assert frames[-1]["text/html"].startswith("<b>299</b>")
    assert len(learner.wait(run_id)["outputs"]) == 1


def test_a_run_that_we_fail_to_follow_is_stopped_in_the_lab(site, learner):
    learner.cell("import time; kept = 1")
    run_id = learner.start("while True: print(1); time.sleep(0.1)", "cell")
    database = site.services().database
    database.change(
        text(
            f"CREATE TRIGGER fault BEFORE UPDATE OF events ON runs WHEN new.id = '{run_id}' "
            "AND new.status = 'running' BEGIN SELECT RAISE(ABORT, 'a fault of ours'); END"
        )
    )
    run = learner.wait(run_id)
    database.change(text("DROP TRIGGER fault"))
    assert (run["status"], run["reason"]) == ("interrupted", "lab_failed")
    following = learner.ok("GET", f"/api/runs/{learner.start('print(kept)', 'cell')}", wait=30)
    assert following["text"] == "1\n"
