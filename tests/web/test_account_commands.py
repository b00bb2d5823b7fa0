"""What an operator does to accounts on the command line."""

import time

from labrun_orchestrator.storage.tables import Account
from sqlalchemy import update
from support.learner import PASSWORD, new_email
from support.signup import signup_policy


def test_a_disabled_account_has_no_lab_until_it_is_enabled(site, learner):
    site.labrun("account", "disable", learner.email)
    assert "has disabled" in site.labrun("lab", "start", learner.email, check=False).stdout
    assert site.labrun("account", "list", learner.email).stdout.split()[-1] == "yes"
    site.labrun("account", "enable", learner.email)
    assert learner.sign_in().sh("echo back") == "back\n"


def test_pruning_asks_first_and_takes_only_the_inactive(site, new_learner):
    old, fresh = new_learner(), new_learner()
    long_ago = update(Account).values(seen_at=time.time() - 400 * 86400)
    site.services().database.change(long_ago.filter_by(email=old.email))
    assert "deletes 1 " in site.labrun("account", "prune", "--days", 365, check=False).stderr
    assert "accounts: 1" in site.labrun("account", "prune", "--days", 365, "--yes").stdout
    assert [each.get("/api/lab").status_code for each in (old, fresh)] == [401, 200]


def test_sign_up_is_closed(site, admin):
    with signup_policy(admin, mode="open"):
        site.labrun("account", "signup", "closed")
        attempt = {"email": new_email(), "password": PASSWORD}
        assert site.visitor().post("/api/signup", json=attempt).status_code == 403


def test_an_administrator_is_not_made_over_an_existing_account(site, learner):
    create = ("admin", "create", learner.email, "--password-stdin")
    assert "account role" in site.labrun(*create, stdin=PASSWORD, check=False).stderr
    assert learner.get("/api/admin/labs").status_code == 404


def test_the_privacy_page_is_set_from_a_file(site, tmp_path):
    (file := tmp_path / "privacy.md").write_text("**Grüße**", "utf-8-sig")
    site.labrun("admin", "page", "privacy", file)
    assert "<strong>Grüße</strong>" in site.visitor().get("/privacy").text
