"""The fields of a transcript's line that the parser reads. Decoding skips all others.

A field of a stated type is empty if the line lacks it or gives another type. `Any` marks a field that is seldom read,
or whose type varies, and which its reader must check.
"""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET

from board.agents.shared.json_values import TOO_LARGE, as_text
from board.model.event import JSONObject

_Count = Annotated[int, msgspec.Meta(ge=0, lt=TOO_LARGE)] | None


class CacheWrites(msgspec.Struct, frozen=True, gc=False):
    ephemeral_1h_input_tokens: _Count = 0


class ServerTools(msgspec.Struct, frozen=True, gc=False):
    web_search_requests: _Count = 0


class Tokens(msgspec.Struct, frozen=True, gc=False):
    input_tokens: _Count = 0
    output_tokens: _Count = 0
    cache_read_input_tokens: _Count = 0
    cache_creation_input_tokens: _Count = 0
    cache_creation: CacheWrites | None = None


class Usage(Tokens, frozen=True, gc=False):
    server_tool_use: ServerTools | None = None
    speed: str | None = None
    service_tier: str | None = None
    iterations: Any = None


class MessageHeader(msgspec.Struct, frozen=True, gc=False):
    id: str = ""
    model: str = ""
    stop_reason: str | None = None
    usage: Usage = Usage()


class Message(MessageHeader, frozen=True, gc=False):
    content: Any = None


class MessageLine(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """What is read of a line that a `progress` line repeats."""

    type: str = ""
    uuid: Any = None
    timestamp: Any = None
    request_id: str = ""
    message: MessageHeader = MessageHeader()

    @property
    def key(self) -> str:
        """Tells this line from the others."""
        return as_text(self.uuid or self.timestamp)


class Progress(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    agent_id: str = ""
    hook_event: str = ""
    message: MessageLine | None = None


class Line(MessageLine, frozen=True, gc=False, rename="camel"):
    message: Message = Message()
    # Where the line belongs
    parent_uuid: Any = ""
    is_sidechain: Any = UNSET
    cwd: str = ""
    session_id: Any = None
    git_branch: str = ""
    agent_id: str = ""
    forked_from: Any = UNSET
    entrypoint: str = ""
    team_name: str = ""
    agent_name: str = ""
    # Results
    tool_use_result: Any = None
    tool_call_ended: Any = None
    tool_denial_kind: Any = None
    permission_decision: Any = None
    # Prompts and replies
    is_meta: Any = None
    origin: Any = None
    prompt_source: Any = None
    command_mode: Any = None
    is_compact_summary: Any = None
    is_api_error_message: Any = None
    is_aborted_mid_stream: Any = None
    attachment: Any = None
    # Progress
    data: Progress = Progress()
    parent_call: str = msgspec.field(default="", name="parentToolUseID")
    tool_use_id: str = ""
    # Notices, the queue and retries
    subtype: str = ""
    content: Any = None
    compact_metadata: Any = None
    operation: str = ""
    reason: str = ""
    id: str = ""
    request_digest: str = ""
    query_source: str = ""
    error: Any = None
    retry_attempt: _Count = 0
    max_retries: _Count = 0
    # Titles, links and costs
    custom_title: str = ""
    ai_title: str = ""
    summary: str = ""
    leaf_uuid: str = ""
    pr_url: str = ""
    model_usage: Any = None
    has_unknown_model_cost: Any = None

    @property
    def sender(self) -> JSONObject:
        """The fields that say who sent a prompt, under the names that an attachment gives them too."""
        return {
            "origin": self.origin,
            "promptSource": self.prompt_source,
            "commandMode": self.command_mode,
            "isMeta": self.is_meta,
        }
