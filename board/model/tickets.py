"""Finds a ticket's key, such as `SHOP-101` or `#45`, in a task or a branch name.

A wrong ticket would file work and cost under the wrong heading, so a doubtful spelling gives none.
"""

import functools
import re
from collections.abc import Iterator

from board.model.regexes import regex

_MAX_CHARS = 300
_YEARS = range(2015, 2040)

_NUMBER = r"(?P<number>[0-9]{1,6})(?![^\W_]|\.[0-9]|\.x\b)"
_PART_START = r"(?:^|(?<=/))"
_KINDS_OF_WORK = "feature|feat|bugfix|hotfix|fix|bug"

_UPPER_KEY = regex(rf"(?<![^\W_])(?P<key>[A-Z][A-Z0-9]{{1,9}})-{_NUMBER}")
_LOWER_KEY = regex(
    rf"{_PART_START}(?:(?:{_KINDS_OF_WORK}|chore|worktree|review)[-_])?(?P<key>[a-z]{{2,10}})-{_NUMBER}", re.I | re.A
)
# Six digits after a `#` are a colour.
_NAMED_NUMBER = regex(rf"(?<![^\W_])(?:#(?![0-9]{{6}})|(?:issues?|ticket|gh)[-_/ ]?#?){_NUMBER}", re.I)
_BARE_NUMBER = regex(rf"{_PART_START}(?:(?:{_KINDS_OF_WORK})[-_])?{_NUMBER}(?=[-_/]|\.[a-z]|$)", re.I)

_MADE_BY_A_TOOL = regex(r"(?:dependabot|renovate|depfu|gh-readonly-queue|vk)/|(?:snyk|release-please)-")
_REST_OF_A_DATE = regex(r"[-_/][0-9]{1,2}(?:[-_/]|\.[a-z]|$)")
_REST_OF_A_HASH = regex(r"-[0-9a-f]{4}-[0-9a-f]{4}-")
_UNIT = regex(r"[-_](?:bit|px|ms|percent)s?(?![a-z])", re.I)
_COUNTED_THING = regex(r"[-_](?:factor|column|way|step|day|x)s?(?![a-z])", re.I)
_HTTP_STATUS = regex(r"[45][0-2][0-9][-_](?:page|error|status|response|not-found|on|when|handl)", re.I)

_STANDARDS = frozenset(
    """aes arm ascii base cp crc cve cwe cy ecma es fips fy gmt gpt h1 h2 http ieee ipv iso latin md pep q1 q2 q3 q4
    rfc rsa sha ssl tls ucs utc utf wcag x86""".split()
)
"""These are followed by a number even in capitals, and are no project's key."""
_NUMBERED_WORDS = frozenset(
    """add agent alpha alpine android angular attempt backport backup batch beta bootstrap branch bug bugfix build bump
    centos chapter chore clang copy cuda day debian demo deploy django dotnet draft electron error eslint exp feat
    feature fedora fix flask gcc gh go golang gradle grid haiku hotfix ios issue issues iter iteration java jdk jest
    kotlin lab laravel layer lesson level limit llama llvm macos max merge milestone min mongo mysql net next nextjs
    node nodejs numpy nuxt oauth option opus page pandas part patch perl pg phase php pnpm port postgres pr pull py
    pydantic python qt rails rc react redis rel release releases retry rev revert review round ruby run rust scala sdk
    session snapshot sonnet spring sprint stable stage status step svelte swift symfony tailwind take task temp test
    ticket tmp top try ts typescript ubuntu update upgrade ver version vite vue wave webpack week win windows wip worker
    worktree wt xcode year jan feb mar apr may jun jul aug sep sept oct nov dec""".split()
)
"""In lower case, these are followed by a version or a count far more often than by a ticket's number."""
_NUMBERED_FOLDERS = frozenset(
    "agent backup build pr pull rc release releases run sprint stable tmp try v version week worktree wt".split()
)


@functools.lru_cache(maxsize=16_384)
def ticket_in(task: str | None, branch: str | None) -> str | None:
    """The first ticket that the task names, else the first that the branch names."""
    for text, is_task in ((task, True), (branch, False)):
        if text and not _MADE_BY_A_TOOL.match(text) and (found := sorted(_tickets(text[:_MAX_CHARS], is_task))):
            return found[0][1]
    return None


def ticket_as_typed(text: str) -> str:
    """A filter's value as rows spell it. A number needs no `#`, which a shell and a URL would both drop."""
    text = text.strip().upper()
    return f"#{text}" if text.isdigit() else text


def _tickets(text: str, is_task: bool) -> Iterator[tuple[int, str]]:
    """Each ticket, with the position of its number."""
    for found in _NAMED_NUMBER.finditer(text):
        if not _is_date_or_hash(found):
            yield found.start("number"), f"#{found['number']}"
    for found in _BARE_NUMBER.finditer(text):
        if _is_ticket_number(found, is_task):
            yield found.start("number"), f"#{found['number']}"
    for found in (*_UPPER_KEY.finditer(text), *_LOWER_KEY.finditer(text)):
        if _is_ticket_key(found):
            yield found.start("number"), f"{found['key'].upper()}-{found['number']}"


def _is_date_or_hash(found: re.Match[str]) -> bool:
    number, text = found["number"], found.string
    is_date = int(number) in _YEARS and _REST_OF_A_DATE.match(text, found.end())
    return bool(is_date or _REST_OF_A_HASH.match(text, found.end()))


def _is_doubtful(found: re.Match[str]) -> bool:
    """Whether a number that nothing marks as a ticket may be a year, a date, a version, a hash or a measure."""
    number, text = found["number"], found.string
    return bool(
        int(number) in _YEARS
        or len(number) > 5
        or number.startswith("0")
        or (int(number) <= 31 and _REST_OF_A_DATE.match(text, found.end()))
        or _UNIT.match(text, found.end())
        or (len(number) <= 2 and _COUNTED_THING.match(text, found.end()))
    )


def _is_ticket_number(found: re.Match[str], is_task: bool) -> bool:
    number, text, start = found["number"], found.string, found.start("number")
    if _is_date_or_hash(found):
        return False
    if is_task and start == 0:
        return True  # the label shows this number too
    folder = text[: found.start()].rstrip("/").rpartition("/")[2].lower()
    is_count = len(number) == 1 and found.end() == len(text)
    is_in_series = folder in _NUMBERED_FOLDERS or folder.isdigit()
    return not (is_count or is_in_series or _is_doubtful(found) or _HTTP_STATUS.match(text, start))


def _is_ticket_key(found: re.Match[str]) -> bool:
    key, number = found["key"], found["number"]
    if key.lower() in _STANDARDS or _is_date_or_hash(found):
        return False
    if key.isupper():
        return True
    if key.lower() in _NUMBERED_WORDS or _is_doubtful(found):
        return False
    # `cart-2` and `redesign-10` count attempts. A tracker's key is short, or has a long number, or a title after it.
    has_title = found.string[found.end() :].startswith(("-", "_"))
    return len(number) > 2 or (len(key) <= 5 and len(number) == 2) or (len(key) <= 4 and has_title)
