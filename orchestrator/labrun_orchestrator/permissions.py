"""Who may do what. What a person may not see is not found."""

from enum import Enum, auto

from sqlalchemy import ColumnElement

from labrun_orchestrator.errors import N_, NotFound, SignInNeeded
from labrun_orchestrator.storage.tables import Account, Classroom, Role, Version


class Permission(Enum):
    """Something that only some roles may do."""

    LEARN = auto()
    TEACH = auto()
    ADMINISTER = auto()


_ROLES = {
    Permission.LEARN: (Role.LEARNER, Role.TEACHER, Role.ADMIN),
    Permission.TEACH: (Role.TEACHER, Role.ADMIN),
    Permission.ADMINISTER: (Role.ADMIN,),
}


def may(account: Account | None, permission: Permission) -> bool:
    """Whether somebody has a permission. None is a visitor who is not signed in."""
    return account is not None and account.role in _ROLES[permission]


def holders(permission: Permission) -> ColumnElement[bool]:
    """`may`, as a condition for a query."""
    return Account.role.in_(_ROLES[permission])


def require(account: Account | None, permission: Permission) -> Account:
    if account is None:
        raise SignInNeeded("sign_in_needed", N_("Please sign in first."))
    if not may(account, permission):
        raise NotFound
    return account


def may_read(account: Account | None, version: Version) -> bool:
    return version.visibility == "public" or may(account, Permission.LEARN)


def require_reader(account: Account | None, version: Version) -> None:
    if not may_read(account, version):
        require(account, Permission.LEARN)
        raise NotFound


def require_teacher_of(account: Account, classroom: Classroom | None) -> Classroom:
    """Admits a class's own teacher, and nobody else: not even an administrator."""
    require(account, Permission.TEACH)
    if classroom is None or classroom.teacher_id != account.id:
        raise NotFound
    return classroom
