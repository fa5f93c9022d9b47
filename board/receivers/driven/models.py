"""Which model an agent says that it uses, and which it offers. ACP has an older and a newer way to say so."""

from typing import NamedTuple

from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject

_NO_MODEL = ("default", "auto")


class Choice(NamedTuple):
    current: str
    names: dict[str, str]
    """By id."""
    option: str | None
    """The id of the configuration option that sets it, in the newer way."""

    @property
    def model(self) -> str | None:
        """An id may put a provider before the model's name, while other names are only captions."""
        name = self.names.get(self.current)
        model = name if name and self.current.endswith(f":{name}") else self.current
        return None if model in _NO_MODEL else model or None

    def id_of(self, wanted: str) -> str:
        named = (model_id for model_id, name in self.names.items() if name.casefold() == wanted.casefold())
        return wanted if wanted in self.names else next(named, wanted)


def choice_in(message: JSONObject) -> Choice | None:
    for option in as_objects(message.get("configOptions")):
        if "model" in (option.get("category"), option.get("id")):
            groups = as_objects(option.get("options"))
            offered = [one for group in groups for one in as_objects(group.get("options")) or [group]]
            return Choice(as_text(option.get("currentValue")), _names(offered, "value"), as_text(option.get("id")))
    if models := as_object(message.get("models")):
        offered = as_objects(models.get("availableModels"))
        return Choice(as_text(models.get("currentModelId")), _names(offered, "modelId"), None)
    return None


def _names(offered: list[JSONObject], key: str) -> dict[str, str]:
    return {as_text(one.get(key)): as_text(one.get("name")) for one in offered}
