import contextlib
import email
import email.policy
import re

from aiosmtpd.controller import Controller

from support.places import eventually, free_port


class Inbox:
    """What an SMTP server has accepted. `refusals` has its replies to unwanted recipients."""

    def __init__(self):
        self.mails = []
        self.envelopes = []
        self.refusals = {}

    @contextlib.contextmanager
    def serving(self, **options):
        """Gives the port on loopback."""
        server = Controller(self, hostname="127.0.0.1", port=free_port(), **options)
        server.start()
        try:
            yield server.port
        finally:
            server.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def link_for(self, address):
        mail = eventually(lambda: next((m for m in self.mails if m["To"] == address), None))
        self.mails.remove(mail)
        return re.search(r"http\S+", mail.get_content())[0]
