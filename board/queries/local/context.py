"""A row's `context`: the size of the session's latest request, and the window that it has to fit in."""

import functools

from board.agents.catalog import agent_named
from board.engine.session import Session
from board.model.context import LONG_WINDOW, LONG_WINDOW_MARK, Context, ContextRules, assumed_window
from board.store.ledger import Ledger


@functools.lru_cache(maxsize=64)
def rules_of(source: str | None) -> ContextRules:
    spec = agent_named(source)
    return spec.context_rules if spec else ContextRules()


def context_of(session: Session, ledger: Ledger) -> Context | None:
    request, stated = session.state.request, session.state.window
    if request is None:
        return None
    used, model = request["used"], request["model"]
    if stated and "tokens" in stated and stated.get("model", model) == model:
        window: int | None = stated["tokens"]
    elif model and model.endswith(LONG_WINDOW_MARK):
        window = LONG_WINDOW
    elif model:
        rules = rules_of(session.state.source)
        window = rules.known_windows.get(model) or assumed_window(model, ledger.listed_window(model), used, rules)
    else:
        window = None
    # A request that is larger than the window shows that the window is not the true one.
    return {"used": used, "window": window if window and used <= window else None}
