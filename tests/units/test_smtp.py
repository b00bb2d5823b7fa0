"""The outbox against real SMTP servers on loopback."""

import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from labrun_orchestrator import installation
from labrun_orchestrator.accounts import tokens
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.factory import Services
from labrun_orchestrator.settings import DAY, load_settings
from labrun_orchestrator.storage import schema
from labrun_orchestrator.storage.tables import OutgoingMail
from sqlalchemy import select, update
from support.mailboxes import Inbox
from support.places import free_port

USER, PASSWORD = "post@school.example", "a/b?c#d@e:f"
# aiosmtpd warns of its own attributes, and does not know that SMTPS is TLS.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")


@pytest.fixture
def inbox():
    return Inbox()


@pytest.fixture
def services_with(tmp_path):
    opened = []

    def make(url, **settings):
        installation.create(tmp_path)
        opened.append(
            services := Services(load_settings(data_dir=tmp_path, smtp_url=url, **settings))
        )
        schema.migrate(services.database)
        return services

    yield make
    for services in opened:
        services.database.close()


@pytest.fixture
def secured(tmp_path, monkeypatch):
    """A server's options: TLS from an authority that we trust, and a password."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))

    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given == (USER.encode(), PASSWORD.encode()), handled=False)

    def options(scheme, name="127.0.0.1"):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(tls)
        if scheme == "smtps":
            secure = {"ssl_context": tls, "auth_require_tls": False}
        else:
            secure = {"tls_context": tls, "require_starttls": True}
        return secure | {"authenticator": check, "auth_required": True}

    return options


def queue(services, to="ann@school.example"):
    with services.database.write() as session:
        services.outbox.add(
            session, to, "en", "Grüße", "Größe: %(link)s", link="http://site/secret"
        )


def deliver(services):
    """One attempt at what is due. Gives what is left."""
    while due := services.outbox.claim(1):
        services.outbox.deliver(due[0])
    with services.database.read() as session:
        return session.scalars(select(OutgoingMail)).all()


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
@pytest.mark.parametrize("password", [PASSWORD, "a%2Fb%3Fc%23d%40e%3Af"])
def test_mail_goes_over_tls_with_a_password(services_with, inbox, secured, scheme, password):
    with inbox.serving(**secured(scheme)) as port:
        queue(services := services_with(f"{scheme}://{USER}:{password}@127.0.0.1:{port}"))
        assert deliver(services) == []
    (mail,) = inbox.mails
    assert (mail["Subject"], mail.get_content().strip()) == ("Grüße", "Größe: http://site/secret")


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
@pytest.mark.parametrize(
    ("name", "password", "error"),
    [("127.0.0.1", "wrong", "535"), ("other.example", PASSWORD, "CERTIFICATE_VERIFY_FAILED")],
)
def test_a_failure_is_kept_with_its_cause(
    services_with, inbox, secured, scheme, name, password, error
):
    with inbox.serving(**secured(scheme, name)) as port:
        queue(services := services_with(f"{scheme}://{USER}:{password}@127.0.0.1:{port}"))
        (kept,) = deliver(services)
    assert error in kept.error and password not in kept.error
    assert (kept.attempts, inbox.mails) == (1, [])
    assert kept.next_attempt_at > kept.created_at


def test_nothing_goes_in_the_clear_to_a_server_without_starttls(services_with, inbox):
    with inbox.serving() as port:
        queue(services := services_with(f"smtp://127.0.0.1:{port}"))
        assert "STARTTLS" in deliver(services)[0].error
    assert inbox.mails == []


def test_umlaut_domains_need_nothing_special_of_the_server(services_with, inbox):
    with inbox.serving(enable_SMTPUTF8=False) as port:
        sender = "Schule Süd <post@schüler.example>"
        services = services_with(f"smtp+plain://127.0.0.1:{port}", mail_from=sender)
        queue(services, "ann@müller.example")
        assert deliver(services) == []
    (sent,) = inbox.envelopes
    assert sent.mail_from == "post@xn--schler-5ya.example"
    assert sent.rcpt_tos == ["ann@xn--mller-kva.example"]
    assert sent.content.isascii() and inbox.mails[0]["From"].startswith("Schule Süd")


@pytest.mark.parametrize("capable", [True, False])
def test_an_umlaut_before_the_at_needs_smtputf8(services_with, inbox, capable):
    with inbox.serving(enable_SMTPUTF8=capable) as port:
        queue(services := services_with(f"smtp+plain://127.0.0.1:{port}"), "jürgen@school.example")
        errors = [mail.error for mail in deliver(services)]
    if capable:
        assert (errors, inbox.envelopes[0].rcpt_tos) == ([], ["jürgen@school.example"])
    else:
        assert "SMTPUTF8" in errors[0]


def test_several_processes_send_each_mail_once(services_with, inbox):
    with inbox.serving() as port, ThreadPoolExecutor(4) as pool:
        opened = [services_with(f"smtp+plain://127.0.0.1:{port}") for _ in range(4)]
        for address in (addresses := [f"{n:02}@school.example" for n in range(30)]):
            queue(opened[0], address)
        list(pool.map(deliver, opened))
        assert deliver(opened[0]) == []
    assert sorted(mail["To"] for mail in inbox.mails) == addresses


def test_a_mail_that_is_given_up_loses_its_link_and_later_its_address(services_with):
    queue(services := services_with(f"smtp+plain://127.0.0.1:{free_port()}"))
    assert "refused" in deliver(services)[0].error

    def after(seconds):
        services.database.change(update(OutgoingMail).values(created_at=time.time() - seconds))
        services.retention.delete_expired()
        return [(mail.body, bool(mail.next_attempt_at)) for mail in deliver(services)]

    assert after(3600) == [("Größe: http://site/secret", True)]
    assert after(DAY) == [("", False)]
    assert after(8 * DAY) == []


@pytest.mark.parametrize(
    "url",
    ["smtp://", "smtp://me:hunter2", "smtp://me:hunter2@host:port", "smtp://me:hunter2ä@host"],
)
def test_a_url_that_cannot_work_is_refused_at_start_without_its_password(url):
    with pytest.raises(SetupError, match="LABRUN_SMTP_URL is not valid") as refused:
        load_settings(smtp_url=url)
    assert "hunter2" not in str(refused.value)


def test_claiming_an_address_gives_no_power_over_its_owners_mail(services_with):
    services = services_with(f"smtp+plain://127.0.0.1:{free_port()}")
    claimant = services.signup.create_admin("max@school.example", "correct horse battery")
    queue(services, "ann@school.example")
    with services.database.write() as session:
        services.signup._mail_address_link(session, claimant, "ann@school.example", "en")
    assert len(deliver(services)) == 2
    with services.database.write() as session:
        tokens.revoke(session, claimant)
    assert [mail.subject for mail in deliver(services)] == ["Grüße"]
