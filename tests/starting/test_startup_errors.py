import socket
import subprocess

import pytest
from support.places import LABRUN, environment, free_port
from support.stand_ins import answering


@pytest.fixture
def complaint(tmp_path):
    def of(*arguments, variables=None, **settings):
        given = environment(**{"data_dir": tmp_path / "data", "port": free_port()} | settings)
        done = subprocess.run(
            [LABRUN, *arguments], env=given | (variables or {}), capture_output=True, text=True
        )
        assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
        return done.stderr

    return of


def test_a_missing_docker(complaint, tmp_path):
    said = complaint("up", variables={"DOCKER_HOST": f"unix://{tmp_path}/none.sock"})
    assert "Docker cannot be reached" in said and "start Docker" in said


@pytest.mark.parametrize("missing", ["labrun-lab", "redis"])
def test_a_failed_pull_keeps_its_cause(complaint, tmp_path, missing):
    failure = {"errorDetail": {"message": "toomanyrequests: you have reached your pull limit"}}
    answers = {
        "/version": (200, {"ApiVersion": "1.52"}),
        f"/images/{missing}": (404, {"message": "No such image"}),
        "/build|/images/create": (200, failure),
        "/images/|/containers/json": (200, []),
    }
    with answering(engine := str(tmp_path / "engine.sock"), answers):
        said = complaint("up", variables={"DOCKER_HOST": f"unix://{engine}"})
    assert "toomanyrequests: you have reached your pull limit" in said


def test_a_taken_port(complaint):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = complaint("up", "--port", str(taken.getsockname()[1]))
    assert "already in use" in said and "--port" in said


@pytest.mark.parametrize(
    "setting",
    [{"lab_memory_mb": "lots"}, {"smtp_url": "mail.example"}, {"mail_from": "A, B <c@d.example>"}],
)
def test_a_bad_setting(complaint, setting):
    assert f"LABRUN_{next(iter(setting)).upper()} is not valid" in complaint("up", **setting)


def test_a_course_that_is_not_there(complaint):
    assert "is not a folder" in complaint("up", "nowhere")


def test_a_data_folder_that_is_in_use_is_neither_run_twice_nor_destroyed(complaint, site):
    for command in (["up"], ["destroy", "--yes"]):
        assert "already running" in complaint(*command, data_dir=site.settings["data_dir"])


def test_a_command_without_an_installation(complaint):
    assert "no installation" in complaint("course", "list")
