"""`Inject[Runs]`, as a route's parameter, is the one `Runs` that `app.create` has registered."""

from typing import TYPE_CHECKING, Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

if TYPE_CHECKING:
    type Inject[T] = Annotated[T, ...]
else:

    class Inject:
        """The annotation for a dependency that is found by its type."""

        def __class_getitem__(cls, kind: type) -> object:
            async def provide(connection: HTTPConnection) -> object:
                return connection.app.state.injectables[kind]

            return Annotated[kind, Depends(provide)]
