"""E-mail through the operator's SMTP server."""

import smtplib
import ssl
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import unquote, urlsplit

import structlog

from labrun_orchestrator.languages import translate
from labrun_orchestrator.settings import Settings

log = structlog.get_logger()


class Mailer:
    def __init__(self, settings: Settings) -> None:
        self.configured = settings.smtp_url is not None
        self._server = urlsplit(settings.smtp_url or "")
        self._site = urlsplit(settings.url).hostname
        self._sender = settings.mail_from or f"labrun@{self._site}"
        self._outbox = ThreadPoolExecutor(4, "mail")

    def send(self, to: str, language: str, subject: str, body: str, **values: object) -> None:
        """Returns at once, so that a reply's timing does not tell whether a mail went out."""
        message = EmailMessage()
        message["From"], message["To"] = self._sender, to
        message["Subject"] = translate(language, subject)
        message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain=self._site)
        message.set_content(translate(language, body, **values))
        self._outbox.submit(self._deliver, message)

    def _deliver(self, message: EmailMessage) -> None:
        server, tls = self._server, ssl.create_default_context()
        host = server.hostname or ""
        try:
            smtp: smtplib.SMTP
            if server.scheme == "smtps":
                smtp = smtplib.SMTP_SSL(host, server.port or 465, timeout=30, context=tls)
            else:
                smtp = smtplib.SMTP(host, server.port or 587, timeout=30)
            with smtp:
                if server.scheme == "smtp":
                    smtp.starttls(context=tls)
                if server.username:
                    smtp.login(unquote(server.username), unquote(server.password or ""))
                smtp.send_message(message)
        except OSError as error:
            log.error("mail not sent; check LABRUN_SMTP_URL", error=str(error))
