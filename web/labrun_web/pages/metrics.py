"""Prometheus metrics. They come from the database, so every web process gives the same."""

import hmac
from collections.abc import Iterator

from attrs import frozen
from fastapi import APIRouter, Request
from labrun_orchestrator import permissions
from labrun_orchestrator.admin.queries import AdminQueries
from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.labs.hosts import Hosts, is_alive
from labrun_orchestrator.mail.outbox import Outbox
from labrun_orchestrator.permissions import Permission
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.database import Database
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.responses import Response

from labrun_web.injection import Inject
from labrun_web.security.identity import Visitor

router = APIRouter()

_HOST_FIGURES = {
    "capacity": ("capacity", "Labs that the host can hold"),
    "memory_free": ("memory_free_bytes", "Available memory"),
    "disk_free": ("disk_free_bytes", "Free space where the homes are"),
    "unknown_homes": ("unknown_homes", "Homes that the database does not know"),
}


@frozen
class MetricsCollector(Collector):
    """The installation's gauges, read anew at each scrape."""

    _queries: AdminQueries
    _hosts: Hosts
    _outbox: Outbox
    _database: Database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        hosts = self._hosts.all()
        accounts, labs, runs = self._queries.counts()
        backup = self._database.option("backup").get("at", 0)
        day = self._queries.last_day()
        yield GaugeMetricFamily("labrun_accounts", "Accounts", accounts)
        yield GaugeMetricFamily("labrun_last_backup_timestamp_seconds", "0 if never", backup)
        yield GaugeMetricFamily("labrun_runs_last_day", "Runs", sum(hour.runs for hour in day))
        failures = sum(hour.failures for hour in day)
        yield GaugeMetricFamily("labrun_failures_last_day", "Failed starts, cut runs", failures)
        yield GaugeMetricFamily("labrun_lab_wait_seconds", "Mean of this hour", day[-1].waited)
        failing = self._outbox.count_failing()
        yield GaugeMetricFamily("labrun_failing_mails", "Refused, and still being tried", failing)
        yield _labelled("labs", "Learners' labs", "state", labs)
        yield _labelled("open_runs", "Runs that have not ended", "status", runs)
        yield _labelled("host_up", "1 while it reports", "host", {h.id: is_alive(h) for h in hosts})
        for key, (name, meaning) in _HOST_FIGURES.items():
            values = {host.id: host.report[key] for host in hosts if key in host.report}
            yield _labelled(f"host_{name}", meaning, "host", values)


@router.get("/metrics")
def metrics(
    request: Request,
    account: Visitor,
    settings: Inject[Settings],
    figures: Inject[MetricsCollector],
) -> Response:
    token, given = settings.metrics_token, request.headers.get("authorization", "")
    has_token = token and hmac.compare_digest(given.encode(), f"Bearer {token}".encode())
    if not has_token and not permissions.may(account, Permission.ADMINISTER):
        raise NotFound
    (registry := CollectorRegistry()).register(figures)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _labelled(name: str, meaning: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"labrun_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
