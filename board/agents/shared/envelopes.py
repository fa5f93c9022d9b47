"""Reads the XML-like elements that agents wrap around a person's words, or put before them."""

import re
from collections.abc import Collection

_OPENING_TAG = re.compile(r"\s*+<([\w-]++)(?:\s[^>]*+)?>")


def without_leading_elements(text: str, tags: Collection[str]) -> str:
    """Drops each complete element with one of these tags from the start of the text."""
    start = 0
    while (opening := _OPENING_TAG.match(text, start)) and opening[1] in tags:
        end = text.find(closing := f"</{opening[1]}>", opening.end())
        if end < 0:
            break
        start = end + len(closing)
    return text[start:].strip() if start else text


def inside(text: str, tag: str) -> str:
    """The text of the first such element, or "" if there is no complete one."""
    content, is_closed, _ = text.partition(f"<{tag}>")[2].partition(f"</{tag}>")
    return content.strip() if is_closed else ""
