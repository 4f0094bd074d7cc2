"""The examples in the manual."""

import re

from harness import REPOSITORY


def blocks(page, language=r"\w+"):
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def files(page):
    """The examples whose first line is a comment with their name."""
    named = (re.match(r"(?:#|--) ([\w/.]+)\n", block) for block in blocks(page))
    return {match[1]: match.string for match in named if match}
