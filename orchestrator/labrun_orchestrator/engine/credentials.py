"""Docker's stored credentials. Our own images are public, so a broken helper must stop nothing."""

import warnings
from typing import Any

import structlog
from docker.auth import AuthConfig
from docker.credentials import StoreError
from docker.errors import DockerException

log = structlog.get_logger()


class Credentials(AuthConfig):
    """Credentials that do without a failing helper, such as Docker Desktop's once removed."""

    def get_all_credentials(self) -> dict[str, Any]:
        try:
            with warnings.catch_warnings(action="ignore"):
                return dict(super().get_all_credentials())
        except (DockerException, StoreError) as error:
            _warn(error)
            return {}

    def resolve_authconfig(self, registry: str | None = None) -> dict[str, Any] | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                found: dict[str, Any] | None = super().resolve_authconfig(registry)
                return found
        except (DockerException, StoreError) as error:
            _warn(error)
            return None


def _warn(error: Exception) -> None:
    log.warning(
        "A credential helper of Docker's failed, so images are fetched without signing in. "
        "Install it, or remove it from `credsStore` or `credHelpers` in ~/.docker/config.json.",
        error=str(error.__cause__ or error),
    )
