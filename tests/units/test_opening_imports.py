import pytest
from labrun_lab.protocol.imports import opening_imports

INLINE = "get_ipython().run_line_magic('matplotlib', 'inline')"


@pytest.mark.parametrize(
    ("source", "imports"),
    [
        ("import a.b as c, d", ["import a.b", "import d"]),
        ("from a import (b as c,\n  d)", ["from a import b", "from a import d"]),
        ('"""Text."""\r\n# Note\r\nimport a; import b\r\n', ["import a", "import b"]),
        ("import a\n%matplotlib inline\nimport b", ["import a", INLINE, "import b"]),
        ("import a\n%matplotlib widget\nimport b", ["import a"]),
        ("import a\na.setting = 1\nimport b", ["import a"]),
        ("import a\nif a.x:\n    !ls\nimport b", ["import a"]),
        ("!pip install a\nimport a", []),
        ("%%bash\nimport a", []),
        ("try:\n    import a\nexcept ImportError:\n    pass", []),
        ("from . import a", []),
        ("import a\nprint(", []),
        ("import a\n\nx = [" + "1,\n" * 100_000 + "]", ["import a"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_only_what_a_cell_does_first_is_done_ahead(source, imports):
    assert opening_imports(source) == imports
