"""Proving who one is, and changing the password or address that proves it."""

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from labrun_orchestrator import throttle
from labrun_orchestrator.accounts import tokens
from labrun_orchestrator.accounts.credentials import (
    hash_password,
    hash_token,
    normal_email,
    password_matches,
)
from labrun_orchestrator.accounts.sessions import Sessions
from labrun_orchestrator.accounts.signup import SignUp, email_taken
from labrun_orchestrator.errors import N_, Forbidden, Refusal, SignInNeeded
from labrun_orchestrator.mail import Mailer
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account


class Access:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        sessions: Sessions,
        signup: SignUp,
        limiter: throttle.Throttle,
        mailer: Mailer,
    ) -> None:
        self._settings = settings
        self._database = database
        self._sessions = sessions
        self._signup = signup
        self._throttle = limiter
        self._mailer = mailer

    def authenticate(self, email: str, password: str, address: str) -> Account:
        email = normal_email(email)
        # The narrow limit comes first, so that one guesser cannot use up the wide ones.
        self._throttle.count(throttle.GUESSES_BY_EMAIL_AND_ADDRESS, email, address)
        self._throttle.count(throttle.GUESSES_BY_ADDRESS, address)
        account = self._by_email(email)
        # Guessers elsewhere must not shut the owner out of the place they usually come from.
        if account is None or account.known_address != (
            here := hash_token(f"{account.id}{address}")
        ):
            self._throttle.count(throttle.GUESSES_BY_EMAIL, email)
        stored = account.password_hash if account else None
        if not password_matches(password, stored) or account is None:
            raise SignInNeeded("bad_credentials", N_("The address or the password is not right."))
        self._throttle.forget(throttle.GUESSES_BY_EMAIL_AND_ADDRESS, email, address)
        self._throttle.forget(throttle.GUESSES_BY_EMAIL, email)
        self._database.change(update(Account).filter_by(id=account.id).values(known_address=here))
        return _enabled(account)

    def require_password(self, account: Account, password: str) -> None:
        """An open session on a shared computer is not enough to take over an account."""
        self._throttle.count(throttle.GUESSES_BY_EMAIL_AND_ADDRESS, account.id)
        if not password_matches(password, account.password_hash):
            raise Refusal("wrong_password", N_("That password is not right."))
        self._throttle.forget(throttle.GUESSES_BY_EMAIL_AND_ADDRESS, account.id)

    def change_password(self, account: Account, current: str, new: str) -> None:
        self.require_password(account, current)
        password_hash = hash_password(new)
        with self._database.write() as session:
            _set_password(session, account.id, password_hash)
        self._sessions.close_all(account.id)

    def reset_link(self, account_id: str) -> str:
        with self._database.write() as session:
            return f"{self._settings.url}/reset?token={tokens.issue(session, 'reset', account_id)}"

    def mail_reset_link(self, email: str, address: str, language: str) -> None:
        if not self._mailer.configured:
            raise Refusal(
                "no_mail", N_("This site sends no e-mail. Ask its administrator for a reset link.")
            )
        email = normal_email(email)
        self._throttle.count(throttle.MAILS_BY_ADDRESS, address)
        if self._throttle.allows(throttle.MAILS_BY_EMAIL, email) and (
            account := self._by_email(email)
        ):
            body = N_("Follow this link within a day to choose a new password:\n\n%(link)s")
            link = self.reset_link(account.id)
            self._mailer.send(email, language, N_("Choose a new password"), body, link=link)

    def reset_password(self, secret: str, password: str) -> Account:
        password_hash = hash_password(password)
        with self._database.write() as session:
            token = tokens.redeem(session, "reset", secret)
            session.flush()
            account = _enabled(_set_password(session, token.account_id or "", password_hash))
        self._sessions.close_all(account.id)
        self._throttle.forget(throttle.GUESSES_BY_EMAIL, account.email)
        return account

    def change_email(self, account: Account, password: str, email: str, language: str) -> bool:
        """False where a link sent to the new address must be followed first."""
        email = normal_email(email)
        self._signup.policy().require_domain(email)
        self.require_password(account, password)
        if not self._mailer.configured:
            with self._database.write() as session:
                _set_email(session, account.id, email)
            return True
        self._throttle.count(throttle.MAILS_BY_EMAIL, account.id)
        if self._throttle.allows(throttle.MAILS_BY_EMAIL, email):
            self._signup.ask_to_confirm(account, email, language)
        return False

    def confirm_email(self, secret: str) -> None:
        with self._database.write() as session:
            token = tokens.redeem(session, "email", secret)
            _set_email(session, token.account_id or "", token.details["email"])
            session.get_one(Account, token.account_id).confirmed = True

    def _by_email(self, email: str) -> Account | None:
        with self._database.read() as session:
            return session.scalar(select(Account).filter_by(email=email))


def _enabled(account: Account) -> Account:
    if account.disabled:
        raise Forbidden("account_disabled", N_("An administrator has disabled this account."))
    return account


def _set_password(session: Session, account_id: str, password_hash: str) -> Account:
    account = session.get_one(Account, account_id)
    account.password_hash = password_hash
    tokens.revoke(session, account_id)
    return account


def _set_email(session: Session, account_id: str, email: str) -> None:
    session.get_one(Account, account_id).email = email
    try:
        session.flush()
    except IntegrityError:
        raise email_taken() from None
    tokens.revoke(session, account_id)  # Links that went to the old address.
