"""The owner's tags: how they are written, compared and limited."""

from collections.abc import Iterable, Sequence

from board.model.masking import Masker
from board.model.text import plain

MAX_TAGS = 20
MAX_TAG_CHARS = 64

_MAX_TYPED_CHARS = 10_000


class BadTags(ValueError):
    """A tag is too long, or a session would have too many."""


def split_tags(texts: Iterable[str]) -> list[str]:
    """A comma separates tags. Tags that differ only in case or spacing are one, and the first spelling stays."""
    tags: dict[str, str] = {}
    for text in texts:
        for part in plain(text).split(","):
            if tag := " ".join(part.split()):
                tags.setdefault(tag.casefold(), tag)
    return list(tags.values())


def checked_tags(texts: Sequence[str], masker: Masker) -> list[str]:
    """The tags as they are stored, with secrets masked. Raises BadTags past a limit."""
    if len(texts) > _MAX_TYPED_CHARS or sum(map(len, texts)) > _MAX_TYPED_CHARS:
        raise BadTags(f"a session has at most {MAX_TAGS} tags, of at most {MAX_TAG_CHARS} characters each")
    tags = joined_tags([], _masked(texts, masker))
    if long := next((tag for tag in tags if len(tag) > MAX_TAG_CHARS), None):
        raise BadTags(f"a tag has at most {MAX_TAG_CHARS} characters, and {long[:20] + '…'!r} has {len(long)}")
    return tags


def scrubbed_tags(tags: list[str], masker: Masker) -> list[str]:
    """A mask can be longer than its secret. The tag is then cut, so that it can still be removed and imported."""
    return split_tags(tag[:MAX_TAG_CHARS] for tag in _masked(tags, masker))


def _masked(texts: Sequence[str], masker: Masker) -> list[str]:
    """Masking comes first, because a comma may lie inside a secret."""
    return split_tags(masker.text(plain(text)) for text in texts)


def joined_tags(had: list[str], added: list[str]) -> list[str]:
    """Raises BadTags if they are too many."""
    tags = split_tags(had + added)
    if len(tags) > MAX_TAGS:
        raise BadTags(f"a session has at most {MAX_TAGS} tags, and these make {len(tags)}")
    return tags
