"""Every setting, read from `LABRUN_*` environment variables. docs/settings.md explains them."""

import zoneinfo
from email.utils import parseaddr
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from labrun_lab.outbound import origin_of
from pydantic import (
    AfterValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from labrun_orchestrator.claim_rules import ClaimRules
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.smtp_url import SmtpServer

MB = 1024 * 1024
DAY = 24 * 3600
GOOGLE = "https://accounts.google.com"


def _url_of(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        if urlsplit(url).scheme not in schemes:
            raise ValueError(f"it should begin with {' or '.join(f'{s}://' for s in schemes)}")
        return url.rstrip("/")

    return AfterValidator(check)


def _smtp_url(url: str) -> str:
    SmtpServer.parse(url)
    return url


def _sender(sender: str) -> str:
    if "@" not in parseaddr(sender)[1]:
        raise ValueError('it should look like labrun@school.example or "A, B" <c@school.example>')
    return sender


def _time_zone(name: str) -> str:
    if name != "UTC" and name not in zoneinfo.available_timezones():
        raise ValueError("it should be a name such as Europe/Berlin or Asia/Shanghai")
    return name


def _origins(text: str) -> str:
    for url in text.replace(",", " ").split():
        origin_of(url)
        if urlsplit(url).path.strip("/"):
            raise ValueError(f"{url} has a path, and only a whole origin can be named")
    return text


def is_secure(url: str, *, allow_loopback: bool) -> bool:
    """Whether nobody between here and there can read or change what is sent."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_here = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    return bool(parts.scheme == "https" and parts.hostname) or (allow_loopback and is_here)


def _issuer(url: str) -> str:
    if not is_secure(url, allow_loopback=True):
        raise ValueError("it should begin with https://, or with http:// on loopback")
    return url.removesuffix("/.well-known/openid-configuration").rstrip("/")


def _rules(text: str) -> str:
    ClaimRules.parse(text)
    return text


class Settings(BaseSettings):
    """The settings of one process."""

    model_config = SettingsConfigDict(env_prefix="LABRUN_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("~/.local/share/labrun").expanduser()
    database_url: Annotated[str, _url_of("postgresql", "sqlite")] | None = None
    redis_url: Annotated[str, _url_of("redis", "rediss")] | None = None
    courses: Path | None = None
    log_format: Literal["json", "plain"] = "json"

    bind: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    domain: str | None = Field(None, pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")
    public_url: Annotated[str, _url_of("http", "https")] | None = None
    trusted_proxies: str = ""
    web_processes: PositiveInt = 1
    smtp_url: Annotated[str, AfterValidator(_smtp_url)] | None = None
    mail_from: Annotated[str, AfterValidator(_sender)] | None = None
    metrics_token: str | None = None

    passwords: bool = True
    oidc_issuer: Annotated[str, AfterValidator(_issuer)] | None = None
    oidc_client_id: str = ""
    oidc_client_secret: str = Field("", repr=False)
    oidc_name: str | None = None
    oidc_scopes: str = "openid profile email"
    oidc_allow: Annotated[str, AfterValidator(_rules)] = ""
    oidc_teachers: Annotated[str, AfterValidator(_rules)] = ""

    host_name: str | None = None
    worker_bind: str = "127.0.0.1"
    worker_port: int = Field(0, ge=0, le=65535)
    worker_address: str | None = None
    build_network: str | None = None
    lab_extension: Path | None = None
    runtime: str | None = None
    environment_mb: int = Field(16384, ge=64)
    private_sources: Annotated[str, AfterValidator(_origins)] = ""
    download_cache_mb: int = Field(5120, ge=0)

    lab_memory_mb: int = Field(1024, ge=128)
    lab_cpus: PositiveFloat = 1
    lab_processes: int = Field(256, ge=64)
    home_mb: int = Field(1024, ge=32)
    home_quota: bool = True
    home_mb_per_second: int = Field(10, ge=0)
    time_zone: Annotated[str, AfterValidator(_time_zone)] = "UTC"
    run_seconds: PositiveInt = 30 * 60
    idle_seconds: PositiveInt = 30 * 60
    protected_seconds: PositiveInt = 10 * 60
    lab_age_seconds: PositiveInt = 12 * 3600

    max_labs: PositiveInt | None = None
    spare_labs: int | None = Field(None, ge=0)
    parallel_starts: PositiveInt = 4
    memory_reserve_mb: int = Field(1024, ge=0)
    disk_floor_mb: int = Field(2048, ge=0)

    teacher_storage_mb: PositiveInt = 2048
    stored_output_mb: PositiveInt = 50
    keep_runs_days: PositiveFloat = 180
    keep_reset_days: PositiveFloat = 7
    backup_dir: Path | None = None
    backup_hours: PositiveFloat | None = None
    keep_backups: PositiveInt = 7

    @field_validator("oidc_client_id", "oidc_client_secret")
    @classmethod
    def _goes_with_an_issuer(cls, value: str, info: ValidationInfo) -> str:
        if bool(value) != bool(info.data.get("oidc_issuer")):
            raise ValueError("LABRUN_OIDC_ISSUER, _CLIENT_ID and _CLIENT_SECRET go together")
        return value

    @field_validator("oidc_allow")
    @classmethod
    def _limits_google(cls, value: str, info: ValidationInfo) -> str:
        if info.data.get("oidc_issuer") == GOOGLE and not value:
            raise ValueError("anybody can have a Google account, so give hd=school.example")
        return value

    @property
    def provider(self) -> str | None:
        """What the sign-in provider is called, if there is one."""
        return self.oidc_issuer and (self.oidc_name or urlsplit(self.oidc_issuer).hostname)

    @property
    def url(self) -> str:
        """Where people reach the platform. Links in e-mails never come from a Host header."""
        if self.public_url:
            return self.public_url
        return f"https://{self.domain}" if self.domain else f"http://127.0.0.1:{self.port}"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def private_origins(self) -> list[str]:
        return self.private_sources.replace(",", " ").split()


def load_settings(**given: Any) -> Settings:
    """`given` values, where not None, come before the environment's."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        cause = error["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
        raise SetupError(
            f"LABRUN_{str(error['loc'][0]).upper()} is not valid: {cause}. "
            "Correct it, or unset it to get the default."
        ) from None
