"""Tells the words that a person typed from what Qwen Code adds to a prompt, or sends by itself."""

from board.agents.shared.envelopes import without_leading_elements
from board.agents.shared.json_values import as_text
from board.model.event import JSONObject

# These stems hold no hash of the text, because a hook's text can differ from the file's. For example, it has a
# placeholder for a long paste. The copies are paired by their time alone.
PROMPT_STEM = "prompt"
ANSWER_STEM = "answer"

_ADDED_AFTER = ("--- Content from referenced files ---", "<qwen:user-prompt-submit-context>")
_AUTOMATIC = ("<task-notification>", "<teammate_message", "<teammate-message")


def typed_text(parts: list[JSONObject]) -> str:
    """Empty if the CLI wrote all of it."""
    texts = (without_leading_elements(as_text(part.get("text")), ("system-reminder",)) for part in parts)
    text = "".join(texts)
    for marker in _ADDED_AFTER:
        text = text.partition(marker)[0]
    return "" if text.lstrip().startswith(_AUTOMATIC) else text.strip()
