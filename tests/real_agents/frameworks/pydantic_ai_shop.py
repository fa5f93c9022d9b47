"""A pydantic-ai agent with a subagent. Each argument is one turn of a conversation."""

import subprocess
import sys

from pydantic_ai import Agent, ModelRetry

finder = Agent("openai-chat:gpt-5-mini", name="finder")
shopper = Agent("openai-chat:gpt-5", name="shopper")


@shopper.tool_plain
def run_command(command: str) -> str:
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


@finder.tool_plain
@shopper.tool_plain
def price(item: str) -> str:
    if item != "tea":
        raise ModelRetry(f"no {item} in stock")
    return "3 euros"


@shopper.tool_plain
async def ask_finder(question: str) -> str:
    return (await finder.run(question)).output


history = []
for prompt in sys.argv[1:]:
    history = shopper.run_sync(prompt, message_history=history).all_messages()
