"""Time `tracegold export` and `traces` on a loopback Langfuse, beside the SDK's typed client paging the same rows.

    python benchmarks/export.py [--traces 20000] [--rounds 1] [--program PATH ...]

The comparison needs `pip install langfuse`. The rows are those of a recorded trace, with new ids, times and words.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from importlib.metadata import distributions
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fakes.langfuse import GROUPS, KEYS, recorded_rows, score
from fakes.langfuse_query import Query
from fakes.server import Response, Server
from tracegold.util import clock

QUESTION = "Can you check orders A-1001 and A-1003 for me?"
TEMPLATE = "de9375"  # A root, two generations and two tool calls, traced by the Python SDK.
SDK = """
import os
from langfuse.api import LangfuseAPI
env = os.environ
api = LangfuseAPI(
    base_url=env["LANGFUSE_BASE_URL"], username=env["LANGFUSE_PUBLIC_KEY"], password=env["LANGFUSE_SECRET_KEY"]
)
cursor, rows = None, 0
while True:
    page = api.observations.get_many(fields=env["FIELDS"], limit=1000, cursor=cursor)
    rows += len(page.data)
    if not (cursor := page.meta.cursor):
        break
print(rows, "rows")
"""
# A process inherits its parent's peak memory, so a small one stands between this server and what is measured.
METER = """
import resource, subprocess, sys
out = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True).stdout
use = resource.getrusage(resource.RUSAGE_CHILDREN)
print(use.ru_utime + use.ru_stime, use.ru_maxrss / 1024, out.splitlines()[-1])
"""


class Indexed(Server):
    """Serves rows that are serialised already, so that the time measured is the client's."""

    def __init__(self, traces):
        template = sorted(
            (r for r in recorded_rows() if r["traceId"].startswith(TEMPLATE)), key=lambda r: r["startTime"]
        )
        chance = random.Random(0)
        words = ["".join(chance.choices("aeioubdklmnprst", k=6)) for _ in range(2000)]
        weights = [1 / rank for rank in range(1, len(words) + 1)]
        start = datetime.now(UTC) - timedelta(days=6)
        self.times, self.rows, self.by_trace, self.scores = [], [], {}, []
        for number in range(traces):
            trace_id, question = f"{chance.getrandbits(128):032x}", " ".join(chance.choices(words, weights, k=10))
            for step, row in enumerate(template):
                at = start + timedelta(days=5.9) * number / traces + timedelta(milliseconds=step)
                row = row | {"traceId": trace_id, "startTime": clock.stamp(at)}
                row["endTime"] = clock.stamp(at + timedelta(seconds=1))
                core = {key: row[key] for key in GROUPS["core"].split()}
                basic = core | {key: row[key] for key in GROUPS["basic"].split()}
                forms = [json.dumps(form).replace(QUESTION, question).encode() for form in (core, basic, row)]
                self.by_trace.setdefault(trace_id, []).append(len(self.rows))
                self.times.append(row["startTime"])
                self.rows.append((row["isRootObservation"], *forms))
            if number % 10 == 0:
                self.scores.append(score("user-feedback", number % 50 > 0, trace_id))
        super().__init__()

    def handle(self, request):
        query = Query(request)
        if request.path.endswith("/v3/scores"):
            rows, meta = query.after_cursor(self.scores, 100, lambda row: [row["id"]])
            return {"data": rows, "meta": meta}
        if not request.path.endswith("/v2/observations"):
            return Response(404, {"message": "This endpoint is not available in events_only mode."})
        first = bisect_left(self.times, query.get("fromStartTime", ""))
        last = int(query.get("cursor") or bisect_left(self.times, query.get("toStartTime", "9")))
        places = range(last - 1, first - 1, -1)
        if "filter" in query:
            named = (place for key in json.loads(query["filter"])[0]["value"] for place in self.by_trace[key])
            places = sorted((place for place in named if first <= place < last), reverse=True)
        root, fields = query.get("isRootObservation"), query["fields"].split(",")
        wanted = (place for place in places if not root or self.rows[place][0] == (root == "true"))
        page = [place for _, place in zip(range(query.limit(1000)), wanted, strict=False)]
        meta = json.dumps({"cursor": str(page[-1])} if next(wanted, None) is not None else {}).encode()
        form = 3 if "io" in fields else 2 if "basic" in fields else 1
        body = b'{"data":[%b],"meta":%b}' % (b",".join(self.rows[place][form] for place in page), meta)
        return Response(200, body, {"content-type": "application/json"})


def measure(label, server, folder, *command):
    env = os.environ | KEYS | {"LANGFUSE_BASE_URL": server.url, "FIELDS": ",".join([*GROUPS, "metrics"])}
    server.requests.clear()
    began = time.monotonic()
    done = subprocess.run([sys.executable, "-c", METER, *command], cwd=folder, env=env, capture_output=True, text=True)
    seconds = time.monotonic() - began
    if done.returncode:
        sys.exit(done.stderr)
    cpu, memory, last_line = done.stdout.split(" ", 2)
    print(f"{label:20}{seconds:8.2f}{float(cpu):8.2f}{float(memory):6.0f}{len(server.requests):10}", flush=True)
    return seconds, float(cpu), last_line


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--traces", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--program", action="append", help="a tracegold executable to time; repeat it to compare")
    args = parser.parse_args()
    programs = [[path] for path in args.program] if args.program else [[sys.executable, "-m", "tracegold"]]
    with Indexed(args.traces) as server:
        size = sum(len(row[3]) for row in server.rows)
        print(f"{args.traces:,} traces, {len(server.rows):,} observations, {size / 2**20:.0f} MiB")
        print(f"{'':20}{'wall s':>8}{'CPU s':>8}{'MiB':>6}{'requests':>10}")
        for tracegold in programs * args.rounds:
            print(*tracegold)
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "tracegold.toml").touch()
                wall, cpu, line = measure("export", server, folder, *tracegold, "export")
                assert f"{args.traces:,} of {args.traces:,} could be read" in line, line
                for options in ([], ["--search", "packed"], ["--coverage"], ["--limit", "0"]):
                    measure(" ".join(["traces", *options[:1]]), server, folder, *tracegold, "traces", *options)
                if list(distributions(name="langfuse")):
                    sdk_wall, sdk_cpu, line = measure("SDK, paging only", server, folder, sys.executable, "-c", SDK)
                    assert line.startswith(f"{len(server.rows)} rows"), line
                    print(f"export is {sdk_wall / wall:.2f}x as fast as the SDK ({sdk_cpu / cpu:.2f}x by CPU time)")


if __name__ == "__main__":
    main()
