"""A host behind an HTTP proxy, with a missing credential helper and an engine that may refuse."""

import json
import re
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from labrun_orchestrator.engine.engine import find_socket
from playwright.sync_api import expect
from support.internet import wheel
from support.places import BASICS, eventually, free_port
from support.servers import Installation
from support.stand_ins import EngineRelay, answering, serving

ELSEWHERE = f"http://127.0.0.1:{free_port()}"
"""Nothing listens there. Only the proxy answers for it."""


class AwkwardHost(Installation):
    def __init__(self, folder, proxy, engine):
        super().__init__(
            folder, build_network="host", lab_extension=folder, private_sources=ELSEWHERE
        )
        self.proxy, self.engine = proxy, engine

    def start(self):
        fetch = f"import urllib.request as r; r.urlretrieve('{ELSEWHERE}/word', '/opt/word')"
        (self.folder / "Dockerfile").write_text(
            f'ARG LAB_IMAGE\nFROM $LAB_IMAGE\nRUN python3 -c "{fetch}" # {secrets.token_hex()}\n'
        )
        (self.folder / ".dockerignore").write_text("*")
        (self.folder / "config.json").write_text(json.dumps({"credsStore": "long-gone"}))
        proxy = f"http://127.0.0.1:{self.proxy.server_port}"
        variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), proxy) | {
            "no_proxy": "",
            "NO_PROXY": "",
            "DOCKER_CONFIG": str(self.folder),
            "DOCKER_HOST": f"unix://{self.engine.server_address}",
        }
        self.spawn("up", "up", BASICS, variables=variables)
        eventually(self.is_healthy, 300)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    answers = {"/word": (200, b"by proxy"), r"\.whl": (200, wheel("hello", "WORD = 'by proxy'"))}
    relay = EngineRelay(folder / "engine.sock", find_socket())
    with (
        answering(("127.0.0.1", 0), answers) as proxy,
        serving(relay),
        AwkwardHost(folder, proxy, relay) as running,
    ):
        yield running


def test_builds_and_downloads_use_the_proxy_and_nothing_else_does(host, tmp_path):
    (course := tmp_path / "far").mkdir()
    (course / "a.md").write_text(f"```bash\ncurl --noproxy '' {ELSEWHERE}/word\n```")
    (course / "requirements.txt").write_text(f"hello @ {ELSEWHERE}/hello-1-py3-none-any.whl")
    host.labrun("course", "add", course)
    learner = host.learner()
    assert learner.sh("cat /opt/word") == "by proxy"
    assert learner.cell("import hello; print(hello.WORD)", lesson="far/a")["text"] == "by proxy\n"
    assert learner.run_block(learner.blocks("far/a")[0], "far/a")["text"] == "by proxy"
    assert f":{host.proxy.server_port}" not in learner.sh("env")
    assert "proxy" not in str(host.container_of(learner).attrs["Config"]["Env"]).lower()
    assert [url for url in host.proxy.asked if not url.startswith(ELSEWHERE)] == []
    learner.stop_lab()


def test_a_missing_credential_helper_is_named_and_stops_nothing(host):
    assert "docker-credential-long-gone" in host.log()
    assert "Traceback" not in host.log()


def test_every_call_to_the_engine_names_its_api_version(host):
    assert any("/attach" in asked for asked in host.engine.asked)
    unversioned = {asked for asked in host.engine.asked if not re.match(r"\w+ /v1\.\d+/", asked)}
    assert unversioned == {"GET /version"}


def test_a_lab_that_docker_will_not_remove_has_failed_and_the_console_says_why(host, tabs):
    learner = host.learner()
    running = learner.start("echo kept > note; echo go; sleep 999")
    learner.wait_for_text(running, "go")
    host.engine.refused = r"DELETE .*-lab-"
    try:
        learner.ok("POST", "/api/lab/stop")
        assert learner.lab_becomes("failed")["reason"] == "lab_failed"
        assert learner.wait(running)["status"] == "interrupted"
        assert "could not be removed" in host.labrun("lab", "log", learner.email).stdout
        warning = tabs.open(host.url, "/admin/hosts", host.admin()).locator("main p.warning")
        expect(warning).to_contain_text("(permission <denied>). Restart Docker")
        assert "Restart Docker" in host.labrun("host", "list").stdout
    finally:
        host.engine.refused = None
    expect(warning).to_have_count(0)
    assert learner.sh("cat note") == "kept\n"
    learner.stop_lab()


def test_a_lab_that_docker_will_not_resume_after_a_backup_is_ended(host, tmp_path):
    learner = host.learner()
    learner.sh("echo kept > note")
    host.engine.refused = r"POST .*/unpause"
    try:
        host.labrun("backup", tmp_path / "backup.zip")
        assert learner.lab_becomes("stopped")["reason"] == "lab_failed"
    finally:
        host.engine.refused = None
    assert learner.sh("cat note") == "kept\n"


def test_a_backup_asks_again_for_a_pause_that_docker_refuses(host, tmp_path):
    def pauses():
        return sum(asked.endswith("/pause") for asked in host.engine.asked)

    learner = host.learner()
    learner.cell("kept = 1")
    host.engine.refused = rf"POST .*{host.container_of(learner).name}/pause"
    try:
        with ThreadPoolExecutor() as pool:
            before = pauses()
            backing_up = pool.submit(host.labrun, "backup", tmp_path / "whole.zip")
            eventually(lambda: pauses() > before)
            host.engine.refused = None
            assert backing_up.result().stdout.strip().endswith("whole.zip")
    finally:
        host.engine.refused = None
    assert learner.cell("print(kept)")["text"] == "1\n"


def test_a_lab_that_cannot_be_paused_is_ended_and_the_backup_is_whole(host, tmp_path):
    learner = host.learner()
    learner.sh("echo kept > note")
    host.engine.refused = rf"POST .*{host.container_of(learner).name}/pause"
    try:
        assert host.labrun("backup", tmp_path / "whole.zip").stdout.strip().endswith("whole.zip")
    finally:
        host.engine.refused = None
    assert learner.lab_becomes("stopped")["reason"] == "lab_failed"
    assert learner.sh("cat note") == "kept\n"
