"""Turns the text that Pi gives the model back into what was typed."""

import re

_OPENING = re.compile(r'<(skill|file) name="([^"\n]*+)"[^>\n]*+>')


def typed_text(text: str) -> str:
    """Pi puts a skill's instructions in place of `/skill:name`, and a file's content in place of `@path`."""
    words, start = [], 0
    while opening := _OPENING.match(text, start):
        end = text.find(closing := f"</{opening[1]}>", opening.end())
        if end < 0:
            break
        words.append(f"/skill:{opening[2]}" if opening[1] == "skill" else f"@{opening[2]}")
        start = end + len(closing) + text.startswith("\n", end + len(closing))
    return " ".join([*words, text[start:].strip()]).strip()
