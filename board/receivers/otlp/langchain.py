"""What is particular to the spans of LangChain and LangGraph, which mark every step alike.

OpenInference, LangSmith and OpenLLMetry each pass on the same metadata, under names of their own.
"""

from board.agents.shared.json_values import as_object, as_text, as_tokens
from board.agents.shared.telemetry import Record

_PREFIXES = ("langsmith.metadata.", "traceloop.association.properties.")
_DEFAULT_NAMES = ("LangGraph", "Runnable", "AgentExecutor")

THREAD_IDS = tuple(f"{prefix}thread_id" for prefix in _PREFIXES)


def is_step(record: Record) -> bool:
    """Whether this is a span of a graph or of one of its steps, and not of a model's or a tool's call."""
    if not record.scope.endswith(("langchain", "langsmith")):
        return False
    kind = record.text("openinference.span.kind", "langsmith.span.kind", "traceloop.span.kind").lower()
    return kind in ("agent", "chain", "workflow", "task") or "gen_ai.workflow.nodes" in record.attributes


def is_graph(record: Record) -> bool:
    """OpenInference marks any step with `agent` in its name as an agent, so its marks cannot be used."""
    if "gen_ai.workflow.nodes" in record.attributes:
        return False  # OpenLLMetry's second span for a graph, which is not always the parent of the steps
    step, name = _metadata(record, "langgraph_node"), _own_name(record)
    is_top = not record.parent or record.text("traceloop.span.kind") == "workflow"
    if is_top or name in (agent_name(record), "LangGraph", "AgentExecutor"):
        return True
    is_outside_or_in_tool = not step or (step == "tools" and not name.startswith(("tools", "Runnable")))
    return is_outside_or_in_tool and "messages" in as_object(record.json("output.value", "gen_ai.completion"))


def graph_name(record: Record) -> str:
    name = _own_name(record)
    return "" if name.startswith(_DEFAULT_NAMES) else name


def agent_name(record: Record) -> str:
    return _metadata(record, "lc_agent_name")


def is_inside_graph(record: Record) -> bool:
    return bool(_metadata(record, "langgraph_node"))


def is_paused(record: Record) -> bool:
    """A step that waits for a person raises an exception, which the graph catches before it ends as if it were done."""
    raised = (event.text("exception.type") for event in record.events if event.name == "exception")
    return any(name.endswith("GraphInterrupt") for name in raised) or (record.error or "").startswith("GraphInterrupt")


def cached_tokens(record: Record, name: str) -> int:
    """LangSmith has these only in its metadata."""
    details = as_object(record.json("langsmith.metadata.usage_metadata")).get("input_token_details")
    return as_tokens(as_object(details).get(name))


def tool_input(given: object) -> object:
    return as_object(given).get("inputs", given) if "input_str" in as_object(given) else given


def tool_result(result: object) -> tuple[object, bool]:
    """The result, and whether it is an error. An error that the model is allowed to see leaves no mark on the span."""
    outer = as_object(as_object(result).get("output")) or as_object(result)
    message = as_object(outer.get("data") or outer.get("kwargs")) or outer
    if message.get("type") == "tool" and "content" in message:
        return message["content"], message.get("status") == "error"
    return result, False


def _own_name(record: Record) -> str:
    return record.text("traceloop.entity.name") or record.name


def _metadata(record: Record, name: str) -> str:
    return record.text(*(prefix + name for prefix in _PREFIXES)) or as_text(
        as_object(record.json("metadata")).get(name)
    )
