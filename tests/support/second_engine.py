import subprocess

import docker
from labrun_orchestrator.engine.image import own_tag

from support.places import SHARED


def start_second_engine():
    script = SHARED / "bin" / "offline-docker"
    return subprocess.run(
        [script, "second"], capture_output=True, text=True, check=True
    ).stdout.strip()


def copy_lab_image(address):
    """It is quicker than building it there."""
    if not docker.DockerClient(address).images.list(own_tag()):
        subprocess.run(
            f"docker save {own_tag()} | docker -H {address} load", shell=True, check=True
        )
