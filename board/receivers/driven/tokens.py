"""The tokens of a turn, from the running totals that ACP lets an agent tell."""

from board.agents.shared.json_values import as_number
from board.model.event import JSONObject


def totals_in(usage: JSONObject) -> dict[str, int]:
    """Four counts that do not overlap. Agents differ in what theirs include, and only their sum shows it."""
    given, output, thought, read, written, total = (
        min(int(as_number(usage.get(f"{name}Tokens")) or 0), 10**11)
        for name in ("input", "output", "thought", "cachedRead", "cachedWrite", "total")
    )
    if total in (given + output + thought, given + output + thought + read + written):
        output += thought
    if total == given + output:
        given = max(0, given - read - written)
    return {"input": given, "output": output, "cacheRead": read, "cacheWrite": written}


def spent_between(before: dict[str, int], totals: dict[str, int]) -> dict[str, int]:
    """Totals that have fallen were started anew."""
    spent = {name: count - before.get(name, 0) for name, count in totals.items()}
    return totals if min(spent.values()) < 0 else spent
