"""Courses' virtual environments over the image: `build NAME REQUIREMENTS`, `keep NAME...`"""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

PACKAGES = Path("/opt/packages")


def build(name: str, requirements: str) -> int:
    folder = PACKAGES / name
    if (folder / "built").exists():
        return 0
    venv.create(folder, system_site_packages=True, clear=True, symlinks=True)
    (listed := folder / "requirements.txt").write_text(requirements)
    install = ["install", "--no-cache-dir", "--disable-pip-version-check", "--progress-bar", "off"]
    pip = [str(folder / "bin" / "python3"), "-u", "-m", "pip", *install, "-r", str(listed)]
    if status := subprocess.run(pip).returncode:
        shutil.rmtree(folder)
    else:
        (folder / "built").touch()
    return status


def keep(*names: str) -> int:
    for folder in PACKAGES.iterdir():
        if folder.name not in names:
            shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    sys.exit(build(*arguments) if action == "build" else keep(*arguments))
