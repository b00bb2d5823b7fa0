import pytest
from labrun_orchestrator.storage.tables import Lab
from support.learner import PASSWORD
from support.places import eventually


def test_a_lab_is_confined(site, learner):
    status = learner.sh("cat /proc/self/status")
    for line in ("Uid:\t1000\t1000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    assert learner.sh("ls /sys/class/net | grep -v bonding") == "lo\n"
    assert "Read-only file system" in learner.command("touch /var/tmp/x")["text"]
    assert "Permission denied" in learner.command("ls /proc/1/fd")["text"]
    assert learner.sh("find /run /var/run/ -type s -not -path '*/labrun/*'") == ""
    container = site.container_of(learner).attrs
    limits = [container["HostConfig"][key] for key in ("Memory", "PidsLimit", "CpuQuota")]
    assert limits == [2**30, 256, 100_000]
    assert {mount["Destination"] for mount in container["Mounts"]} == {
        "/home/learner",
        "/opt/packages",
    }


def test_a_lab_holds_no_secret_of_the_platform(site, learner):
    visible = learner.sh("env; cat /proc/mounts /proc/1/cmdline")
    visible += str(site.container_of(learner).attrs)
    for name in ("secret", "redis-password", "database-password"):
        assert (site.settings["data_dir"] / name).read_text() not in visible


def test_a_new_learner_can_write_and_sees_nobody_elses_files(new_learner):
    first, second = new_learner(), new_learner()
    first.sh("touch a ~/b /tmp/c; echo 1 >> numbers.csv")
    assert second.sh("ls -1 . ~ /tmp; wc -l < numbers.csv").split() == [
        *(".:", "numbers.csv", "/home/learner:", "basics", "/tmp:", "3")
    ]


def test_files_survive_a_stop_and_a_running_command_is_interrupted(learner):
    run_id = learner.start("echo kept > note; echo go; sleep 999")
    waiting = learner.start("rm note")
    learner.wait_for_text(run_id, "go")
    learner.stop_lab()
    for each, text in ((run_id, "go\n"), (waiting, "")):
        run = learner.wait(each)
        assert (run["status"], run["reason"], run["text"]) == ("interrupted", "lab_stopped", text)
    assert learner.sh("cat note") == "kept\n"


@pytest.mark.parametrize("bashrc", ["exit", "sleep 999", "if then (", "PATH=; exec /bin/false"])
def test_a_lab_starts_whatever_the_learner_saved(learner, bashrc):
    learner.sh("for m in random json code asyncio; do echo 1/0 | tee $m.py ~/$m.py; done")
    learner.sh(f"echo '{bashrc}' > ~/.bashrc")
    learner.stop_lab()
    assert learner.sh("docker exec jupyter echo shell") == "shell\n"
    assert learner.cell("print('kernel')")["text"] == "kernel\n"


def test_a_working_bashrc_is_read(learner):
    learner.sh("echo 'alias hello=\"echo mine\"' > ~/.bashrc; exit")
    assert learner.sh("hello") == "mine\n"


def test_a_full_home_still_starts_and_can_be_emptied(learner):
    assert int(learner.sh("df --output=size -B1 ~ | tail -1")) <= 2**30
    run = learner.command("fallocate -l 2G big; cat /dev/zero >> big")
    assert (run["status"], run["reason"]) == ("failed", "disk_full")
    assert "1024 MB" in run["message"]
    learner.stop_lab()
    assert learner.cell("open('more', 'w').write('x' * 10**7)")["reason"] == "disk_full"
    assert learner.sh("rm big; echo room > new; cat new") == "room\n"


def test_a_reset_can_be_undone_and_so_can_that(learner):
    assert learner.post("/api/lab/restore").json()["code"] == "nothing_to_restore"
    learner.sh("echo old > note; rm numbers.csv")
    assert learner.ok("POST", "/api/lab/reset")["restorable_until"]
    assert learner.sh("ls; echo new > note") == "numbers.csv\n"
    learner.ok("POST", "/api/lab/restore")
    assert learner.sh("ls; cat note") == "note\nold\n"
    learner.ok("POST", "/api/lab/restore")
    assert learner.sh("cat note") == "new\n"


def test_pressing_reset_again_and_again_keeps_the_home_with_the_work(learner):
    learner.sh("echo work > note; sleep 2")
    for _ in range(5):
        learner.ok("POST", "/api/lab/reset")
    for _ in range(3):
        learner.ok("POST", "/api/lab/restore")
    assert learner.sh("cat note") == "work\n"


def test_a_deleted_account_leaves_no_home_and_signs_up_to_an_empty_one(site, learner):
    learner.sh("echo secret > note")
    core = site.core()
    with core.database.read() as session:
        home = session.get(Lab, core.labs.status(core.roster.get(learner.email).id).id).home_id
    assert f"{home}.img" in site.homes()
    learner.ok("POST", "/api/account/delete", {"password": PASSWORD})
    eventually(lambda: f"{home}.img" not in site.homes())
    assert learner.sign_up().sh("ls") == "numbers.csv\n"


@pytest.mark.parametrize("pip", ["pip", "pip3", "python3 -m pip"])
def test_installing_what_the_image_has_succeeds(regular, pip):
    assert "already satisfied: scikit-learn" in regular.sh(f"{pip} install matplotlib scikit-learn")


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("command", "pip install not-in-the-image"),
        ("command", "sudo apt-get install cowsay"),
        ("command", "curl --version"),
        ("cell", "%pip install not-in-the-image"),
        ("cell", "!wget --version"),
        # A name that is reserved never to resolve, in a lab whose only interface is loopback.
        ("cell", "import pandas; pandas.read_csv('http://data.invalid/a.csv')"),
    ],
)
def test_any_download_says_that_the_lab_is_offline(regular, kind, source):
    text = regular.wait(regular.start(source, kind))["text"]
    assert "This lab is offline. A teacher adds a package" in text
