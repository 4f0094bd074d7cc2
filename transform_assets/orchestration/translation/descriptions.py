"""A description that reads well both in the catalog's list, which renders no Markdown, and on its page, which does."""

import re

_LISTED = 240  # how many characters the list takes
_MAYBE_MARKDOWN = re.compile(r"[*`~\[<\\|]|&#?\w+;|(?<!\w)_|^\s*([#>+=-]|\d+[.)]\s)", re.MULTILINE)


def with_plain_opening(markdown: str) -> str:
    """The first paragraph as plain text, spaces for the rest of what the list takes, and then the Markdown."""
    if not _MAYBE_MARKDOWN.search(markdown[:_LISTED]):
        return markdown
    from markdown_it import MarkdownIt  # slow to import

    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    paragraphs = [blocks[index + 1] for index, block in enumerate(blocks) if block.type == "paragraph_open"]
    first = next(iter(paragraphs or [block for block in blocks if block.type == "inline"]), None)
    if first is None:  # nothing but code or HTML
        return " " * _LISTED + "\n\n" + markdown
    parts = [part for part in first.children or () if part.type != "html_inline"]
    plain = "".join("\n" if part.type.endswith("break") else part.content for part in parts)
    if plain == first.content and markdown.startswith(plain):  # it has no formatting, so the page need not repeat it
        rest = markdown.removeprefix(plain)
        return plain.ljust(_LISTED) + rest if rest.strip() else markdown
    # The page reads this line as Markdown too, where these signs could open a block that takes in all the rest.
    line = " ".join(plain.split()).lstrip("`~< ")
    return f"{line[:_LISTED]:{_LISTED}}\n\n{markdown}"
