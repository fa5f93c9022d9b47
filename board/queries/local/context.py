"""A row's `context`: the size of the session's latest request, and the window that it has to fit in."""

from board.agents.catalog import context_rules
from board.engine.session import Session
from board.model.context import LONG_WINDOW, LONG_WINDOW_MARK, Context, assumed_window
from board.store.ledger import Ledger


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
        rules = context_rules(session.state.source)
        window = rules.known_windows.get(model) or assumed_window(model, ledger.listed_window(model), used, rules)
    else:
        window = None
    # A request that is larger than the window shows that the window is not the true one.
    return {"used": used, "window": window if window and used <= window else None}
