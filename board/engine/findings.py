"""What `board doctor` says about the search index, the prices and the logs."""

from collections.abc import AsyncIterator, Iterator

from board.engine.engine import Engine
from board.model.finding import Finding, first_few
from board.model.forwarding import is_forwarded
from board.model.prices import how_to_set_a_price, price_gaps
from board.store.ledger import Ledger
from board.system.time_slice import in_slices


async def findings_of(engine: Engine) -> list[Finding]:
    damaged = [finding async for finding in _damaged_files(engine)]
    return [
        *_index_findings(engine),
        *await _price_findings(engine.registry.ledger),
        *first_few(damaged, "damaged or ignored files"),
    ]


def _index_findings(engine: Engine) -> Iterator[Finding]:
    if failure := engine.index.failure:
        mend = f"Free some space, or make {engine.home.cache} writable."
        yield Finding("problem", f"The search index cannot be written: {failure}.", mend)


async def _price_findings(ledger: Ledger) -> list[Finding]:
    ledger.settle()
    own = (session async for session in in_slices(ledger.sessions()) if not is_forwarded(session))
    tallies = [pair async for session in own for pair in ledger.by_model(session).items()]
    unpriced = sorted({model for model, tally in tallies if tally.unpriced})
    approximate = sorted({model for model, tally in tallies if tally.approximate})
    gaps = price_gaps(unpriced, approximate)
    return [Finding("note", " ".join(gaps), how_to_set_a_price([*unpriced, *approximate][0]))] if gaps else []


async def _damaged_files(engine: Engine) -> AsyncIterator[Finding]:
    registry = engine.registry
    for stem, reason in engine.loader.ignored.items():
        yield Finding("problem", f"{stem!r} in {registry.folder} is passed over: {reason}.", "Rename or remove it.")
    async for session in registry.newest_first_in_slices():
        for text in session.damage():
            yield Finding("problem", f"{session.log.path!r}: {text}", "Mend or remove that part by hand.")
