"""The protocol by which a board copies its sessions to another board. docs/forwarding.md is its reference.

It is public. A field may be added within a version if it has a default, since both sides ignore unknown fields.
`receiving.py` has the rules that every receiver applies.
"""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from board.model.event import PlanStep
from board.model.outcome import TurnOutcome
from board.model.status import Status

VERSION = 1
PATH = "/api/forward"
"""`POST` takes a `Batch` and answers with a `Reply`. `GET`, with `home` and `after`, answers with `Holdings`."""

HEARTBEAT_SECONDS = 5
SILENT_AFTER = 30
"""A receiver that has had no batch from a home for this long, by its own clock, shows its live rows as quiet."""

MAX_BATCH_BYTES = 16 << 20
"""Both as it is sent and once it is unpacked."""
MAX_UPDATES = 500
MAX_LINES = 20_000
MAX_REQUESTS = 20_000
"""These two count for one update."""
MAX_LINE_BYTES = 4 << 20
MAX_NAME_CHARS = 500
"""A receiver cuts names, such as a project's or a model's, to this length."""
HOLDINGS_A_PAGE = 2000

ID_PREFIX = "fwd-"
_FORWARDED_ID = re.compile(ID_PREFIX + "[0-9a-f]{24}")

Share = Literal["all", "numbers"]
Verdict = Literal["passed", "failed", "unknown", "stale"]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Seq = Annotated[int, Meta(ge=0, lt=2**31)]
Tokens = Annotated[int, Meta(ge=0, le=10**12)]
Time = Annotated[float, Meta(ge=0, le=32_503_680_000)]
Amount = Annotated[float, Meta(ge=0, le=1e18)]
Tag = Annotated[str, Meta(pattern=r"\A[0-9A-Za-z._-]{0,64}\Z")]
"""A value that the sender chooses, and that a receiver only stores and compares."""


def is_forwarded(session_id: str) -> bool:
    """Whether this is the id that a receiver gave to another board's session."""
    return session_id.startswith(ID_PREFIX) and _FORWARDED_ID.fullmatch(session_id) is not None


class _Message(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class Spent(_Message):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    cost: Amount | None = None
    unpriced: Count = 0
    approximate: Count = 0


class Changed(_Message):
    files: Count = 0
    added: Count = 0
    removed: Count = 0


class Suite(_Message):
    """The latest run of one test runner in one folder. `session` and `seq` name its event."""

    result: Verdict
    runner: str
    folder: str
    session: str
    seq: Seq
    is_partial: bool = False
    is_edited_since: bool = False


class Notice(_Message):
    """One of a row's warnings. A receiver leaves out the kinds that it does not know."""

    kind: str
    text: str


class Summary(_Message):
    """What the home says of a session. A receiver shows it as told, and decides none of it again.

    The first group of fields means what it means in a row. A field that is withheld has its default.
    """

    label: str
    status: Status
    agent_id: str | None = None
    agent_name: str | None = None
    agent_model: str | None = None
    task: str | None = None
    outcome: TurnOutcome | None = None
    running: str | None = None
    waiting_for: str | None = None
    question: str | None = None
    count: Seq = 0
    started: Time | None = None
    last: Time | None = None
    last_kind: str | None = None
    last_summary: str | None = None
    title: str | None = None
    parent: str | None = None
    source: str | None = None
    host: str | None = None
    cwd: str | None = None
    project: str | None = None
    branch: str | None = None
    tags: Annotated[list[str], Meta(max_length=100)] = []
    ticket: str | None = None
    warnings: Annotated[list[Notice], Meta(max_length=100)] = []

    share: Share = "numbers"
    lines: Seq = 0
    """How many lines the log has at home. The receiver has fewer while it catches up."""
    is_identified: bool = False
    """Whether it is known who opened the session. With no `agent_id`, a person did."""
    is_title_given: bool = False
    """Whether the owner gave the title, so that no line holds it."""
    status_since: Time = 0
    last_active: Time = 0
    """Its place in a listing."""
    activity_kind: str = "other"
    activity: str = ""
    """What it is doing, or how it left off."""
    wait: dict[str, Any] | None = None
    """While it waits, the event that it waits on. Only `summary` is always there."""
    wait_seq: Seq | None = None
    """Tells one wait from the next, as `turn` does for finished turns."""
    turn: Seq | None = None
    plan: Annotated[list[PlanStep], Meta(max_length=1000)] = []
    spent: Spent = field(default_factory=Spent)
    changed: Changed = field(default_factory=Changed)
    context_used: Count | None = None
    context_window: Count | None = None
    models: Annotated[list[str], Meta(max_length=1000)] = []
    project_path: str | None = None
    """The `project` filter also knows a project by its folder."""
    counted_tags: Annotated[list[str], Meta(max_length=100)] = []
    """The tags under which filters and usage count it: its own, and its root's."""
    events_per_minute: Annotated[list[Count], Meta(max_length=20)] = []
    """For the 20 minutes up to the one that holds `last`."""
    waits: list[tuple[Count, Amount]] = []
    """The start of a quarter of an hour, and the seconds of the answered waits that began in it."""
    active_periods: list[tuple[Time, Time]] = []
    """The first and last event of each stretch of activity, oldest first."""
    commits: list[str] = []
    """The hashes of the commits that it made, without those that it copied from another session."""
    copied_git: list[tuple[Seq, Seq]] = []
    """The commits and pull requests that belong to another session: an event's seq, and the step of its command."""

    # These cover the session together with its subagents.
    spent_with_subagents: Spent = field(default_factory=Spent)
    changed_with_subagents: Changed = field(default_factory=Changed)
    tests: Verdict | Literal["none"] | None = None
    """`none`: files were edited, and no test ran."""
    suites: Annotated[list[Suite], Meta(max_length=100)] = []
    """Worst first. It is empty where only numbers are shared."""

    root: str | None = None
    """The root of its family. None for a root, and only a root has the next three fields."""
    group: Literal["blocked", "working", "done", "earlier"] = "earlier"
    is_dismissed: bool = False
    finished_at: Time | None = None


class PricedRequest(msgspec.Struct, array_like=True, gc=False):
    """A model request that the home counts for this session, at the home's price."""

    seq: Seq
    model: str
    ts: Time
    input: Tokens
    output: Tokens
    cache_read: Tokens
    cache_write: Tokens
    nano_cost: Annotated[int, Meta(ge=0, le=10**15)] | None
    """In billionths of a dollar. None where the model has no price."""
    is_approximate: bool


class Requests(_Message):
    """Replaces all of a session's requests with a seq past `after`. Their lines may not have been sent yet."""

    checksum: Tag
    items: Annotated[list[PricedRequest], Meta(max_length=MAX_REQUESTS)] = []
    """By rising seq."""
    after: Seq = 0
    follows: Tag = ""
    """Unless `after` is 0, the change applies only where the receiver holds this checksum."""


class Update(_Message):
    """What is new in one session. A part that is left out stays as the receiver has it."""

    session: str
    """The session's id at home."""
    generation: Tag = ""
    """A new one makes the receiver drop all that it had of the session."""
    first_line: Annotated[int, Meta(ge=1, lt=2**31)] = 1
    lines: Annotated[list[msgspec.Raw], Meta(max_length=MAX_LINES)] = []
    """The log's lines, one for one. A line that holds no event is `null`."""
    summary: Summary | None = None
    summary_checksum: Tag = ""
    requests: Requests | None = None
    is_gone: bool = False


class Batch(_Message):
    """The body of a `POST`, as JSON in gzip. One with no updates is a heartbeat."""

    version: int
    home: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    host: str
    """The name of the sending machine."""
    updates: list[msgspec.Raw] = []
    """Each is an `Update`. They are decoded one by one, so that a bad one costs no other."""


class Held(_Message):
    """What a receiver has of one session."""

    session: str
    """The session's id at home."""
    generation: Tag = ""
    lines: Seq = 0
    summary_checksum: Tag = ""
    requests_checksum: Tag = ""
    is_unwanted: bool = False
    """The session was deleted at the receiver, which takes no more of it. The sender still says when it is gone."""


class Receipt(_Message):
    """The answer to one update."""

    session: str
    held: Held | None = None
    """What the receiver has after the update. None if it has nothing."""
    refused: str | None = None
    """Why the update broke a rule. The sender shows this to its owner."""


class Reply(_Message):
    counter: Count
    """Rises by exactly one with each batch from this home that has updates, this one included.

    Any other value tells the sender that the receiver has lost or gained something, and it then asks for the holdings.
    """
    receipts: list[Receipt] = []


class Holdings(_Message):
    """One page of what a receiver has from one home of one owner."""

    version: int
    owner: str
    counter: Count
    """As in a `Reply`. It is read before the sessions are."""
    sessions: list[Held] = []
    next: str | None = None
    """The value of `after` for the next page."""
    keeps_since: Time | None = None
    """A receiver with a retention wants no session whose last activity is earlier."""
