"""The fenced examples of the README and the manual."""

import re
from dataclasses import dataclass

from tests.support import ROOT

# A block that cannot be run says why, in a comment on the line before it.
FENCE = re.compile(r"^(<!-- not run: .+ -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


@dataclass(frozen=True)
class Example:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def examples(*languages):
    found = []
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        page = path.read_text()
        for match in FENCE.finditer(page):
            line = page.count("\n", 0, match.start(3)) + 1
            if match[2] in languages and not match[1]:
                found.append(Example(path.name, line, match[2], match[3]))
    return found


def script(blocks):
    """One page's Python blocks as a program, each on the lines that it has in the page."""
    text = ""
    for block in blocks:
        text += "\n" * (block.line - 1 - text.count("\n")) + block.text
    return text
