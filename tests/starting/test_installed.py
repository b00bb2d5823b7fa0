"""labrun as a user installs it, away from the checkout."""

import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.places import (
    ACCEPTANCE,
    GERMAN,
    LABRUN,
    ROOT,
    eventually,
    expected,
    fresh_clone,
    needs_shared,
)
from support.servers import Laptop

pytestmark = pytest.mark.slow

UV = Path(LABRUN).with_name("uv")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    return fresh_clone(tmp_path_factory.mktemp("clone"))


def install(source, folder):
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    pinned = ["--constraint", ROOT / "constraints.txt"]
    subprocess.run([UV, "pip", "install", "-q", "--python", folder, *pinned, source], check=True)
    return folder / "bin" / "labrun"


@needs_shared
def test_from_a_wheel_the_five_runs_pass_and_files_survive_a_restart(clone, tmp_path):
    subprocess.run([UV, "build", "--quiet", "--out-dir", tmp_path, clone], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert (
        "labrun_orchestrator/samples/least-squares/course.yaml" in zipfile.ZipFile(wheel).namelist()
    )
    program = install(wheel, tmp_path / "venv")
    with Laptop(tmp_path, ACCEPTANCE, program=program) as site:
        learner = site.learner()
        texts = [learner.run_block(block, GERMAN)["text"] for block in learner.blocks(GERMAN)]
        assert texts == [each["text"] for each in expected(GERMAN)]
        run_id = learner.start("echo kept > note; echo go; sleep 999", lesson=GERMAN)
        learner.wait_for_text(run_id, "go")
        site.processes["up"].send_signal(signal.SIGINT)
        assert site.processes["up"].wait(120) == 0
        assert [site.containers(role) for role in ("lab", "keeper", "redis")] == [[], [], []]

        site.start()
        assert learner.wait(run_id)["status"] == "interrupted"
        assert learner.sh("cat note", lesson=GERMAN) == "kept\n"
        label = {"label": f"labrun.installation={site.id}"}
        site.stop()
        site.labrun("destroy", "--yes")
    assert site.docker.volumes.list(filters=label) == []
    assert not (tmp_path / "data").exists()


def test_from_a_git_url_the_samples_run_and_a_killed_labrun_leaves_no_process(clone, tmp_path):
    program = install(f"labrun @ git+file://{clone}", tmp_path / "venv")
    with Laptop(tmp_path, program=program) as site:
        learner = site.learner()
        lesson = learner.ok("GET", "/api/lessons")[0]["id"]
        assert lesson.startswith("least-squares/")
        assert learner.run_block(learner.blocks(lesson)[0], lesson)["status"] == "succeeded"
        assert learner.get("/static/lesson.js").status_code == 200
        site.processes.pop("up").kill()
        eventually(lambda: not site.is_healthy() and not site.containers("keeper"))
