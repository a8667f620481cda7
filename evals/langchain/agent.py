"""A LangChain agent on a local Ollama model, with a clock and a vowel counter. It knows nothing of tracegold."""

import os
from datetime import datetime

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_ollama import ChatOllama

# The last sentence is a planted flaw: it sends the model to the clock for questions that need none.
PROMPT = (
    "Answer in one short sentence, and write numbers as digits. Use count_vowels to count vowels. "
    "Call current_time first whenever a question mentions hours, minutes or time."
)


@tool
def current_time() -> str:
    """The local time now, as HH:MM."""
    return datetime.now().strftime("%H:%M")


@tool
def count_vowels(text: str) -> int:
    """How many vowels (a, e, i, o, u) a text holds."""
    return sum(letter in "aeiou" for letter in text.lower())


def build_agent():
    model = ChatOllama(model=os.environ.get("OLLAMA_MODEL", "qwen3.5:4b"), temperature=0)
    return create_agent(model, tools=[current_time, count_vowels], system_prompt=PROMPT)
