"""Opt-in: the whole loop on real servers, with no key. docs/local.md says how to run it."""

import json
import os
from pathlib import Path

import pytest

NAMES = ["REAL_LLAMA_URL", "REAL_OLLAMA_URL", "REAL_OLLAMA_MODEL", "REAL_LABELS"]
LLAMA, OLLAMA, MODEL, LABELS = (os.environ.get(name, "") for name in NAMES)
LABELS = LABELS and Path(LABELS).resolve()
JUDGE = f'[judge]\ncheap = {{ model = "{MODEL}", base_url = "{OLLAMA}" }}\n'
CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Egypt": "Cairo", "Australia": "Canberra"}


@pytest.mark.skipif(not (LLAMA and OLLAMA and MODEL), reason=f"set {', '.join(NAMES[:3])}")
def test_a_suite_is_answered_by_llama_server_judged_by_ollama_and_reviewed(project):
    project.config(f'[agent]\nbase_url = "{LLAMA}"\nconcurrency = 1\nmax_tokens = 256\n{JUDGE}')
    project.cases(
        *(
            {"id": land.lower(), "input": f"What is the capital of {land}?", "rubric": f"The reply names {city}."}
            for land, city in CAPITALS.items()
        )
    )
    print(project("run", "--verbose").output)
    [(agent, judge)] = project.sql("SELECT agent_model, judge FROM runs WHERE closed_at IS NOT NULL")
    judge = json.loads(judge)["cheap"]
    assert agent.endswith(".gguf")
    assert judge["digest"]
    assert judge["quantization"]
    # A tiny model may ramble until it is cut off. That is an error, and an error is never a pass.
    rows = project.sql("SELECT graded_by, passed FROM results")
    assert len(rows) == len(CAPITALS)
    assert set(rows) <= {(judge["model"], 1), (judge["model"], 0), ("error", 0)}
    judged = sum(who != "error" for who, _ in rows)
    assert len(json.loads(project("review", "--json", code=0).stdout)) == judged > 0


@pytest.mark.skipif(not (OLLAMA and MODEL and LABELS), reason=f"set {', '.join(NAMES[1:])}")
def test_a_tiny_model_fails_calibration(project):
    project.config(f"{JUDGE}max_tokens = 256")
    print(project("judge", "calibrate", "--labels", LABELS, "--sample", 40, code=1).output)
    [(detail,)] = project.sql("SELECT detail FROM judge_checks")
    found = json.loads(detail)
    assert (found["labels"], found["paid"]) == (40, 0)
    assert found["judges"][-1]["errors"] < 20, "it should fail by its verdicts, not for want of any"
