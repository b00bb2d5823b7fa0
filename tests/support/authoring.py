import secrets


def cell(source, options=""):
    return f"```python {options}\n{source}\n```\n\n"


class Author:
    """A course of a test's own, whose lesson is `a.md`."""

    def __init__(self, site, folder):
        self.name = f"course-{secrets.token_hex(3)}"
        self.lesson = f"{self.name}/a"
        self.folder = folder / self.name
        self._library = site.services().library

    def publish(self, lesson=None, files=None):
        """Changes the folder and publishes it. A file whose text is None goes."""
        if lesson:
            self._write("a.md", f"# A\n\n{lesson}")
        for name, text in (files or {}).items():
            self._write(name, text)
        return self._library.add(self.folder).version.id

    def unpublish(self):
        self._library.remove(self.name)

    def _write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            path.unlink()
        else:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
