"""The limits of one lab: the installation's, unless an administrator has set others."""

from typing import Self

from pydantic import BaseModel, Field

from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.tables import Account


class Overrides(BaseModel):
    """An account's own limits. Those left out are the installation's."""

    memory_mb: int | None = Field(None, ge=128, le=1024 * 1024)
    cpus: float | None = Field(None, ge=0.1, le=1024)
    home_mb: int | None = Field(None, ge=32, le=1024 * 1024)


class Limits(BaseModel):
    """The limits that hold for one lab."""

    memory_mb: int
    cpus: float
    home_mb: int
    processes: int
    run_seconds: int

    @classmethod
    def of(cls, settings: Settings, account: Account | None) -> Self:
        usual = {
            "memory_mb": settings.lab_memory_mb,
            "cpus": settings.lab_cpus,
            "home_mb": settings.home_mb,
            "processes": settings.lab_processes,
            "run_seconds": settings.run_seconds,
        }
        return cls.model_validate(usual | (account.limits if account else {}))

    def message_values(self) -> dict[str, object]:
        """For the messages in `reasons`."""
        return self.model_dump() | {"run_minutes": round(self.run_seconds / 60, 2)}
