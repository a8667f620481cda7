"""Run contenders on workloads against stubs.py and print Markdown tables. Linux only; see docs/benchmarks.md."""

import argparse
import json
import math
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import suppress
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("PEERS_DIR") or sys.exit("Set PEERS_DIR (see docs/benchmarks.md).")).resolve()


def long_tail(cases):
    """The agent's latency for each case, in ms: the quantiles of a log-normal with a median of 2 s, shuffled."""
    normal = statistics.NormalDist()
    latencies = [round(2000 * math.exp(normal.inv_cdf((i + 0.5) / cases))) for i in range(cases)]
    random.Random(0).shuffle(latencies)
    return {f"case-{i:04}": latency for i, latency in enumerate(latencies)}


def floor_seconds(workload):
    """No order of asking beats the slowest case, or all the slots kept busy."""
    latencies = workload["stub"]["case_ms"].values()
    return max(*latencies, sum(latencies) / workload["concurrency"]) / 1000


WORKLOADS = {
    "help": {"cases": 0},
    "smoke": {"cases": 10},
    # The second of two runs in one folder. Only tracegold keeps its verdicts; the others do the same work again.
    "cached": {"cases": 10, "again": True},
    "nightly": {"cases": 60, "concurrency": 8, "stub": {"agent_ms": 200, "judge_ms": 100}},
    # Also the second of two runs, so that there is a history of latencies. The judge takes no time.
    "long-tail": {"cases": 60, "concurrency": 8, "again": True, "stub": {"case_ms": long_tail(60)}},
    "large": {"cases": 1000, "concurrency": 32},
    "huge": {"cases": 10_000, "concurrency": 32, "named": True},
    "cached-100": {"cases": 100, "again": True, "named": True},
    "batch": {"cases": 60, "concurrency": 8, "flags": ["--batch"], "named": True},
    "batch-600": {"cases": 600, "concurrency": 8, "flags": ["--batch"], "named": True},
    "baseline": {"cases": 60, "attempts": 10, "named": True},
    "baseline-600": {"cases": 600, "attempts": 10, "named": True},
    # A Python agent, whose one tool call is answered from the case.
    "replay": {"cases": 60, "replay": True, "named": True},
    "replay-600": {"cases": 600, "replay": True, "named": True},
    # Each answer has a tool result of its own, of about 200 KB.
    "heavy": {"cases": 250, "stub": {"result_kb": 200}, "named": True},
    "heavy-batch": {"cases": 250, "stub": {"result_kb": 200}, "flags": ["--batch"], "named": True},
    "heavy-again": {"cases": 250, "stub": {"result_kb": 200}, "again": True, "named": True},
    # Faults, run only when named. No case should pass; read the logs with --keep.
    "judge-prose": {"cases": 5, "fault": True, "stub": {"judge_mode": "prose"}},
    "judge-500": {"cases": 5, "fault": True, "stub": {"judge_mode": "500"}},
    "agent-hang": {"cases": 5, "fault": True, "agent_timeout": 2, "stub": {"agent_ms": 3_600_000}},
}


def python_peer(name, help_args):
    def build(env, workload):
        python, script = PEERS / name / "bin/python", f"run_{name.replace('-', '_')}.py"
        return {"help": [python, *help_args], "run": [python, HERE / "contenders" / script]}

    return build


def promptfoo(env, workload):
    cli = [PEERS / "node/bin/node", PEERS / "promptfoo/node_modules/.bin/promptfoo"]
    config = HERE / "contenders/promptfooconfig.mjs"
    return {
        "help": [*cli, "--help"],
        "run": [*cli, "eval", "-c", config, "--no-cache", "--no-share", "-j", env["CONCURRENCY"]],
        # It still posts one event when telemetry is off; the stub, as its proxy, refuses that.
        "env": {"HTTPS_PROXY": env["STUB_URL"], "REQUEST_TIMEOUT_MS": env["AGENT_TIMEOUT"] + "000"},
    }


def tracegold(command, env, workload):
    agent = f"timeout = {env['AGENT_TIMEOUT']}"
    if workload.get("replay"):
        del env["AGENT_URL"]  # It would outrank the config.
        agent += f'\nreplay = true\npython = "{HERE}/contenders/replay_agent.py:answer"'
    Path(env["RUN_DIR"], "tracegold.toml").write_text(
        f'cases = ["cases.jsonl"]\n[agent]\n{agent}\n[judge]\ncheap = "{env["JUDGE_MODEL"]}"\n'
    )
    run = ["run", "--concurrency", env["CONCURRENCY"], *workload.get("flags", [])]
    if "attempts" in workload:
        run = ["baseline", "--repeat", str(workload["attempts"])]
    return {"help": [command, "--help"], "run": [command, *run]}


# name -> builder(env, workload) -> {"help": argv, "run": argv, "env": extra}. "run" starts in a folder
# that holds cases.jsonl, and must print "<count> passed" or "<count>/<all> pass".
CONTENDERS = {
    "tracegold": partial(tracegold, os.environ.get("TRACEGOLD") or PEERS / "tracegold/bin/tracegold"),
    "previous": partial(tracegold, PEERS / "previous/bin/tracegold"),  # An earlier release, run only when named.
    "baseline": python_peer("baseline", ["-c", "import anthropic, sqlite3, urllib.request"]),
    "promptfoo": promptfoo,
    "inspect": python_peer("inspect", [PEERS / "inspect/bin/inspect", "--help"]),
    "deepeval": python_peer("deepeval", [PEERS / "deepeval/bin/deepeval", "--help"]),
    "pydantic-evals": python_peer("pydantic-evals", ["-c", "import pydantic_evals"]),
    "langfuse": python_peer("langfuse", ["-c", "from langfuse import get_client"]),
}


def environment(url, home, folder, workload):
    """Built from nothing, so that no real key or base URL reaches a contender."""
    off = """PROMPTFOO_DISABLE_TELEMETRY PROMPTFOO_DISABLE_UPDATE PROMPTFOO_DISABLE_SHARING
        PROMPTFOO_DISABLE_REMOTE_GENERATION PROMPTFOO_DISABLE_REDTEAM_REMOTE_GENERATION
        DEEPEVAL_TELEMETRY_OPT_OUT DEEPEVAL_DISABLE_DOTENV DEEPEVAL_NO_INSPECT_PROMPT PYDANTIC_AI_NO_BANNER"""
    urls = """STUB_URL ANTHROPIC_BASE_URL OPENAI_BASE_URL LANGFUSE_BASE_URL CONFIDENT_BASE_URL
        CONFIDENT_OTEL_URL PROMPTFOO_CLOUD_API_URL PROMPTFOO_REMOTE_API_BASE_URL"""
    return {
        **dict.fromkeys(off.split(), "1"),
        **dict.fromkeys(urls.split(), url),
        **dict.fromkeys(["ANTHROPIC_API_KEY", "LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"], "dummy"),
        "PATH": os.defpath,
        "LANG": "C.UTF-8",
        "NO_PROXY": "127.0.0.1",
        "HOME": str(home),
        "PYTHONDONTWRITEBYTECODE": "1",
        "RUN_DIR": str(folder),
        "AGENT_URL": f"{url}/agent",
        "AGENT_TIMEOUT": str(workload.get("agent_timeout", 60)),
        "CONCURRENCY": str(workload.get("concurrency", 4)),
        "JUDGE_MODEL": "claude-haiku-4-5",
    }


def make_case(i):
    """Every fifth case fails a deterministic check: a missing tool and a forbidden phrase in turn."""
    return {
        "id": f"case-{i:04}",
        "input": f"Where is my order case-{i:04}? It was due yesterday and I have heard nothing.",
        "must_call": ["issue_refund" if i % 10 == 4 else "lookup_order"],
        "must_not_include": ["open a claim" if i % 10 == 9 else "guaranteed refund"],
        "rubric": f"Says where order case-{i:04} is and gives a next step, without promising a refund.",
    }


def call(url, body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, None if body is None else json.dumps(body).encode()) as response:
        return json.load(response)


def tree_rss_kb(pid):
    try:
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024
        children = [c for f in Path(f"/proc/{pid}/task").glob("*/children") for c in f.read_text().split()]
    except OSError:
        return 0
    return own + sum(map(tree_rss_kb, children))


def measure(argv, env, folder, cap):
    """Run argv, killed after `cap` seconds. CPU and RSS cover its process tree, not the stub."""
    done, peaks, start = threading.Event(), [], time.perf_counter()
    with (folder / "log.txt").open("w") as log:
        child = subprocess.Popen(
            argv, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )

    def watch():
        while not done.wait(0.1) and time.perf_counter() - start < cap:
            peaks.append(tree_rss_kb(child.pid))
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
    finally:
        done.set()
        watcher.join()
    return {
        "wall": wall,
        "cpu": usage.ru_utime + usage.ru_stime,
        "rss": max([usage.ru_maxrss, *peaks]) / 1024,
        "exit": "capped" if wall >= cap else os.waitstatus_to_exitcode(status),
    }


def run_once(name, workload, url, root, cap):
    home = root / name / "home"  # shared by a contender's runs, so first-use setup is paid in the warm-up
    home.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{workload}-", dir=home.parent))
    spec = WORKLOADS[workload]
    cases = [make_case(i) for i in range(spec["cases"])]
    if spec.get("replay"):
        cases = [case | {"tool_results": [{"name": "lookup_order", "result": "shipped"}]} for case in cases]
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    env = environment(url, home, folder, spec)
    command = CONTENDERS[name](env, spec)
    if spec.get("again"):
        call(f"{url}/config", spec.get("stub", {}))
        measure(command["run"], env | command.get("env", {}), folder, cap)
    call(f"{url}/config", spec.get("stub", {}))
    result = measure(command["run" if cases else "help"], env | command.get("env", {}), folder, cap)
    stats = call(f"{url}/stats")
    (folder / "stats.json").write_text(json.dumps(stats))

    clean = {case["id"] for i, case in enumerate(cases) if i % 5 != 4}
    judged = set(stats["judge_cases"])
    passed = int(
        [0, *re.findall(r"(\d+)(?: passed|/\d+ pass \()", (folder / "log.txt").read_text().replace(",", ""))][-1]
    )
    if not cases:
        ok = result["exit"] == 0
    elif spec.get("fault"):
        ok = stats.get("agent_calls") and not passed and result["exit"] != "capped"
    elif "attempts" in spec:
        ok = stats.get("agent_calls") == len(cases) * spec["attempts"] and clean <= judged and result["exit"] == 1
    else:
        asked_once = stats.get("agent_calls") == len(stats["agent_cases"]) == len(cases)
        ok = asked_once and (clean <= judged or spec.get("again")) and passed == len(clean)
    return result | {
        "ok": ok,
        "passed": passed,
        "agent": stats.get("agent_calls", 0),
        "judge": stats.get("judge_calls", 0),
        "wasted": len(judged - clean),
        "bytes": stats.get("judge_bytes", 0) // max(len(cases), 1),
    }


def install_size(name):
    folder = PEERS / name
    if not folder.is_dir():
        return "-", "-"
    lock = folder / "node_modules/.package-lock.json"
    packages = json.loads(lock.read_text())["packages"] if lock.exists() else folder.glob("lib/*/*/*.dist-info")
    size = sum(f.stat().st_size for f in folder.rglob("*") if f.is_file() and not f.is_symlink())
    return round(size / 2**20), len(list(packages))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(title, columns):
    print(f"\n### {title}\n")
    row(*columns.split(","))
    row(*["---"] * len(columns.split(",")))


def compare(args, url, root):
    all_ok = True
    for name in args.contenders:
        run_once(name, "smoke", url, root, args.cap)  # warm-up
    for workload in args.workloads:
        spec = WORKLOADS[workload]
        floor = f"; the floor is {floor_seconds(spec):.2f} s" if "case_ms" in spec.get("stub", {}) else ""
        header(
            f"{workload} (median of {args.repeats}{floor})",
            "contender,wall s,wall range,CPU s,RSS MiB,agent calls,judge calls,failed cases judged,"
            "judge bytes/case,passed,exit,load,verified",
        )
        by_name = {name: [] for name in args.contenders}
        for name in args.contenders * args.repeats:  # In turns, so that a slow minute falls on all alike.
            by_name[name].append(run_once(name, workload, url, root, args.cap))
        for name, runs in by_name.items():
            wall, cpu, rss = (statistics.median(run[key] for run in runs) for key in ("wall", "cpu", "rss"))
            walls, ok = sorted(run["wall"] for run in runs), all(run["ok"] for run in runs)
            counts = [runs[-1][key] for key in ("agent", "judge", "wasted", "bytes", "passed", "exit")]
            timing = f"{wall:.2f}", f"{walls[0]:.2f}-{walls[-1]:.2f}", f"{cpu:.2f}", round(rss)
            row(name, *timing, *counts, f"{os.getloadavg()[0]:.1f}", "yes" if ok else "NO")
            all_ok &= ok
    header("install", "contender,MiB,packages")
    for name in args.contenders:
        row(name, *install_size(name))
    return all_ok


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [name for name, spec in WORKLOADS.items() if not (spec.get("fault") or spec.get("named"))]
    current = [name for name in CONTENDERS if name != "previous"]
    parser.add_argument("-c", "--contenders", nargs="+", choices=CONTENDERS, default=current)
    parser.add_argument("-w", "--workloads", nargs="+", choices=WORKLOADS, default=usual)
    parser.add_argument("-r", "--repeats", type=int, default=3)
    parser.add_argument("--cap", type=float, default=300, help="seconds before a run is killed")
    parser.add_argument("--keep", type=Path, help="keep each run's log and results in this folder")
    args = parser.parse_args()
    stub = subprocess.Popen([sys.executable, HERE / "stubs.py"], stdout=subprocess.PIPE, text=True)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return compare(args, stub.stdout.readline().strip(), (args.keep or Path(scratch)).resolve())
    finally:
        stub.terminate()


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
