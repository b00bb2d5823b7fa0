"""The HTTP proxy by which builds reach the internet. No lab is ever told of it."""

import ipaddress
import os
from typing import Any
from urllib.parse import urlsplit

from docker.utils.config import load_general_config
from docker.utils.proxy import ProxyConfig


def proxy_variables(network: str | None) -> dict[str, str]:
    """From the environment, else from Docker's client configuration, for a build on `network`."""
    configured = ProxyConfig.from_dict(load_general_config().get("proxies", {}).get("default", {}))
    known: dict[str, Any] = {**configured.get_environment(), **os.environ}
    variables = {}
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        value = os.environ.get(name) or known.get(name.upper())
        # Only on the host's network is a container's loopback the host's.
        if value and (name == "no_proxy" or network == "host" or not _is_loopback(value)):
            variables[name] = variables[name.upper()] = value  # apt reads only the first spelling.
    return variables


def _is_loopback(proxy: str) -> bool:
    try:
        host = urlsplit(proxy if "//" in proxy else f"//{proxy}").hostname
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
