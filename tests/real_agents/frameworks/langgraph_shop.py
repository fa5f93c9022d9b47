"""A LangGraph agent with a subagent. Each argument is one turn of a conversation."""

import subprocess
import sys

from langchain.agents import create_agent
from langchain_core.tools import ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver


@tool
def run_command(command: str) -> str:
    """Runs a shell command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


@tool
def price(item: str) -> str:
    """Gives an item's price."""
    if item != "tea":
        raise ToolException(f"no {item} in stock")
    return "3 euros"


@tool
def ask_finder(question: str) -> str:
    """Finds things."""
    return finder.invoke({"messages": [("user", question)]})["messages"][-1].content


price.handle_tool_error = True
finder = create_agent(ChatOpenAI(model="gpt-5-mini"), [price], name="finder")
tools = [run_command, price, ask_finder]
shopper = create_agent(ChatOpenAI(model="gpt-5"), tools, name="shopper", checkpointer=InMemorySaver())

for prompt in sys.argv[1:]:
    shopper.invoke({"messages": [("user", prompt)]}, {"configurable": {"thread_id": "order-7"}})
