import io
import shutil
import sqlite3
import stat
import subprocess
import zipfile

import pytest
from support.places import BASICS, FIRST, environment, eventually
from support.servers import Laptop, Server

# Each line is complete and in order only if the home was copied at one moment.
WRITING = (
    "echo go; n=0; while :; do n=$((n + 1)); echo $n >> a; echo $n >> b; touch f$((n % 500)); done"
)


@pytest.fixture(scope="module")
def backed_up(tmp_path_factory):
    """A backup of PostgreSQL, made while one lab writes, one is stopped and one has been reset."""
    with Server(folder := tmp_path_factory.mktemp("old")) as old:
        busy, asleep, reset = (old.learner() for _ in range(3))
        block = asleep.blocks()[0]
        asleep.ok(
            "PUT", "/api/work", {"lesson": FIRST, "key": block["id"], "kind": "edit", "text": "7"}
        )
        result = asleep.run_block(block, source="print(7)")["id"]
        asleep.sh("echo 温度 > Größe; chmod 700 Größe; ln -s Größe link")
        asleep.stop_lab()
        reset.sh("echo before > note")
        reset.ok("POST", "/api/lab/reset")
        writing = busy.start(WRITING)
        busy.wait_for_text(writing, "go")
        old.labrun("backup", folder / "backup.zip")
        assert busy.stop(writing)["status"] == "stopped"
        assert "last backup was made" in old.admin().get("/admin/hosts").text
        assert (
            "has accounts already"
            in old.labrun("restore", folder / "backup.zip", check=False).stderr
        )
    return folder / "backup.zip", [each.email for each in (busy, asleep, reset)], result, writing


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_backup_restores_whole_into_an_empty_installation(tmp_path, backed_up, kind):
    file, emails, result, writing = backed_up
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with Laptop(tmp_path, spare_labs=1) if kind == "sqlite" else Server(tmp_path) as new:
        new.labrun("restore", file)
        busy, asleep, reset = (new.visitor(email).sign_in() for email in emails)
        check = "for home in /homes/*.img; do e2fsck -p $home; [ $? != 4 ] || exit 1; done"
        assert new.containers("keeper")[0].exec_run(["sh", "-c", check]).exit_code == 0
        assert busy.look(writing)["status"] == "interrupted"
        a, b = map(int, busy.sh("cmp a <(seq $(wc -l < a)) && wc -l < a && wc -l < b").split())
        assert a > 0 and a - b in (0, 1)
        assert asleep.sh("cat link; stat -c %a Größe") == "温度\n700\n"
        assert asleep.look(result)["text"] == "7\n"
        assert asleep.ok("GET", "/api/work", lesson=FIRST)[0]["text"] == "7"
        reset.ok("POST", "/api/lab/restore")
        assert reset.sh("cat note") == "before\n"


def test_scheduled_backups_rotate_and_bad_ones_are_refused(tmp_path, backed_up):
    settings = {"backup_hours": 0.0001, "keep_backups": 1, "backup_dir": tmp_path / "backups"}
    (tmp_path / "backups").mkdir()
    (old := tmp_path / "backups" / "labrun-20200101-000000.zip").touch()
    with Laptop(tmp_path, BASICS, **settings) as site:
        mistaken = site.labrun("backup", backed_up[0], check=False)
        assert "does not replace" in mistaken.stderr

        (cut := tmp_path / "cut.zip").write_bytes(backed_up[0].read_bytes()[:-100])
        assert "not a whole labrun backup" in site.labrun("restore", cut, check=False).stderr

        database = sqlite3.connect(
            zipfile.ZipFile(backed_up[0]).extract("database.sqlite3", tmp_path)
        )
        database.executescript("update alembic_version set version_num = '9999'")
        database.close()
        with zipfile.ZipFile(newer := tmp_path / "newer.zip", "w") as archive:
            archive.write(tmp_path / "database.sqlite3", "database.sqlite3")
        assert "newer labrun" in site.labrun("restore", newer, check=False).stderr

        assert list(old.parent.iterdir()) == [old], "with no accounts, it waits for a restore"
        admin = site.admin()
        admin.sh("true")
        admin.stop_lab()
        eventually(lambda: not old.exists())
        assert "database.sqlite3" in zipfile.ZipFile(max(old.parent.glob("labrun-*"))).namelist()

        site.containers("keeper")[0].exec_run("sh -c 'rm /homes/*.img'")
        eventually(lambda: "backup lacks some homes" in admin.get("/admin/hosts").text)
        assert sorted("incomplete" in file.name for file in old.parent.glob("labrun-*")) == [
            *(False, True)
        ]

        shutil.rmtree(old.parent)
        old.parent.touch()
        eventually(lambda: "scheduled backup failed" in admin.get("/admin/hosts").text)


def test_a_backup_without_homes_replaces_nothing_and_is_not_restored_unasked(tmp_path):
    (tmp_path / "old").mkdir()
    with Laptop(tmp_path / "old", BASICS) as old:
        learner = old.learner()
        learner.sh("echo mine > note")
        old.labrun("backup", good := tmp_path / "good.zip")
        whole = good.read_bytes()
        old.stop()
        for name in ("good.incomplete.zip", "good-2.incomplete.zip"):
            failed = old.labrun("backup", good, check=False)
            assert failed.returncode == 1 and f"saved as {tmp_path / name}" in failed.stderr
        assert good.read_bytes() == whole
        with (piped := tmp_path / "piped.zip").open("wb") as output:
            piping = [old.program, "backup", "-"]
            assert subprocess.run(piping, env=environment(**old.settings), stdout=output).returncode

    with Laptop(tmp_path, BASICS) as new:
        for file in (piped, tmp_path / "good.incomplete.zip"):
            refused = new.labrun("restore", file, check=False)
            assert refused.returncode == 1 and learner.email in refused.stderr
        assert learner.email in new.labrun("restore", piped, "--allow-missing-homes").stdout
        assert f":{new.port}/reset" in new.labrun("account", "reset-link", learner.email).stdout
        learner = new.visitor(learner.email).sign_in()
        assert learner.command("true")["reason"] == "home_missing"
        new.labrun("lab", "reset", learner.email, "--yes")
        assert learner.sh("echo again") == "again\n"
        new.labrun("backup", good)
        assert good.read_bytes() != whole

        learner.sh("head -c 20M /dev/urandom > noise")
        with (
            pytest.raises(OSError, match="disk is full"),
            FailingOnce(cut := tmp_path / "cut.zip", "w") as output,
        ):
            new.services().backups.write(output, print)
        assert "database.sqlite3" not in zipfile.ZipFile(cut).namelist()


class FailingOnce(io.FileIO):
    failed = False

    def write(self, content):
        if self.tell() > 2**20 and not self.failed:
            self.failed = True
            raise OSError("the disk is full")
        return super().write(content)
