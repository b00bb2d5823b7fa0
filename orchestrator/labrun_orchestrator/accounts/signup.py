"""The ways in which an account comes to be."""

import contextlib
import time
from typing import Annotated, Literal, Self
from urllib.parse import urlencode

from pydantic import AfterValidator, BaseModel, Field, model_validator
from sqlalchemy import delete, exists, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from labrun_orchestrator import throttle
from labrun_orchestrator.accounts import tokens
from labrun_orchestrator.accounts.credentials import hash_password, normal_email, password_matches
from labrun_orchestrator.errors import N_, Conflict, Forbidden, SignInNeeded
from labrun_orchestrator.mail import Mailer
from labrun_orchestrator.settings import DAY, Settings
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account, Classroom, Token, new_id

Domain = Annotated[
    str,
    Field(max_length=253, pattern=r"^@?[\w.-]+$"),
    AfterValidator(lambda domain: domain.removeprefix("@").lower()),
]


class Policy(BaseModel):
    mode: Literal["open", "domains", "invitation", "closed"] = "open"
    domains: list[Domain] = Field([], max_length=100)

    @model_validator(mode="after")
    def _has_domains(self) -> Self:
        if self.mode == "domains" and not self.domains:
            raise ValueError("name at least one domain")
        return self

    def require_domain(self, email: str) -> None:
        if self.mode == "domains" and email.rpartition("@")[2] not in self.domains:
            raise Forbidden(
                "signup_domains",
                N_("Sign-up is only for addresses at: %(domains)s"),
                domains=", ".join(self.domains),
            )


class SignUp:
    def __init__(
        self, settings: Settings, database: Database, limiter: throttle.Throttle, mailer: Mailer
    ) -> None:
        self._settings = settings
        self._database = database
        self._throttle = limiter
        self._mailer = mailer

    def policy(self) -> Policy:
        return Policy(**self._database.option("signup"))

    def request(
        self,
        email: str,
        password: str,
        *,
        address: str,
        language: str,
        invitation: str | None = None,
        next_page: str = "/",
    ) -> Account | None:
        """The new account, or None where a link in an e-mail must be followed first."""
        email = normal_email(email)
        invited = self._admit(email, invitation)
        self._throttle.count(throttle.SIGN_UPS_BY_ADDRESS, address)
        self._throttle.count(throttle.SIGN_UPS)
        password_hash = hash_password(password)
        if not self._mailer.configured:
            with self._database.write() as session:
                return _add(session, email, password_hash)
        if invited:
            with contextlib.suppress(Conflict):  # A taken address gets the usual mail instead.
                with self._database.write() as session:
                    account = _add(session, email, password_hash)
                self.ask_to_confirm(account, email, language)
                return account
        if self._throttle.allows(throttle.MAILS_BY_EMAIL, email):
            self._mail_link(email, password_hash, language, next_page)
        return None

    def confirm(self, secret: str, password: str) -> Account:
        """Asks for the password again, or a stranger could choose it for somebody's address."""
        with self._database.read() as session:
            token = tokens.find(session, "confirm", secret)
        if token and not password_matches(password, token.details["password_hash"]):
            raise SignInNeeded("wrong_password", N_("That password is not right."))
        with self._database.write() as session:
            details = tokens.redeem(session, "confirm", secret).details
            account = _add(session, details["email"], details["password_hash"])
            account.confirmed = True
        return account

    def ask_to_confirm(self, account: Account, email: str, language: str) -> None:
        """Mails a link that makes `email` the account's confirmed address."""
        with self._database.write() as session:
            secret = tokens.issue(session, "email", account.id, email=email)
        self._mail_confirmation(email, language, f"/confirm-email?token={secret}")

    def invitation_link(self) -> str:
        """Good for any number of people, until it expires."""
        with self._database.write() as session:
            return f"{self._settings.url}/signup?invitation={tokens.issue(session, 'invite')}"

    def setup_link(self) -> str | None:
        """The one-time link that makes the first administrator, while there is none."""
        with self._database.write() as session:
            session.execute(delete(Token).filter_by(purpose="setup"))
            if session.scalar(select(exists().where(Account.role == "admin"))):
                return None
            return f"{self._settings.url}/setup?token={tokens.issue(session, 'setup')}"

    def create_admin(self, email: str, password: str, *, setup: str | None = None) -> Account:
        email, password_hash = normal_email(email), hash_password(password)
        with self._database.write() as session:
            if setup is not None:
                tokens.redeem(session, "setup", setup)
                session.flush()
            session.execute(delete(Token).filter_by(purpose="setup"))
            return _add(session, email, password_hash, "admin")

    def create_stand_in(self, purpose: str) -> Account:
        """An account for a check or a rehearsal. If that is cut short, it goes after a day."""
        account = Account(
            email=f"{purpose}-{new_id()}@labrun.invalid", expires_at=time.time() + DAY
        )
        with self._database.write() as session:
            session.add(account)
        return account

    def _admit(self, email: str, invitation: str | None) -> bool:
        """Refuses whom the policy keeps out, and says whether the person is invited."""
        policy = self.policy()
        if policy.mode == "closed":
            raise Forbidden("signup_closed", N_("Sign-up is closed here."))
        policy.require_domain(email)
        if invitation:
            with self._database.read() as session:
                of_class = select(Classroom.id).join(Account).where(Classroom.code == invitation)
                is_class = session.scalar(
                    of_class.where(~Account.disabled, Account.role != "learner")
                )
                if is_class or tokens.find(session, "invite", invitation):
                    return True
        if policy.mode == "invitation":
            raise Forbidden("signup_invitation", N_("Sign-up needs a valid invitation link."))
        return False

    def _mail_link(self, email: str, password_hash: str, language: str, next_page: str) -> None:
        with self._database.write() as session:
            taken = session.scalar(select(exists().where(Account.email == email)))
            secret = tokens.issue(session, "confirm", email=email, password_hash=password_hash)
        if taken:
            body = N_(
                "Somebody tried to sign up with this address, which already has an account. "
                "If you have forgotten your password, choose a new one here:\n\n%(link)s"
            )
            link = f"{self._settings.url}/forgot"
            self._mailer.send(email, language, N_("You already have an account"), body, link=link)
        else:
            query = urlencode({"token": secret, "next": next_page})
            self._mail_confirmation(email, language, f"/confirm?{query}")

    def _mail_confirmation(self, email: str, language: str, path: str) -> None:
        subject = N_("Confirm your e-mail address")
        body = N_("Follow this link within a day to confirm your address:\n\n%(link)s")
        self._mailer.send(email, language, subject, body, link=self._settings.url + path)


def email_taken() -> Conflict:
    return Conflict("email_taken", N_("There is already an account with this address."))


def _add(session: Session, email: str, password_hash: str, role: str = "learner") -> Account:
    session.add(account := Account(email=email, password_hash=password_hash, role=role))
    try:
        session.flush()
    except IntegrityError:
        raise email_taken() from None
    return account
