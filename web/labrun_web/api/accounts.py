from typing import Annotated

from fastapi import APIRouter, Request, Response
from labrun_orchestrator.accounts.sessions import REMEMBERED
from labrun_orchestrator.storage.tables import Account
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from labrun_web import invitation_cookie
from labrun_web.rendering import local_path
from labrun_web.site import Address, Language, Learner, Site, TheCore, TheSite, Visitor
from labrun_web.views import Name, Text

router = APIRouter(tags=["accounts"])

Password = Annotated[Text, Field(max_length=4096)]


class Me(BaseModel):
    email: str
    role: str


class Pending(BaseModel):
    pending: str = "A link in an e-mail must be followed first."


class Credentials(BaseModel):
    email: Name
    password: Password
    remember: bool = False


class NewAccount(Credentials):
    invitation: Name | None = None
    next: Name = "/"


class Link(BaseModel):
    token: Name


class LinkAndPassword(Link):
    password: Password


class FirstAdmin(LinkAndPassword):
    email: Name


class Forgotten(BaseModel):
    email: Name


class Confirmation(BaseModel):
    password: Password


class NewPassword(Confirmation):
    new_password: Password


class Deletion(Confirmation):
    delete_classes: bool = Field(False, description="Without it, somebody with classes is refused")


class NewEmail(Confirmation):
    email: Name


async def _sign_in(
    site: Site, request: Request, response: Response, account: Account, *, remember: bool = False
) -> Me:
    token = await run_in_threadpool(site.core.sessions.open, account, remember=remember)
    site.session_cookie.set(request, response, token, REMEMBERED if remember else None)
    invitation_cookie.forget(site.core, request, response)
    return Me(email=account.email, role=account.role)


@router.post("/signup", responses={202: {"model": Pending}})
async def sign_up(
    new: NewAccount,
    site: TheSite,
    request: Request,
    response: Response,
    address: Address,
    language: Language,
) -> Me | Pending:
    account = await site.hashing(
        site.core.signup.request,
        new.email,
        new.password,
        address=address,
        language=language,
        invitation=new.invitation,
        next_page=local_path(new.next),
    )
    if account is None:
        response.status_code = 202
        return Pending()
    return await _sign_in(site, request, response, account, remember=new.remember)


@router.post("/signup/confirm")
async def confirm(link: LinkAndPassword, site: TheSite, request: Request, response: Response) -> Me:
    account = await site.hashing(site.core.signup.confirm, link.token, link.password)
    return await _sign_in(site, request, response, account)


@router.post("/setup")
async def set_up(first: FirstAdmin, site: TheSite, request: Request, response: Response) -> Me:
    create = site.core.signup.create_admin
    account = await site.hashing(create, first.email, first.password, setup=first.token)
    return await _sign_in(site, request, response, account)


@router.post("/login")
async def log_in(
    given: Credentials, site: TheSite, request: Request, response: Response, address: Address
) -> Me:
    account = await site.hashing(
        site.core.access.authenticate, given.email, given.password, address
    )
    return await _sign_in(site, request, response, account, remember=given.remember)


@router.post("/logout", status_code=204)
def log_out(account: Visitor, site: TheSite, request: Request, response: Response) -> None:
    if account:
        site.core.sessions.close(account, site.session_cookie.read(request) or "")
    site.session_cookie.clear(request, response)


@router.post("/password/forgot", status_code=202)
def forgot(who: Forgotten, core: TheCore, address: Address, language: Language) -> Pending:
    core.access.mail_reset_link(who.email, address, language)
    return Pending()


@router.post("/password/reset")
async def reset(link: LinkAndPassword, site: TheSite, request: Request, response: Response) -> Me:
    account = await site.hashing(site.core.access.reset_password, link.token, link.password)
    return await _sign_in(site, request, response, account)


@router.post("/email/confirm", status_code=204)
def confirm_email(link: Link, core: TheCore) -> None:
    core.access.confirm_email(link.token)


@router.get("/account")
async def me(account: Learner) -> Me:
    return Me(email=account.email, role=account.role)


@router.post("/account/password")
async def change_password(
    account: Learner, change: NewPassword, site: TheSite, request: Request, response: Response
) -> Me:
    """Ends every other session."""
    await site.hashing(
        site.core.access.change_password, account, change.password, change.new_password
    )
    return await _sign_in(site, request, response, account)


@router.post("/account/email", responses={202: {"model": Pending}})
async def change_email(
    account: Learner, change: NewEmail, site: TheSite, response: Response, language: Language
) -> Me | Pending:
    access = site.core.access
    if await site.hashing(access.change_email, account, change.password, change.email, language):
        changed = await run_in_threadpool(site.core.roster.get, account.id)
        return Me(email=changed.email, role=changed.role)
    response.status_code = 202
    return Pending()


@router.post("/account/confirmation", status_code=202)
def ask_to_confirm(account: Learner, core: TheCore, language: Language) -> Pending:
    """Mails a new link for confirming the account's address."""
    core.signup.ask_to_confirm(account, account.email, language)
    return Pending()


@router.post("/account/logout-everywhere", status_code=204)
def log_out_everywhere(account: Learner, core: TheCore) -> None:
    core.sessions.close_all(account.id)


@router.post("/account/delete", status_code=204)
async def delete_account(account: Learner, given: Deletion, site: TheSite) -> None:
    """Deletes the account with its files, runs and work."""
    await site.hashing(site.core.access.require_password, account, given.password)
    await run_in_threadpool(site.core.roster.delete, account.id, with_classes=given.delete_classes)
