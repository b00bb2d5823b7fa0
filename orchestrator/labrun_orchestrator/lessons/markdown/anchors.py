"""Element ids, and the `#fragments` that point at them."""

import re
import unicodedata


def slug(text: str) -> str:
    """GitHub's anchor for a heading. Jupyter's anchor for the same heading has the same slug."""
    text = unicodedata.normalize("NFC", text).strip().lower()
    name = re.sub(r"[^\w-]", "", re.sub(r"\s", "-", text)) or "section"
    return f"h-{name}" if name.startswith(("ui-", "block-")) else name


class Anchors:
    """The ids of one lesson."""

    def __init__(self) -> None:
        self.repeats: dict[str, int] = {}

    def add(self, text: str) -> str:
        name = base = slug(text)
        while name in self.repeats:
            self.repeats[base] += 1
            name = f"{base}-{self.repeats[base]}"
        self.repeats[name] = 0
        return name

    def __contains__(self, name: str) -> bool:
        return name in self.repeats
