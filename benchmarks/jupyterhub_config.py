"""JupyterHub with DockerSpawner, under a lab's CPU and memory limits, on loopback only."""

import os

from dockerspawner import DockerSpawner
from jupyterhub.utils import random_port

c = get_config()  # noqa: F821


class LoopbackSpawner(DockerSpawner):
    """On the host's network, which also spares each start the set-up of a bridge."""

    async def start(self) -> tuple[str, int]:
        self.ip, self.port = "127.0.0.1", random_port()
        return await super().start()

    async def get_ip_and_port(self) -> tuple[str, int]:
        return self.ip, self.port


c.JupyterHub.bind_url = os.environ["HUB_URL"]
c.JupyterHub.hub_bind_url = f"http://127.0.0.1:{random_port()}"
c.ConfigurableHTTPProxy.api_url = f"http://127.0.0.1:{random_port()}"
c.JupyterHub.authenticator_class = "null"
c.JupyterHub.services = [{"name": "benchmark", "api_token": os.environ["HUB_TOKEN"]}]
c.JupyterHub.load_roles = [
    {
        "name": "benchmark",
        "services": ["benchmark"],
        "scopes": ["admin:users", "admin:servers", "access:servers"],
    }
]
c.JupyterHub.spawner_class = LoopbackSpawner
c.Spawner.cmd = ["jupyterhub-singleuser"]
c.Spawner.start_timeout = c.Spawner.http_timeout = 600
c.Spawner.mem_limit = "1G"
c.Spawner.cpu_limit = 1
c.DockerSpawner.image = os.environ["HUB_IMAGE"]
c.DockerSpawner.pull_policy = "never"
c.DockerSpawner.prefix = os.environ["HUB_PREFIX"]
c.DockerSpawner.network_name = "host"
c.DockerSpawner.use_internal_ip = True
c.DockerSpawner.remove = True
c.Spawner.environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
