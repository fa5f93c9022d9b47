"""The shape of an event, before and after cleaning. docs/api.md says what each field means."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, NotRequired, TypedDict, TypeVar, cast

JSONObject = dict[str, Any]
"""JSON that another program wrote, whose shape nothing has checked yet."""

Outcome = Literal["done", "denied", "interrupted", "unfinished", "failed", "died"]


class PlanStep(TypedDict):
    text: str
    state: Literal["pending", "active", "done"]
    id: NotRequired[str]


class FileChange(TypedDict):
    path: str
    diff: NotRequired[str]


class AgentTotal(TypedDict):
    """What an agent says that one model has cost so far, and for how much work."""

    model: str
    cost: float
    input: NotRequired[int]
    output: NotRequired[int]
    cacheRead: NotRequired[int]
    cacheWrite: NotRequired[int]
    cacheWrite1h: NotRequired[int]
    searches: NotRequired[int]


class ProcessFact(TypedDict):
    pid: int
    seen: float
    namespace: NotRequired[str | None]


class RunSpan(TypedDict):
    since: float
    until: NotRequired[float]


class AnswerFact(TypedDict):
    decision: Literal["allow", "deny"]
    by: NotRequired[str]


class WindowFact(TypedDict, total=False):
    """The context window that an agent gives a model. With no `tokens`, an earlier statement no longer holds."""

    model: str
    tokens: int


class LimitReading(TypedDict):
    """How much of one of a plan's limits was used at the time `at`."""

    source: str
    name: NotRequired[str]
    windowMinutes: int
    usedPercent: float
    resetsAt: NotRequired[float]
    at: float


class CommitFact(TypedDict):
    sha: str
    amends: NotRequired[bool]


class PullRequestLink(TypedDict):
    url: str
    ts: float


class Usage(TypedDict, total=False):
    input: int
    output: int
    cacheRead: int
    cacheWrite: int
    cacheWrite1h: int
    model: str
    cost: float
    request: str


class Facts(TypedDict, total=False):
    pending: bool
    started: float
    outcome: Outcome
    input: str
    child: str
    call: str
    background: int
    plan: list[PlanStep]
    project: str
    host: str
    tty: str
    pane: str
    process: ProcessFact
    standIn: RunSpan
    copied: bool
    hook: str
    answer: AnswerFact
    rank: int
    requests: int
    usageOf: Literal["side", "sum"]
    window: WindowFact
    limits: list[LimitReading]
    files: list[FileChange]
    exitCode: int
    detached: bool
    folder: str
    commit: CommitFact
    pullRequest: str
    linkedPullRequests: list[PullRequestLink]
    heldUp: bool
    repository: str
    tier: str
    searches: int
    agentCost: float
    agentTotals: list[AgentTotal]
    totalledIn: str
    clockTime: float
    sourceId: str
    unset: list[str]


class Event(TypedDict, total=False):
    """An event that `cleaning.clean` has checked and masked. No value is None.

    It always has `session`. Once it is stored it also has `ts`, `kind` and `summary`, and a reader gets its `seq`.
    """

    session: str
    seq: int
    id: str
    ts: float
    kind: str
    summary: str
    detail: str
    removed: bool
    running: bool
    agent: str
    name: str
    model: str
    task: str
    origin: Literal["person", "unknown"]
    parent: str
    title: str
    cwd: str
    branch: str
    source: str
    tool: str
    file: str
    cmd: str
    diff: str
    ok: bool
    duration: float
    usage: Usage
    facts: Facts
    extra: JSONObject


class RawUsage(TypedDict, total=False):
    input: int
    output: int
    cacheRead: int
    cacheWrite: int
    cacheWrite1h: int | None
    model: str | None
    cost: float | None
    request: str | None


class RawFacts(TypedDict, total=False):
    pending: bool | None
    started: float | None
    outcome: Outcome | None
    input: str | None
    child: str | None
    call: str | None
    background: int | None
    plan: list[PlanStep] | None
    project: str | None
    host: str | None
    tty: str | None
    pane: str | None
    process: ProcessFact | None
    copied: bool | None
    hook: str | None
    answer: AnswerFact | None
    rank: int
    requests: int | None
    usageOf: Literal["side", "sum"] | None
    window: WindowFact | None
    limits: list[LimitReading] | None
    files: list[FileChange] | None
    exitCode: int | None
    detached: bool | None
    folder: str | None
    commit: CommitFact | None
    pullRequest: str | None
    linkedPullRequests: list[PullRequestLink] | None
    heldUp: bool | None
    repository: str | None
    tier: str | None
    searches: int | None
    agentCost: float | None
    agentTotals: list[AgentTotal] | None
    totalledIn: str | None
    clockTime: float | None
    unset: list[str] | None


class RawEvent(TypedDict, total=False):
    """An event as a parser or a hook handler builds it, before cleaning. None means that the field is absent."""

    session: str
    id: str
    ts: float | None
    kind: str
    summary: str | None
    detail: str | None
    removed: bool | None
    running: bool | None
    agent: str | None
    name: str | None
    model: str | None
    task: str | None
    origin: Literal["person", "unknown"] | None
    parent: str | None
    title: str | None
    cwd: str | None
    branch: str | None
    source: str | None
    tool: str | None
    file: str | None
    cmd: str | None
    diff: str | None
    ok: bool | None
    duration: float | None
    usage: RawUsage
    facts: RawFacts


Fields = TypeVar("Fields", bound=Mapping[str, object])


def without(fields: Fields, names: Collection[str]) -> Fields:
    """A copy of an event, its facts or its usage that lacks the named fields."""
    return cast(Fields, {name: value for name, value in fields.items() if name not in names})


def only(fields: Fields, names: Collection[str]) -> Fields:
    """A copy of an event, its facts or its usage that keeps just the named fields."""
    return cast(Fields, {name: value for name, value in fields.items() if name in names})
