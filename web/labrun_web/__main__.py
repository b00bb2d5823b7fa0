"""`labrun web`"""

import os
import socket

import uvicorn
from labrun_orchestrator.startup import LIFELINE, announce, require_free_port, serving

from labrun_web.security.guard import MAX_BODY

if __name__ == "__main__":
    under_labrun_up = LIFELINE in os.environ
    with serving() as services:
        settings = services.settings
        require_free_port(settings)
        # `labrun rehearse` may run in another container, where 127.0.0.1 is not us.
        here = socket.gethostname() if settings.bind == "0.0.0.0" else settings.bind
        addresses = {"url": f"http://{here}:{settings.port}", "public_url": settings.url}
        services.database.set_option("web", addresses)
        if not under_labrun_up:  # That says it itself, once all is ready.
            announce(settings, services.signup)
    uvicorn.run(
        "labrun_web.app:from_environment",
        factory=True,
        host=settings.bind,
        port=settings.port,
        workers=settings.web_processes,
        proxy_headers=bool(settings.trusted_proxies),
        forwarded_allow_ips=settings.trusted_proxies,
        ws_max_size=16 * MAX_BODY,
        ws_per_message_deflate=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
        server_header=False,
        # Paths and queries can hold the secrets of links.
        access_log=False,
        log_config=None,
    )
