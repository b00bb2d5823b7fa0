import re
import subprocess

import docker
import nbformat
from labrun_orchestrator.engine.engine import find_socket
from support.places import ACCEPTANCE, LABRUN, ROOT, environment, needs_shared
from support.stand_ins import EngineRelay, serving

FAULTY = """\
# Faults

![gone](gone.png) [nowhere](nowhere.md)

```python
1 / 0
```

```bash
cat missing.csv
```

```python raises
1 / 0
```

```python
x = ...
```

```{solution}
x = 1
```

```{check}
assert x == 2, "x is not 2"
```

```python
name = input("Name? ")
```

```bash
read -p "Age? " age
```

```{mystery}
Shown all the same.
```
"""


def check(*arguments, **variables):
    done = subprocess.run(
        [LABRUN, "check", *arguments], env=environment() | variables, capture_output=True, text=True
    )
    return done.returncode, done.stdout


def reported(output, severity):
    return [
        line.partition(f": {severity}")[0]
        for line in output.splitlines()
        if f": {severity}: " in line
    ]


def test_the_samples_pass_and_nothing_is_left_behind(tmp_path):
    relay = EngineRelay(tmp_path / "engine.sock", find_socket())
    with serving(relay):
        status, output = check(
            ROOT / "courses" / "least-squares", DOCKER_HOST=f"unix://{relay.server_address}"
        )
    assert (status, output.endswith("Errors: 0. Warnings: 0.\n")) == (0, True), output
    (installation,) = set(re.findall(r"labrun-([0-9a-f]{12})-", " ".join(relay.asked)))
    engine, its = docker.from_env(), {"label": f"labrun.installation={installation}"}
    assert engine.volumes.list(filters=its) == engine.containers.list(all=True, filters=its) == []


@needs_shared
def test_errors_below_an_unfinished_exercise_are_warnings():
    status, output = check(ACCEPTANCE)
    assert (status, len(reported(output, "warning"))) == (0, 2)
    assert "regression/hires.csv" in output


def test_faults_are_reported_by_file_and_line(tmp_path):
    (tmp_path / "a.md").write_text(FAULTY)
    saved = nbformat.v4.new_output("error", ename="ZeroDivisionError", evalue="", traceback=[])
    cells = [nbformat.v4.new_code_cell("1 / 0", outputs=[saved])]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "b.ipynb")
    status, output = check(tmp_path)
    assert (status, reported(output, "error")) == (1, [f"a.md:{n}" for n in (3, 3, 5, 9, 25)])
    assert reported(output, "warning") == [f"a.md:{n}" for n in (29, 33, 37)]
    assert "x is not 2" in output
    status, output = check(tmp_path, "--no-run")
    assert (status, reported(output, "error")) == (1, ["a.md:3"] * 2)


def test_it_lists_what_will_be_published_and_what_will_not(tmp_path):
    files = {"a.md": "# Loops", "a_solution.py": "1", "course.yml": "visibility: accounts"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    status, output = check(tmp_path, "--no-run")
    assert "will be published, for those with an account:\n  a.md (Loops)\nFiles" in output
    assert reported(output, "withheld") == ["  a_solution.py"]
    assert (status, output.endswith("Errors: 0. Warnings: 0.\n")) == (0, True)


def test_a_whole_book_with_a_time_limit_several_jobs_and_causes(tmp_path):
    def python(*sources):
        return "".join(f"```python\n{source}\n```\n" for source in sources)

    lessons = {
        "1-writes.md": python("open('made.txt', 'w').write('1')"),
        "2-reads.md": python("open('made' + '.txt').read()"),
        "3-open.md": python("x = ...", "x + 1", "import absent", "absent.value"),
        "4-also.md": python("import absent", "absent.value"),
        "5-shell.md": "```bash\ncat made.txt\n```\n```bash\nsleep 999\n```\n```bash\nabsent\n```",
        "6-skipped.md": python("1 / 0") + "![](gone.png)",
    }
    for name, text in lessons.items():
        (tmp_path / name).write_text(text)
    chosen = ["--lesson", "[1-4]-*", "--lesson", "5-shell"]
    status, output = check(tmp_path, *chosen, "--timeout", "8", "--jobs", "2")
    errors = ["3-open.md:7", "4-also.md:1", "4-also.md:4", "5-shell.md:4", "5-shell.md:7"]
    assert (status, reported(output, "error")) == (1, errors), output
    assert reported(output, "warning") == [f"3-open.md:{n}" for n in (4, 10)]
    assert "has not ended after 8 seconds" in output
    assert re.findall(r"^ +(\d+)  (.*), first at", output, re.M) == [
        ("2", "The package absent is missing"),
        ("1", "A name is missing after an earlier failure"),
        ("1", "Time limit"),
        ("1", "The program absent is missing"),
    ]
    assert check(tmp_path, "--no-run", "--lesson", "7-*") == (1, "")


def test_waiting_for_a_cpu_is_not_held_against_a_block(tmp_path):
    source = "import time\nend = time.time() + 12\nwhile time.time() < end: pass"
    (tmp_path / "a.md").write_text(f"```python\n{source}\n```\n")
    status, output = check(tmp_path, "--timeout", "10", LABRUN_LAB_CPUS="0.3")
    assert (status, "Blocks run: 1." in output) == (0, True), output
