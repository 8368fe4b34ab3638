"""The public surface as text in tests/surface. See docs/compatibility.md."""
import difflib
import os
import re

import pytest

from harness import ROOT

PINS = ROOT / "tests" / "surface"
REPINS = os.environ.get("REPIN") == "1"


def check_pin(name, lines):
    """Compares `lines` with the file, or under REPIN=1 writes them there."""
    path, text = PINS / name, "".join(f"{line}\n" for line in lines)
    if REPINS:
        path.write_text(text)
    if difference := "".join(difflib.unified_diff(
            path.read_text().splitlines(True), text.splitlines(True), "pinned", "now")):
        pytest.fail(f"{name} has changed; see docs/compatibility.md\n{difference}", pytrace=False)


def found_in(source, pattern):
    """What a table in the source has, so that a new row cannot go unpinned."""
    found = set(re.findall(pattern, (ROOT / source).read_text()))
    assert found, f"{source} has moved its table"
    return found


def missing_from_manual(words, *pages):
    """Those of `words` that the pages do not have as code."""
    text = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in pages)
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    return {word for word in words if not re.search(rf"(?<!\w){re.escape(word)}(?!\w)", code)}
