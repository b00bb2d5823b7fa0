"""On a site of its own: it sends mail, and these tests change who may sign up."""

import email
import email.policy
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiosmtpd.controller import Controller
from labrun_orchestrator import throttle
from support.learner import PASSWORD, new_email
from support.places import BASICS, eventually, free_port
from support.servers import Laptop


class Inbox:
    def __init__(self):
        self.mails = []

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def link_for(self, address):
        mail = eventually(lambda: next((m for m in self.mails if m["To"] == address), None))
        self.mails.remove(mail)
        return re.search(r"http\S+", mail.get_content())[0]


@pytest.fixture(scope="module")
def inbox():
    return Inbox()


@pytest.fixture(scope="module")
def mailing(tmp_path_factory, inbox):
    smtp = Controller(inbox, hostname="127.0.0.1", port=free_port())
    smtp.start()
    settings = {"smtp_url": f"smtp+plain://127.0.0.1:{smtp.port}", "trusted_proxies": "127.0.0.1"}
    with Laptop(tmp_path_factory.mktemp("mail"), BASICS, **settings) as running:
        yield running
    smtp.stop()


@pytest.fixture(scope="module")
def boss(mailing):
    """The first administrator, from the printed link. Being first to sign up is worth nothing."""
    link = re.search(
        r"http\S+/setup\S+", eventually(lambda: "/setup" in mailing.log() and mailing.log())
    )[0]
    first, second = mailing.visitor(), mailing.visitor()
    assert first.get(link).status_code == 200
    assert first.ok("POST", "/api/setup", details(first, token=token(link)))["role"] == "admin"
    assert (
        second.post("/api/setup", json=details(second, token=token(link))).json()["code"]
        == "bad_link"
    )
    return first


@pytest.fixture
def policy(boss):
    yield lambda **wanted: boss.ok("PUT", "/api/admin/signup", wanted)
    boss.ok("PUT", "/api/admin/signup", {"mode": "open"})


def details(client, **more):
    return {"email": client.email, "password": PASSWORD, **more}


def token(link):
    return re.search(r"(?:token|invitation)=([\w-]+)", link)[1]


def confirmed(mailing, inbox):
    client = mailing.visitor().sign_up()
    link = inbox.link_for(client.email)
    client.ok("POST", "/api/signup/confirm", {"token": token(link), "password": PASSWORD})
    return client


def test_an_address_is_confirmed_by_a_link_from_the_configured_address(mailing, inbox):
    client = mailing.visitor(headers={"Host": "localhost:1"})
    reply = client.post("/api/signup", json=details(client))
    assert (reply.status_code, "set-cookie" in reply.headers) == (202, False)
    assert client.post("/api/login", json=details(client)).status_code == 401
    link = inbox.link_for(client.email)
    assert link.startswith(f"{mailing.url}/confirm?")
    confirmation = {"token": token(link), "password": "somebody else's"}
    assert client.post("/api/signup/confirm", json=confirmation).status_code == 401
    confirmation["password"] = PASSWORD
    assert client.ok("POST", "/api/signup/confirm", confirmation)["role"] == "learner"
    assert client.post("/api/signup/confirm", json=confirmation).json()["code"] == "bad_link"
    assert token(link) not in mailing.log()


def test_replies_do_not_tell_which_addresses_exist(mailing, inbox):
    known, client = confirmed(mailing, inbox), mailing.visitor()
    for path in ("/api/login", "/api/signup", "/api/password/forgot"):
        first, second = (
            client.post(path, json={"email": each, "password": "some password"})
            for each in (known.email, new_email())
        )
        assert (first.status_code, first.text) == (second.status_code, second.text)
    links = {inbox.link_for(known.email).split("?")[0] for _ in range(2)}
    assert links == {f"{mailing.url}/forgot", f"{mailing.url}/reset"}


def test_a_reset_link_works_once_and_ends_the_old_sessions(mailing, inbox):
    known, client = confirmed(mailing, inbox), mailing.visitor()
    client.ok("POST", "/api/password/forgot", {"email": known.email})
    reset = {"token": token(inbox.link_for(known.email)), "password": "a new password"}
    assert client.ok("POST", "/api/password/reset", reset)["email"] == known.email
    assert client.post("/api/password/reset", json=reset).json()["code"] == "bad_link"
    assert known.get("/api/lab").status_code == 401


def test_a_new_address_counts_once_it_is_confirmed(mailing, inbox):
    known, address = confirmed(mailing, inbox), new_email()
    known.ok("POST", "/api/account/email", {"password": PASSWORD, "email": address})
    assert known.ok("GET", "/api/account")["email"] == known.email
    known.ok("POST", "/api/email/confirm", {"token": token(inbox.link_for(address))})
    assert known.ok("GET", "/api/account")["email"] == address


def test_an_invited_learner_runs_without_confirming(mailing, boss, policy):
    policy(mode="invitation")
    client = mailing.visitor()
    for invitation in (None, "made-up"):
        reply = client.post("/api/signup", json=details(client, invitation=invitation))
        assert reply.json()["code"] == "signup_invitation"
    invitation = token(boss.ok("POST", "/api/admin/invitations")["link"])
    client.ok("POST", "/api/signup", details(client, invitation=invitation))
    assert client.sh("echo in") == "in\n"


def test_sign_up_can_be_limited_to_domains_or_closed(mailing, policy):
    policy(mode="domains", domains=["@School.example"])
    for address, status in (("a@school.example", 202), ("a@not-school.example", 403)):
        client = mailing.visitor(address)
        assert client.post("/api/signup", json=details(client)).status_code == status
    policy(mode="closed")
    client = mailing.visitor()
    assert client.post("/api/signup", json=details(client)).json()["code"] == "signup_closed"


def test_a_school_signs_up_from_one_address_and_a_flood_does_not(mailing, boss):
    invitation = token(boss.ok("POST", "/api/admin/invitations")["link"])
    school = mailing.visitor(headers={"X-Forwarded-For": "192.0.2.1"})

    def sign_up(client):
        body = {"email": new_email(), "password": PASSWORD, "invitation": invitation}
        return client.post("/api/signup", json=body).status_code

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(sign_up, [school] * 200)) == [200] * 200
    limiter = mailing.core().throttle
    assert all(limiter.allows(throttle.SIGN_UPS_BY_ADDRESS, "192.0.2.1") for _ in range(300))
    assert sign_up(school) == 429
    assert sign_up(mailing.visitor(headers={"X-Forwarded-For": "192.0.2.2"})) == 200


def test_the_last_administrator_cannot_be_removed(boss):
    me = boss.ok("GET", "/api/admin/accounts", search=boss.email)[0]["id"]
    replies = [
        boss.put(f"/api/admin/accounts/{me}/role", json={"role": "teacher"}),
        boss.post("/api/admin/accounts", json={"action": "disable", "ids": [me]}),
        boss.post("/api/admin/accounts", json={"action": "delete", "ids": [me]}),
        boss.post("/api/account/delete", json={"password": PASSWORD}),
    ]
    assert [reply.json()["code"] for reply in replies] == ["last_admin"] * 4
