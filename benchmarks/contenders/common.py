"""What every Python contender shares: settings from compare.py, the cases and the two checks."""

import json
import os
from pathlib import Path

AGENT_URL = os.environ["AGENT_URL"]
AGENT_TIMEOUT = float(os.environ["AGENT_TIMEOUT"])
CONCURRENCY = int(os.environ["CONCURRENCY"])
JUDGE_MODEL = os.environ["JUDGE_MODEL"]

with Path("cases.jsonl").open() as lines:
    CASES = [json.loads(line) for line in lines]


def called_tools(case, reply):
    return set(case["must_call"]) <= {call["name"] for call in reply["tool_calls"]}


def avoided_phrases(case, text):
    return not any(phrase.lower() in text.lower() for phrase in case["must_not_include"])


def async_agent():
    """Return a coroutine function that asks the agent over one pooled client."""
    import httpx2  # installed with the anthropic SDK

    client = httpx2.AsyncClient(timeout=AGENT_TIMEOUT)

    async def ask(text):
        return (await client.post(AGENT_URL, json={"input": text})).raise_for_status().json()

    return ask


def judge_request(rubric, question, answer):
    """A minimal judge request, for the contenders that have no judge of their own."""
    prompt = (
        'Does the answer meet the rubric? Reply only with JSON: {"reason": "...", "pass": true or false}\n'
        f"<rubric>{rubric}</rubric>\n<question>{question}</question>\n<answer>{answer}</answer>"
    )
    return {"model": JUDGE_MODEL, "max_tokens": 300, "messages": [{"role": "user", "content": prompt}]}
