"""Writes the current folder as a zip file to standard output, apart from the agent's own loop."""

import importlib.metadata
import json
import os
import sys
import zipfile
from pathlib import Path

_LEFT_OUT = {".labrun", ".cache", "__pycache__", ".ipynb_checkpoints"}


def main() -> None:
    extras = json.loads(Path(sys.argv[1]).read_bytes())
    installed = importlib.metadata.distributions()
    extras["packages.txt"] = "".join(sorted(f"{p.name}=={p.version}\n" for p in installed))
    with zipfile.ZipFile(
        sys.stdout.buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for name, text in extras.items():
            archive.writestr(name, text)
        for folder, folders, names in os.walk("."):
            folders[:] = sorted(set(folders) - _LEFT_OUT)
            for path in (Path(folder, name) for name in sorted(names)):
                if path.is_file() and not path.is_symlink() and os.access(path, os.R_OK):
                    archive.write(path, os.fsencode("files" / path).decode(errors="replace"))


if __name__ == "__main__":
    main()
