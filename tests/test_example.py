"""The example agent in evals/, with its cases, baseline and traces."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fakes.server import dead_url
from tracegold.util import files

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(project, monkeypatch):
    shutil.copytree(ROOT / "evals", project.root / "evals", ignore=shutil.ignore_patterns("results.db*"))
    config = (ROOT / files.CONFIG).read_text().replace("8741", dead_url().rpartition(":")[2])
    project.config(config.replace("python3", sys.executable))
    project.commit()
    monkeypatch.setenv("SLIP_RATE", "0")
    return project


def test_every_case_passes_has_a_bill_and_is_in_the_baseline(example):
    results = json.loads(example("run", "--no-judge", "--json", code=0).stdout)["results"]
    assert len(results) >= 20
    assert example.sql("SELECT count(*) FROM results WHERE NOT passed") == [(0,)]
    assert example.sql("SELECT min(cost) > 0, count(*) = count(input_tokens) FROM answers") == [(1, 1)]
    baseline = (example.root / "evals/baseline.json").read_text()
    for case_id, case_hash in example.sql("SELECT case_id, case_hash FROM results"):
        assert any(f'"{case_id}"' in line and case_hash in line for line in baseline.splitlines())
    assert "warning" not in example("lint", code=0).output
    example("redact", "--check", code=0)


def test_the_baseline_excuses_a_slip_and_not_a_steady_one(example, monkeypatch):
    monkeypatch.delenv("SLIP_RATE")
    monkeypatch.setenv("SLIP_SEED", "7")
    assert "FLAKY refund-last-day" in example("run", "--no-judge", code=0).stdout
    monkeypatch.setenv("SLIP_RATE", "1")
    assert "FAIL refund-last-day" in example("run", "--no-judge", "--case", "refund-last-day", code=1).stdout


def test_without_keys_the_sdk_is_not_imported():
    check = "import runpy, sys; runpy.run_path('evals/agent.py'); sys.exit('langfuse' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)


def test_the_sdks_spans_are_read_as_the_conversation_and_match_the_bundled_traces(project, tmp_path):
    fresh = tmp_path / "traces.jsonl"
    subprocess.run([sys.executable, ROOT / "scripts/record_example_traces.py", fresh], check=True)
    assert lasting_fields(fresh) == lasting_fields(ROOT / "evals/traces.jsonl")
    assert "8 of 8 could be read" in project("export", "--from", fresh, code=0).stdout
    shown = project("traces", "6e10d6ed", code=0).stdout
    for part in ["Can I still cancel an order?", "find_customer", "cancel_order", "Order B-7731 is cancelled"]:
        assert part in shown


def lasting_fields(file):
    rows = map(json.loads, file.read_text().splitlines())
    return [[row[field] for field in ("traceId", "sessionId", "type", "name", "input", "output")] for row in rows]


def test_a_run_is_traced_under_its_own_trace_id_before_the_agent_stops(example, serve):
    collector = serve(lambda request: b"")
    keys = {"LANGFUSE_PUBLIC_KEY": "pk-lf-example", "LANGFUSE_SECRET_KEY": "sk-lf-example"}
    os.environ.update(keys, LANGFUSE_BASE_URL=collector.url)
    example("run", "--case", "policy-returns", code=0)
    [request] = collector.requests
    assert request.path == "/api/public/otel/v1/traces"
    [(trace_id,)] = example.sql("SELECT trace_id FROM answers")
    assert bytes.fromhex(trace_id) in gzip.decompress(request.body)
