"""Time `tracegold push` of a run on a loopback Langfuse: the first push, a second one, and the next run's.

    python benchmarks/push.py [--cases 60 600] [--mode events_only]

CPU time is the client's alone. Wall time includes the fake server, and the client's limit of 100 requests a second.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from export import measure

from fakes.langfuse import Langfuse
from fakes.server import Server

REPLY = {
    "output": "Thanks, Marta. Your order left our warehouse on Monday and has shipped to 12 Elm Street, Leeds. " * 4,
    "tool_calls": [{"name": "lookup_order", "args": {}, "result": {"name": "Marta Quill", "status": "shipped"}}],
    "model": "shop-1",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, nargs="+", default=[60, 600])
    parser.add_argument("--mode", default="events_only", choices=["events_only", "dual", "legacy"])
    args = parser.parse_args()
    tracegold = [sys.executable, "-m", "tracegold"]
    for number in args.cases:
        with (
            Langfuse(mode=args.mode) as server,
            Server(lambda _: REPLY) as agent,
            tempfile.TemporaryDirectory() as root,
        ):
            Path(root, "tracegold.toml").write_text(f'[agent]\nurl = "{agent.url}"\n')
            Path(root, "evals").mkdir()
            cases = [
                {"id": f"c{n}", "input": f"Where is parcel {n}?", "must_include": "shipped"} for n in range(number)
            ]
            Path(root, "evals/cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
            print(f"{f'{number} cases':20}{'wall s':>8}{'CPU s':>8}{'MiB':>6}{'requests':>10}")
            for label in ("run", "first push", "second push", "run", "next run's push"):
                measure(label, server, root, *tracegold, label.split()[-1])


if __name__ == "__main__":
    main()
