"""Reads the values that agents report over ACP in differing ways: their model, their mode and their token counts."""

from typing import NamedTuple

from board.agents.shared.json_values import as_object, as_objects, as_text, as_tokens
from board.model.event import JSONObject, RawUsage

_NO_MODEL = ("default", "auto")


class ModelChoice(NamedTuple):
    """The model that an agent uses, and the models that it offers."""

    current: str
    names: dict[str, str]
    """The offered models' names, by id."""
    option: str | None
    """The id of the configuration option that sets the model. None for an agent with the older `models` field."""

    @property
    def model(self) -> str | None:
        """The model's id, without a `provider:` prefix. A name that is not part of the id is only a caption."""
        name = self.names.get(self.current)
        model = name if name and self.current.endswith(f":{name}") else self.current
        return None if model in _NO_MODEL else model or None

    def id_of(self, wanted: str) -> str:
        named = (model_id for model_id, name in self.names.items() if name.casefold() == wanted.casefold())
        return wanted if wanted in self.names else next(named, wanted)


class ModeChoice(NamedTuple):
    """The mode that decides what an agent asks permission for, and the modes that it offers."""

    current: str
    offered: tuple[str, ...]
    option: str | None
    """The id of the configuration option that sets the mode. None for an agent with the older `modes` field."""


def model_choice_in(message: JSONObject) -> ModelChoice | None:
    if option := _config_option(message, "model"):
        return ModelChoice(*option)
    if models := as_object(message.get("models")):
        offered = as_objects(models.get("availableModels"))
        return ModelChoice(as_text(models.get("currentModelId")), _names(offered, "modelId"), None)
    return None


def mode_choice_in(message: JSONObject) -> ModeChoice | None:
    if option := _config_option(message, "mode"):
        current, names, option_id = option
        return ModeChoice(current, tuple(names), option_id)
    if modes := as_object(message.get("modes")):
        offered = _names(as_objects(modes.get("availableModes")), "id")
        return ModeChoice(as_text(modes.get("currentModeId")), tuple(offered), None)
    return None


def _config_option(message: JSONObject, category: str) -> tuple[str, dict[str, str], str] | None:
    """The option's current value, the names of the values that it offers, and its id."""
    for option in as_objects(message.get("configOptions")):
        if category in (option.get("category"), option.get("id")):
            groups = as_objects(option.get("options"))
            offered = [one for group in groups for one in as_objects(group.get("options")) or [group]]
            return as_text(option.get("currentValue")), _names(offered, "value"), as_text(option.get("id"))
    return None


def _names(offered: list[JSONObject], key: str) -> dict[str, str]:
    return {as_text(one.get(key)): as_text(one.get("name")) for one in offered}


def token_totals(usage: JSONObject) -> dict[str, int]:
    """Four counts that do not overlap. Agents differ in what their counts include, and only the total shows how."""
    given, output, thought, read, written, total = (
        min(as_tokens(usage.get(f"{name}Tokens")), 10**11)
        for name in ("input", "output", "thought", "cachedRead", "cachedWrite", "total")
    )
    if total in (given + output + thought, given + output + thought + read + written):
        output += thought
    if total == given + output:
        given = max(0, given - read - written)
    return {"input": given, "output": output, "cacheRead": read, "cacheWrite": written}


def tokens_between(before: dict[str, int], totals: dict[str, int]) -> RawUsage:
    """The tokens of one turn, from two running totals. If a total has fallen, the agent started counting again."""
    spent = {name: count - before.get(name, 0) for name, count in totals.items()}
    if min(spent.values()) < 0:
        spent = totals
    return RawUsage(
        input=spent["input"], output=spent["output"], cacheRead=spent["cacheRead"], cacheWrite=spent["cacheWrite"]
    )
