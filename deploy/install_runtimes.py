"""Installs the platform image's Python and Node.js from conda-forge, since Debian's are too old."""

import asyncio
import subprocess

import rattler

RUNTIMES = {"/opt/python": "python 3.15.* *_cp315", "/opt/node": "nodejs 26.*"}


async def install() -> None:
    for folder, spec in RUNTIMES.items():
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [spec], virtual_packages=system)
        await rattler.install(records, folder, show_progress=False)


asyncio.run(install())
# Web's user could not, and would compile the standard library at each start.
subprocess.run(
    ["/opt/python/bin/python3", "-m", "compileall", "-qq", "-j0", "/opt/python/lib"], check=True
)
