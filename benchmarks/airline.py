"""Measure `promote` through the CLI on the airline agent, whose test backend lacks the traced travellers.

Usage: python benchmarks/airline.py [--tracegold PATH] [--seed N] [--keep DIR]
"""

import argparse
import json
import os
import random
import re
import socket
import subprocess
import tempfile
import uuid
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from airline_agent import BUGS, FARES, Airline, Backend, Chat

SLIP_RATE = 0.1
GIVEN_NAMES = ["Ingrid", "Tobias", "Priyanka", "Mateo", "Aoife", "Kwame", "Hana", "Will", "Zofia", "Rafael"]
FAMILY_NAMES = ["Halvorsen", "Achterberg", "Raghavan", "Ibarra", "O'Rourke", "Boateng", "Kobayashi", "Baker", "Wrona"]
CITIES = {"Lisbon": "LIS", "Oslo": "OSL", "Florence": "FLR", "Krakow": "KRK", "Geneva": "GVA", "Sofia": "SOF"}
# What a traveller asks, and the answer to the agent's offer if it makes one.
REQUESTS = {
    "cancel": ("I need to cancel {trip}, with the money back on my card.", "Yes, cancel it."),
    "extras": ("Could you add a bag and a ski set to {trip}?", "Yep."),
    "compensate": ("We sat at the gate for hours on {trip}. Is there any compensation?", "Sure, thanks."),
    "upgrade": ("What would an upgrade on {trip} cost?", "Go ahead."),
    "declined": ("I might upgrade {trip}.", "Hm, too dear. Leave it."),
    "meal": ("Can I get a vegan meal on {trip}?", "Yes please"),
    "status": ("Is {trip} on time?", None),
    "allowance": ("How heavy can my suitcase be on {trip}?", None),
    "refundable": ("Is {trip} refundable?", None),
}
SHOWN_BY = {
    "wrong-enum": "cancel",
    "extra-item": "extras",
    "wrong-amount": "compensate",
    "no-yes": "upgrade",
    "missing-write": "cancel",
    "missing-read": "status",
    "wrong-booking": "meal",
    "wrong-figure": "allowance",
    "wrong-words": "refundable",
}


class Trace(NamedTuple):
    id: str
    name: str
    bug: str | None


def invent_travellers(rng, count):
    travellers = []
    for given, family in zip(rng.sample(GIVEN_NAMES, count), rng.sample(FAMILY_NAMES, count), strict=True):
        born = date(1950, 1, 1) + timedelta(rng.randrange(19000))
        bookings = [
            {
                "pnr": "".join(rng.choices("ABCDEFGHJKLMNPQRSTUVWXYZ23456789", k=6)),
                "flightNo": f"SK{rng.randrange(100, 999)}",
                "to": {"city": city, "iata": CITIES[city]},
                "departs": f"2027-02-{rng.randrange(10, 28)}T09:40",
                "fareFamily": fare,
                "seats": [f"{rng.randrange(5, 30)}{letter}" for letter in "ABC"[: rng.randrange(2, 4)]],
                "paidEur": rng.randrange(18000, 90000) / 100,
                "paidWith": {"brand": "visa", "last4": str(rng.randrange(3000, 9999))},
                "eTicket": f"117-{rng.randrange(10**9, 10**10)}",
            }
            for city, fare in zip(rng.sample(list(CITIES), 2), FARES, strict=True)
        ]
        contact = {
            "mail": f"{given[0]}{family[-5:]}@fastmail.com".lower(),
            "msisdn": f"+4791{rng.randrange(10**5, 10**6)}",
        }
        identity = {"givenName": given, "familyName": family, "birthDate": born.isoformat()}
        travellers.append(
            {"paxRef": f"px_{rng.getrandbits(32):08x}", "identity": identity, "contact": contact, "bookings": bookings}
        )
    return travellers


def spellings(birth_date):
    born = date.fromisoformat(birth_date)
    return [f"{born.day} {born:%B %Y}", f"{born:%B} {born.day}, {born.year}", birth_date, f"{born:%d/%m/%Y}"]


def private_values(pax):
    identity = pax["identity"]
    values = [identity["givenName"], identity["familyName"], *spellings(identity["birthDate"])]
    values += [pax["paxRef"], *pax["contact"].values()]
    for booking in pax["bookings"]:
        values += [booking["pnr"], booking["eTicket"], booking["paidWith"]["last4"]]
    return values


def script(pax, style, request):
    """A traveller's turns. Four styles differ in how they name the trip, and give the name and birth date."""
    booking = pax["bookings"][request == "cancel"]  # Only the second fare is refundable.
    trip = f"booking {booking['pnr']}" if style % 2 else f"my {booking['to']['city']} flight"
    name = "{givenName} {familyName}".format(**pax["identity"])
    born = spellings(pax["identity"]["birthDate"])[style]
    wish, decision = REQUESTS[request]
    wish = wish.format(trip=trip)
    turns = [
        [wish, f"{name}, born {born}"],
        [f"Hello, this is {name}, born on {born}. {wish}"],
        [wish, f"{name.lower()}, dob {born}"],
        [wish, f"It's {name}, DOB {born}."],
    ][style]
    return [*turns, decision] if decision else turns


class Production:
    """Holds conversations on the production backend, and keeps each turn as Langfuse's observation rows."""

    def __init__(self, travellers, rng):
        self.travellers = travellers
        self.rng = rng
        self.rows = []
        self.clock = datetime(2027, 1, 2, tzinfo=UTC)

    def observe(self, **fields):
        self.clock += timedelta(seconds=1)
        at = self.clock.isoformat()
        self.rows.append({"id": f"{self.rng.getrandbits(64):016x}", "startTime": at, "endTime": at, **fields})
        return self.rows[-1]

    def converse(self, style, request, bug=None):
        """The traces of one conversation, a turn each."""
        backend = Backend(self.travellers)
        chat = Chat(lambda name, args: getattr(backend, name)(**args), bug, self.rng)
        session = str(uuid.UUID(int=self.rng.getrandbits(128)))
        turns = script(self.travellers[style], style, request)
        traces = []
        for number, text in enumerate(turns[:-1] if bug == "no-yes" else turns, 1):
            reply = chat.turn(text)
            trace = {"traceId": f"{self.rng.getrandbits(128):032x}", "sessionId": session}
            root = self.observe(**trace, type="SPAN", name="POST /api/chat", input={"text": text}, output=reply)
            for call in chat.calls:
                fields = {"name": call["name"], "input": call["args"], "output": json.dumps(call["result"])}
                self.observe(**trace, type="TOOL", parentObservationId=root["id"], **fields)
            prompt = [{"role": "user", "content": text}]
            self.observe(**trace, type="GENERATION", parentObservationId=root["id"], input=prompt, output=reply)
            root["endTime"] = self.clock.isoformat()
            traces.append(Trace(trace["traceId"], f"{bug or request}-{'abcd'[style]}{number}", bug))
        return traces


class Trial:
    def __init__(self, tracegold, root, agent):
        self.tracegold = tracegold
        self.root = root
        self.agent = agent
        self.cases = root / "evals/cases.jsonl"

    def command(self, *args):
        env = {name: os.environ[name] for name in ("PATH", "HOME")}  # No judge, and no Langfuse.
        options = {"cwd": self.root, "env": env, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run([self.tracegold, *args], **options)
        with (self.root / "log.txt").open("a") as log:
            log.write(f"$ {' '.join(args)}\n{done.stdout}{done.stderr}[exit {done.returncode}]\n\n")
        return done

    def configure(self, replay):
        config = f'[agent]\nurl = "{self.agent.url}"\nturns = "each"\n'
        config += 'body = { chatId = "{session}", text = "{input}" }\n'
        self.agent.replay_url = None
        if replay:
            with socket.create_server(("127.0.0.1", 0)) as free:
                address = f"127.0.0.1:{free.getsockname()[1]}"
            config += f'replay = "{address}"\n'
            self.agent.replay_url = f"http://{address}/"
        (self.root / "tracegold.toml").write_text(config)

    def promote(self, traces, label, *, fixed=True):
        """The cases that `--yes` alone makes, by their trace. Each is promoted into an empty set."""
        self.agent.slip_rate = SLIP_RATE
        cases = {}
        for trace in traces:
            self.agent.bug = None if fixed else trace.bug
            self.cases.write_text("")
            self.command(
                "promote", trace.id, "--id", f"{label}-{trace.name}", "--yes", *[] if trace.bug else ["--good"]
            )
            if line := self.cases.read_text():
                cases[trace] = line
        return cases

    def passes(self, cases, bug=None, repeat=1):
        """The traces whose case passes every attempt of an agent that does not slip."""
        if not cases:
            return []
        self.agent.bug = bug
        self.agent.slip_rate = 0
        self.cases.write_text("".join(cases.values()))
        run = json.loads(self.command("run", "--no-confirm", "--repeat", str(repeat), "--json").stdout)
        assert len(run["results"]) == len(cases)
        passed = {result["case_id"] for result in run["results"] if result["outcome"] == "pass"}
        return [trace for trace, line in cases.items() if json.loads(line)["id"] in passed]


def report(what, counted, total, *, wanted):
    """Print a figure, and name the traces on the wrong side of it."""
    wrong = [trace.name for trace in total if (trace in counted) != wanted]
    print(f"{what}: {len(counted)} of {len(total)}", *wrong, flush=True)


def measure(trial, bugs, good, private):
    trial.configure(replay=False)
    report("unfixed bugs proven, no replay", trial.promote(bugs, "unfixed-live", fixed=False), bugs, wanted=False)
    trial.configure(replay=True)
    report("unfixed bugs proven, replay", trial.promote(bugs, "unfixed", fixed=False), bugs, wanted=False)
    fixed = trial.promote(bugs, "fixed")
    report("fixed bugs that became cases", fixed, bugs, wanted=True)
    kept = trial.promote(good, "good")
    report("good turns that became cases", kept, good, wanted=True)
    cases = fixed | kept
    (trial.root / "all-cases.jsonl").write_text("".join(cases.values()))
    missed = []
    for bug in BUGS:
        own = {trace: line for trace, line in fixed.items() if trace.bug == bug}
        missed += {trace for _ in range(3) for trace in trial.passes(own, bug)}
    report("cases that pass with their bug put back, in any of 3 runs", missed, fixed, wanted=False)
    report("cases that the right agent passes 5 times of 5", trial.passes(cases, repeat=5), cases, wanted=True)
    trial.agent.idle = True
    report("cases that the do-nothing agent passes", trial.passes(cases), cases, wanted=False)
    pattern = re.compile("|".join(rf"(?<!\w){re.escape(value)}(?!\w)" for value in private), re.IGNORECASE)
    leaks = {trace: pattern.findall(line) for trace, line in cases.items() if pattern.search(line)}
    report("cases with a traveller's value", leaks, cases, wanted=False)
    print(*sorted({value for values in leaks.values() for value in values}))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tracegold", default="tracegold", help="the command to measure")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the project, its cases and log.txt")
    args = parser.parse_args()
    rng = random.Random(args.seed)
    *travellers, tester = invent_travellers(rng, 5)
    production = Production(travellers, rng)
    bugs = [production.converse(style, SHOWN_BY[bug], bug)[-1] for bug in BUGS for style in range(4)]
    good = [trace for request in REQUESTS for style in range(4) for trace in production.converse(style, request)]
    with tempfile.TemporaryDirectory() as scratch:
        root = args.keep or Path(scratch)
        (root / "evals").mkdir(parents=True)
        (root / ".tracegold").mkdir(mode=0o700)
        (root / ".tracegold/redaction.key").write_bytes(rng.randbytes(32))
        (root / "traces.jsonl").write_text("".join(json.dumps(row) + "\n" for row in production.rows))
        trial = Trial(args.tracegold, root, Airline(Backend([tester]), args.seed))
        trial.configure(replay=False)
        trial.command("export", "--from", "traces.jsonl").check_returncode()
        measure(trial, bugs, good, [value for pax in travellers for value in private_values(pax)])


if __name__ == "__main__":
    main()
