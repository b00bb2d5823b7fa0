"""Handing one mail to the operator's SMTP server."""

import contextlib
import smtplib
import ssl
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from urllib.parse import urlsplit

import idna

from labrun_orchestrator.settings import Settings
from labrun_orchestrator.smtp_url import SmtpServer
from labrun_orchestrator.storage.tables import OutgoingMail

_TIMEOUT = 30


class NotDelivered(Exception):
    """A failed attempt to send a mail."""

    def __init__(self, cause: str, *, permanent: bool = False) -> None:
        super().__init__(cause)
        self.permanent = permanent
        """Whether the server refuses this very mail, so that no setting of ours would help."""


def send(settings: Settings, mail: OutgoingMail) -> None:
    try:
        _transmit(SmtpServer.parse(settings.smtp_url or ""), _compose(settings, mail))
    except smtplib.SMTPRecipientsRefused as refused:
        ((code, reply),) = refused.recipients.values()
        # Servers also say "no relaying" and "sign in first" here, which the operator can mend.
        no_such_address = code >= 500 and reply.startswith(b"5.1.")
        raise NotDelivered(_words(code, reply), permanent=no_such_address) from None
    except smtplib.SMTPResponseException as refused:
        raise NotDelivered(_words(refused.smtp_code, refused.smtp_error)) from None
    except (OSError, ValueError) as error:
        raise NotDelivered(f"{type(error).__name__}: {error}") from None


def _compose(settings: Settings, mail: OutgoingMail) -> EmailMessage:
    site = _ascii_domain(urlsplit(settings.url).hostname or "")
    message = EmailMessage(policy.default.clone(cte_type="7bit"))
    message["From"] = _address(*parseaddr(settings.mail_from or f"labrun@{site}"))
    message["To"] = _address("", mail.recipient)
    message["Subject"], message["Date"] = mail.subject, formatdate(mail.created_at)
    message["Message-ID"] = f"<{mail.id}@{site}>"
    message.set_content(mail.body)
    return message


def _transmit(server: SmtpServer, message: EmailMessage) -> None:
    host, tls = _ascii_domain(server.host), ssl.create_default_context()
    smtp: smtplib.SMTP
    if server.scheme == "smtps":
        smtp = smtplib.SMTP_SSL(host, server.port, timeout=_TIMEOUT, context=tls)
    else:
        smtp = smtplib.SMTP(host, server.port, timeout=_TIMEOUT)
    with contextlib.closing(smtp):
        if server.scheme == "smtp":
            smtp.starttls(context=tls)
        if server.user:
            smtp.login(server.user, server.password)
        smtp.send_message(message)
        with contextlib.suppress(OSError):  # The mail is accepted, and must not go twice.
            smtp.quit()


def _address(name: str, address: str) -> Address:
    user, _, domain = address.rpartition("@")
    return Address(name, user, _ascii_domain(domain))


def _ascii_domain(domain: str) -> str:
    """Encodes a domain with IDNA.

    Every server takes `xn--mller-kva.example`, and only some take `müller.example`.
    """
    return domain if domain.isascii() else idna.encode(domain, uts46=True).decode()


def _words(code: int, reply: bytes | str) -> str:
    return f"{code} {reply.decode(errors='replace') if isinstance(reply, bytes) else reply}"
