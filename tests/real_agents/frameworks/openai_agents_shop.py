"""An OpenAI Agents SDK agent with a subagent. Each argument is one turn of a conversation."""

import subprocess
import sys

from agents import Agent, Runner, function_tool
from openinference.instrumentation import using_session


@function_tool
def run_command(command: str) -> str:
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


@function_tool
def price(item: str) -> str:
    if item != "tea":
        raise LookupError(f"no {item} in stock")
    return "3 euros"


finder = Agent(name="finder", model="gpt-5-mini", tools=[price])
shopper = Agent(name="shopper", model="gpt-5", tools=[run_command, price, finder.as_tool("ask_finder", "Finds.")])

history = []
with using_session("order-7"):
    for prompt in sys.argv[1:]:
        history = Runner.run_sync(shopper, [*history, {"role": "user", "content": prompt}]).to_input_list()
