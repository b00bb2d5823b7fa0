import time

import pytest
from labrun_orchestrator.storage.tables import Account
from sqlalchemy import update
from support.learner import PASSWORD
from support.places import eventually
from websockets.exceptions import ConnectionClosed


def lab_of(admin, learner):
    return admin.ok("GET", "/api/admin/labs", search=learner.email.upper())[0]


def order(admin, action, *learners):
    ids = [lab_of(admin, each)["id"] for each in learners]
    admin.ok("POST", "/api/admin/labs", {"action": action, "ids": ids})


def account_id(admin, learner):
    return admin.ok("GET", "/api/admin/accounts", search=learner.email)[0]["id"]


def test_labs_are_listed_with_what_they_use_and_run(admin, new_learner):
    busy, quiet = new_learner(), new_learner()
    quiet.sh("true")
    busy.start("while :; do :; done")
    lab = eventually(lambda: (lab := lab_of(admin, busy))["cpu"] > 0.1 and lab["running"] and lab)
    assert (lab["state"], lab["running"]) == ("running", "while :; do :; done")
    assert lab["memory"] > 0 and lab["disk"] > 0 and lab["host"]
    loads = [each["cpu"] for each in admin.ok("GET", "/api/admin/labs", sort="cpu")]
    assert loads == sorted(loads, reverse=True)
    pages = [
        admin.get("/api/admin/labs", params={"sort": "email", "size": 1, "page": n}) for n in (1, 2)
    ]
    assert pages[0].json()[0]["email"] < pages[1].json()[0]["email"]
    assert int(pages[0].headers["x-total-count"]) >= 2
    assert admin.ok("GET", "/api/admin/labs", search="%") == []


def test_labs_are_stopped_reset_restored_and_deleted_and_all_of_it_is_logged(admin, new_learner):
    first, second = new_learner(), new_learner()
    for each in (first, second):
        each.sh("touch mine")
    order(admin, "stop", first, second)
    assert [each.lab_becomes("stopped")["reason"] for each in (first, second)] == ["admin"] * 2
    order(admin, "start", first)
    kernel = first.cell("1")["kernel"]
    order(admin, "restart", first)
    assert first.cell("1")["kernel"] != kernel
    order(admin, "reset", first)
    assert first.command("ls mine")["status"] == "failed"
    order(admin, "restore", first)
    assert first.sh("ls mine") == "mine\n"
    history = admin.ok("GET", f"/api/admin/labs/{lab_of(admin, first)['id']}")
    assert history["runs"][0]["source"] == "ls mine"
    assert {"kind": "stopped", "text": "admin"} in [
        {k: e[k] for k in ("kind", "text")} for e in history["log"]
    ]
    order(admin, "delete", first)
    assert first.command("ls mine")["status"] == "failed"
    audit = admin.ok("GET", "/api/admin/audit", search=first.email)[::-1]
    actions = ["stop", "start", "restart", "reset", "restore", "delete"]
    assert [(e["actor"], e["action"]) for e in audit] == [
        (admin.email, f"lab.{a}") for a in actions
    ]


def test_one_learners_limits_hold_from_the_next_start_and_the_home_grows(site, admin, learner):
    learner.sh("echo kept > note")
    limits = {"memory_mb": 256, "cpus": 0.5, "home_mb": 2048}
    admin.ok("PUT", f"/api/admin/accounts/{account_id(admin, learner)}/limits", limits)
    order(admin, "restart", learner)
    assert learner.sh("ls ~; cat note") == "basics\nkept\n"
    assert 1900 < int(learner.sh("df --output=size -BM ~ | tail -1").strip("M \n")) <= 2048
    host = site.container_of(learner).attrs["HostConfig"]
    assert (host["Memory"], host["CpuQuota"]) == (256 * 2**20, 50_000)
    assert "256 MB" in learner.cell("b = b'x' * 2**29")["message"]


def test_disabling_ends_sessions_sockets_and_the_lab(site, admin, learner):
    chosen = {"ids": [account_id(admin, learner)]}
    with learner.page() as page, pytest.raises(ConnectionClosed, match="4401"):
        admin.ok("POST", "/api/admin/accounts", chosen | {"action": "disable"})
        page.shows("never")
    assert learner.get("/api/lab").status_code == 401
    eventually(lambda: lab_of(admin, learner)["state"] == "stopped")
    login = learner.post("/api/login", json={"email": learner.email, "password": PASSWORD})
    assert login.json()["code"] == "account_disabled"
    admin.ok("POST", "/api/admin/accounts", chosen | {"action": "enable"})
    assert learner.sign_in().sh("echo back") == "back\n"


def test_only_inactive_learners_are_removed_in_bulk(site, admin, new_learner):
    old, teacher, fresh = new_learner(), new_learner(), new_learner()
    admin.ok("PUT", f"/api/admin/accounts/{account_id(admin, teacher)}/role", {"role": "teacher"})
    long_ago = update(Account).values(seen_at=time.time() - 400 * 86400)
    site.core().database.change(long_ago.where(Account.email.in_([old.email, teacher.email])))
    assert admin.ok("POST", "/api/admin/accounts/remove-inactive", {"days": 365}) == {"count": 1}
    assert [each.get("/api/lab").status_code for each in (old, teacher, fresh)] == [401, 200, 200]


def test_the_command_line_has_the_same_actions(site, learner):
    learner.sh("echo -e '\\e[31m' > mine")
    assert "running" in site.labrun("lab", "list", learner.email).stdout
    assert "> mine" in site.labrun("lab", "log", learner.email).stdout
    unasked = site.labrun("lab", "delete", learner.email, check=False)
    assert unasked.returncode == 1 and "all files of" in unasked.stderr
    assert learner.sh("ls mine") == "mine\n"
    site.labrun("lab", "reset", learner.email, "--yes")
    assert learner.command("ls mine")["status"] == "failed"
    link = site.labrun("account", "reset-link", learner.email).stdout.strip()
    learner.ok(
        "POST", "/api/password/reset", {"token": link.split("=")[1], "password": "a new password"}
    )
    site.labrun("account", "role", learner.email, "teacher")
    assert learner.ok("GET", "/api/account")["role"] == "teacher"
    assert site.labrun("admin", "audit", learner.email).stdout.count("command line") == 3


def test_hosts_charts_and_metrics(admin, regular):
    before = sum(hour["runs"] for hour in admin.ok("GET", "/api/admin/last-day"))
    regular.sh("true")
    assert sum(hour["runs"] for hour in admin.ok("GET", "/api/admin/last-day")) == before + 1
    (host,) = admin.ok("GET", "/api/admin/hosts")
    assert host["alive"] and host["report"]["capacity"] > host["report"]["labs"]
    assert f'labrun_host_up{{host="{host["id"]}"}} 1.0' in admin.get("/metrics").text


def test_the_imprint_is_the_operators_text(site, admin):
    admin.ok("PUT", "/api/admin/pages/imprint", {"markdown": "**School** <script>x</script>"})
    page = site.visitor().get("/imprint").text
    assert "<strong>School</strong>" in page and "<script>x" not in page
