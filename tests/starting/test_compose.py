"""`docker compose up`, from the files that a fresh clone has."""

import contextlib
import json
import secrets
import subprocess
from pathlib import Path

import docker
import pytest
import yaml
from labrun_orchestrator.settings import Settings
from playwright.sync_api import expect
from support.browsing import block, run, sign_up, terminal, wait_for_lab
from support.learner import PASSWORD, Learner, new_email
from support.places import (
    ROOT,
    environment,
    eventually,
    free_port,
    fresh_clone,
    needs_shared,
)
from support.release import unpack_release
from support.second_engine import copy_lab_image, start_second_engine
from support.servers import private_address

pytestmark = pytest.mark.slow

GERMAN = "least-squares/02-die-formel"
FIT = "a = 59.7, b = 828.3"


class Stack:
    def __init__(self, clone):
        self.clone = clone
        self.project = f"labrun-test-{secrets.token_hex(3)}"
        self.settings = {"port": free_port()}
        self.url = f"http://127.0.0.1:{self.settings['port']}"

    def compose(self, *arguments, stdin=b"", variables=None, **settings):
        done = subprocess.run(
            ["docker", "compose", "-p", self.project, *arguments],
            cwd=self.clone,
            env=environment(**self.settings | settings) | (variables or {}),
            input=stdin,
            capture_output=True,
        )
        assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-1500:]
        return done.stdout

    def labrun(self, *arguments, stdin=b"", service="web"):
        return self.compose("exec", "-T", service, "labrun", *arguments, stdin=stdin)

    def containers(self):
        label = f"com.docker.compose.project={self.project}"
        found = docker.from_env().containers.list(filters={"label": label})
        return {each.labels["com.docker.compose.service"]: each.attrs for each in found}


@contextlib.contextmanager
def started(running):
    try:
        running.compose("up", "--detach", "--wait")
        yield running
    finally:
        print(running.compose("logs", "--tail=50").decode())
        running.compose("stop", "worker")
        running.compose("run", "--rm", "--no-deps", "worker", "labrun", "destroy", "--yes")
        running.compose("down", "--volumes", "--remove-orphans", domain="any")
        docker.from_env().images.remove(f"{running.project}-platform", noprune=True)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with started(Stack(fresh_clone(tmp_path_factory.mktemp("clone")))) as running:
        yield running


def test_every_setting_can_be_given_to_compose():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    wanted = {f"LABRUN_{name.upper()}" for name in Settings.model_fields} - {"LABRUN_DATA_DIR"}
    assert {name for name in services["worker"]["environment"] if "LABRUN" in name} == wanted


def test_a_visitor_signs_up_and_runs_the_german_lesson(stack, tabs):
    page = tabs.open(stack.url)
    page.get_by_role("link", name="Least squares").click()
    page.get_by_role("link", name="Die Formel hinter der Geraden").click()
    command = block(page, 4)
    expect(command).to_contain_text("Dieser Befehl wird hier nur gezeigt, nicht ausgeführt.")
    command.get_by_role("link", name="kostenloses Konto").click()
    page.wait_for_url("**/signup?*")
    sign_up(page, new_email())
    wait_for_lab(page)
    expect(command).to_be_in_viewport()
    expect(command.locator("[data-do=run]")).to_have_text("Ausführen")
    expect(run(block(page, 1))).to_contain_text("365.0")
    expect(run(command)).to_have_text(FIT)
    expect(terminal(page)).to_contain_text(FIT)
    page.locator(".xterm").click()
    page.keyboard.type("docker exec jupyter touch geheim ~/geheim && ls\n")
    expect(terminal(page)).to_contain_text("data  geheim")

    with Learner(stack.url) as second:
        files = second.sign_up().sh("find ~ -type f -not -path '*/.labrun/*'", lesson=GERMAN)
    assert {each.rpartition("/")[2] for each in files.split()} == {
        "hires.csv",
        "hires.db",
        "03-残差与降雨.ipynb",
    }


def test_only_web_is_published_and_only_the_worker_has_docker(stack):
    services = stack.containers()
    assert set(services) == {"postgres", "redis", "worker", "web"}
    published = {name: each["HostConfig"]["PortBindings"] for name, each in services.items()}
    assert [name for name in published if published[name]] == ["web"]
    assert [port["HostIp"] for ports in published["web"].values() for port in ports] == [
        "127.0.0.1"
    ]
    assert [name for name, each in services.items() if "docker.sock" in str(each["Mounts"])] == [
        "worker"
    ]
    assert "label=disable" in services["worker"]["HostConfig"]["SecurityOpt"]
    assert f"labrun is ready at {stack.url}" in stack.compose("logs", "web").decode()


def test_commands_work_through_exec(stack):
    email = new_email()
    stack.labrun("admin", "create", email, "--password-stdin", stdin=f"{PASSWORD}\n".encode())
    with Learner(stack.url, email) as admin:
        assert admin.sign_in().get("/api/admin/labs").status_code == 200
    assert b"least-squares" in stack.labrun("course", "list")
    rehearsal = stack.labrun("rehearse", "least-squares", "--learners", "1", service="worker")
    assert b"1 of 1 learners finished" in rehearsal
    assert stack.labrun("backup", "-").startswith(b"PK")
    assert b"Errors: 0" in stack.labrun("check", "/courses/least-squares", service="worker")


def test_the_worker_warns_of_a_service_on_an_address_that_may_be_late(stack):
    if Path("/proc/sys/net/ipv4/ip_nonlocal_bind").read_text() == "1\n":
        pytest.skip("this machine binds to addresses that it does not have yet")
    late = {"bind": private_address()}
    try:
        stack.compose("create", "--no-build", "web", **late)
        stack.compose("up", "--detach", "--no-build", "--no-deps", "--force-recreate", "worker")
        eventually(lambda: b"ip_nonlocal_bind = 1" in stack.compose("logs", "worker"))
    finally:
        stack.compose("up", "--detach", "--wait", "--no-build")


def test_a_mistyped_folder_of_courses_is_named_and_leaves_the_site_as_it_is(stack, tmp_path):
    with pytest.raises(AssertionError, match=r"does not exist: .*/corses"):
        stack.compose("up", "--detach", "--no-build", courses=tmp_path / "corses")
    assert not (tmp_path / "corses").exists()
    with Learner(stack.url) as visitor:
        assert GERMAN in [each["id"] for each in visitor.ok("GET", "/api/lessons")]


@pytest.mark.timeout(1800)
def test_the_last_release_is_upgraded_and_brought_back_as_the_manual_says(tmp_path):
    (release := tmp_path / "release").mkdir()
    unpack_release(release)
    with started(Stack(release)) as stack, Learner(stack.url) as learner:
        learner.sign_up().cell("kept = 41", lesson=GERMAN)

        stack.clone = fresh_clone(tmp_path / "clone")
        stack.compose("up", "--detach", "--wait")
        assert learner.cell("print(kept + 1)", lesson=GERMAN)["text"] == "42\n"
        assert b"schema-0001.sqlite3" in (log := stack.compose("logs", "migrations"))
        assert b"may still run" not in log

        stack.compose("stop", "web", "worker")
        stack.compose("run", "--rm", "--no-deps", "worker", "labrun", "downgrade", "--yes")
        stack.clone = release
        stack.compose("up", "--detach", "--wait")
        assert learner.sign_in().sh("echo back", lesson=GERMAN) == "back\n"


@needs_shared
def test_a_second_host_joins_as_the_manual_says(stack, tmp_path):
    engine = start_second_engine()
    copy_lab_image(engine)
    # Both machines' private address is that of Docker's bridge on this one.
    address = private_address()
    main_files = ("-f", "compose.yaml", "-f", "deploy/compose.hosts.yaml")
    stack.compose(*main_files, "up", "--detach", "--wait", "--no-build", private_address=address)
    token = stack.labrun("host", "token", address, service="worker").decode().strip()

    second = Stack(stack.clone)
    second.settings = {"join": token, "private_address": address, "host_name": "two"}
    socket = f"{engine.removeprefix('unix://')}:/var/run/docker.sock"
    own_engine = tmp_path / "engine.yaml"
    own_engine.write_text(yaml.dump({"services": {"worker": {"volumes": [socket]}}}))
    files = ("-f", "deploy/compose.join.yaml", "-f", own_engine)
    try:
        second.compose(*files, "up", "--detach")
        stack.labrun("host", "drain", "main")
        eventually(lambda: b"room for about" in second.compose(*files, "logs"), 300)
        with Learner(stack.url) as learner, learner.sign_up().page(GERMAN) as page:
            page.type("touch on-two; echo $((6 * 7))\r")
            page.shows("42")
            assert learner.sh("ls on-two", lesson=GERMAN) == "on-two\n"
        labs = docker.DockerClient(engine).containers.list(filters={"label": "labrun.role=lab"})
        assert any(lab.exec_run("find /home -name on-two").output for lab in labs)
    finally:
        stack.labrun("host", "drain", "main", "--undo")
        second.compose(*files, "stop")
        second.compose(*files, "run", "--rm", "worker", "labrun", "destroy", "--yes")
        second.compose(*files, "down", "--volumes", "--rmi", "local")


def test_a_domain_adds_https_for_all_names_and_files_survive_the_restart(stack, tabs, tmp_path):
    with Learner(stack.url) as learner:
        learner.sign_up().sh("echo kept > note", lesson=GERMAN)
    port = free_port()
    public = {"domain": "school.localhost", "tls": "internal", "https_port": f"127.0.0.1:{port}"}
    public["spare_labs"] = 1  # A server would start dozens.
    stack.compose("down")
    # Compose hands these to every container. Nothing listens there, and nothing of ours may ask.
    proxy = f"http://127.0.0.1:{free_port()}"
    client = {
        "proxies": {"default": {"httpProxy": proxy, "httpsProxy": proxy, "allProxy": proxy}},
        "cliPluginsExtraDirs": [str(Path.home() / ".docker/cli-plugins")],
    }
    (tmp_path / "config.json").write_text(json.dumps(client))
    stack.compose(
        *("up", "--detach", "--wait", "--no-build"),
        variables={"DOCKER_CONFIG": str(tmp_path)},
        http_port=f"127.0.0.1:{free_port()}",
        **public,
    )
    assert f"HTTPS_PROXY={proxy}" in stack.containers()["worker"]["Config"]["Env"]
    certificates = "ls /certificates/caddy/certificates/local/*/*.crt 2>/dev/null; true"
    eventually(
        lambda: (
            stack.compose("exec", "-T", "caddy", "sh", "-c", certificates, **public).count(b".crt")
            == 3
        )
    )

    page = tabs.open(f"https://school.localhost:{port}", "/login", ignore_https_errors=True)
    sign_up(page, learner.email)
    page.wait_for_url(f"https://school.localhost:{port}/")
    page.goto(f"/lessons/{GERMAN}")
    wait_for_lab(page)
    page.locator(".xterm").click()
    page.keyboard.type("cat note\n")
    expect(terminal(page)).to_contain_text("kept")
    page.goto("/jupyterlab")
    expect(page.locator(".jp-DirListing-content")).to_contain_text("least-squares")
    assert page.url.startswith(f"https://lab.school.localhost:{port}/")
    page.goto(f"/lessons/{GERMAN}")
    wait_for_lab(page)
    page.locator(".xterm").click()
    page.keyboard.type("python -m http.server\n")
    page.goto(page.get_by_role("link", name="Port 8000 öffnen").get_attribute("href"))
    expect(page.get_by_role("link", name="note")).to_be_visible()
    assert page.url == f"https://preview.school.localhost:{port}/"
    ours = [cookie for cookie in page.context.cookies() if "labrun" in cookie["name"]]
    assert len(ours) == 3
    assert all(cookie["name"].startswith("__Host-") and cookie["secure"] for cookie in ours)


def test_the_file_for_ipv6_gives_caddys_network_ipv6():
    files = ("-f", "compose.yaml", "-f", "deploy/compose.ipv6.yaml")
    command = ["docker", "compose", *files, "config", "--format", "json"]
    merged = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment(domain="a.b")))
    networks = [merged["networks"][name] for name in merged["services"]["caddy"]["networks"]]
    assert any(network.get("enable_ipv6") for network in networks)
