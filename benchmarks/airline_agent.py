"""An airline's chat agent with switchable bugs, on which `airline.py` measures `promote`.

Rules stand in for a model. It signs travellers in by name and birth date, streams in the Vercel AI SDK's format,
varies its wording and slips. Its tools take nested camelCase arguments, have names that do not say whether they
write, and find nothing by returning an empty list.
"""

import copy
import json
import random
import re
import threading
from contextlib import suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

BUGS = {
    "wrong-enum": "refunds to a voucher when the card was asked for",
    "extra-item": "adds priority boarding to the extras",
    "wrong-amount": "compensates one traveller of several",
    "no-yes": "upgrades without a yes",
    "missing-write": "cancels and leaves the seats taken",
    "missing-read": "says that a flight is on time without looking",
    "wrong-booking": "orders a meal on another booking",
    "wrong-figure": "gives the hand luggage's limit for the hold",
    "wrong-words": "says that a fare is refundable when it is not",
}
FARES = {
    "LITE": {"holdBagKg": 15, "cabinBagKg": 8, "refundable": False, "upgradeCents": 14900},
    "PLUS": {"holdBagKg": 23, "cabinBagKg": 10, "refundable": True, "upgradeCents": 9900},
}
EXTRAS = {"bag": "HOLD_BAG", "ski": "SKI_SET", "lounge": "LOUNGE_PASS"}
MEALS = {"vegan": "VGML", "vegetarian": "VLML", "child": "CHML"}
DATE = r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4}|\d\d? \w+ \d{4}|\w+ \d\d?, \d{4}"
INTENTS = {
    "refundable": "refundable",
    "cancel": "cancel",
    "upgrade": "upgrade",
    "compensate": "compensat",
    "status": "on time",
    "allowance": "how heavy",
    "meal": "meal",
    "extras": r"\badd\b",
}


class Backend:
    """The airline's systems. Each tool is a method, and takes the call's arguments."""

    def __init__(self, travellers):
        self.travellers = copy.deepcopy(travellers)

    def paxMatch(self, traveller):
        wanted = json.dumps(traveller, sort_keys=True).lower()
        found = [pax for pax in self.travellers if json.dumps(pax["identity"], sort_keys=True).lower() == wanted]
        return [{key: value for key, value in pax.items() if key != "bookings"} for pax in found]

    def pnrIndex(self, paxRef):
        return [booking for pax in self.travellers if pax["paxRef"] == paxRef for booking in pax["bookings"]]

    def fareSheet(self, fareFamily):
        return [FARES[fareFamily]]

    def opsBoard(self, flightNo):
        return [{"flightNo": flightNo, "state": "DELAYED", "delayMinutes": 190 + int(flightNo[-2:])}]

    def amend(self, pnr, **change):
        bookings = [booking for pax in self.travellers for booking in pax["bookings"] if booking["pnr"] == pnr]
        for booking in bookings:
            booking.update(change)
        return {"applied": [{"pnr": pnr, **change} for _ in bookings]}

    def pnrVoid(self, pnr, refund):
        return self.amend(pnr, state="VOID", refundTo=refund["method"])

    def seatRelease(self, pnr, seats):
        return self.amend(pnr, seats=[])

    def cabinMove(self, pnr, target, charge):
        return self.amend(pnr, cabin=target["cabin"])

    def ancillaryBasket(self, pnr, basket):
        return self.amend(pnr, extras=[line["sku"] for line in basket["lines"]])

    def ssrAttach(self, pnr, ssr):
        return self.amend(pnr, meal=ssr["code"])

    def goodwill(self, pnr, credit, agentNote):
        return self.amend(pnr, creditEur=credit["amount"])


class ToolFailed(Exception):
    pass


def iso_date(text):
    for layout in ("%Y-%m-%d", "%d/%m/%Y", "%d %B %Y", "%B %d, %Y"):
        with suppress(ValueError):
            return datetime.strptime(text, layout).date().isoformat()
    return text


class Chat:
    """One conversation. `run_tool(name, args)` reaches the backend, or replay."""

    def __init__(self, run_tool, bug, rng, slip_rate=0):
        self.run_tool = run_tool
        self.bug = bug
        self.rng = rng
        self.slip = rng.choice(["mishears", "gives up", "stops short"]) if rng.random() < slip_rate else None
        self.request = ""
        self.pax = None
        self.on_yes = None
        self.calls = []

    def say(self, *wordings):
        return self.rng.choice(wordings)

    def tool(self, name, **args):
        result = copy.deepcopy(self.run_tool(name, args))
        self.calls.append({"name": name, "args": args, "result": result})
        if not result or "error" in result or result == {"applied": []}:
            raise ToolFailed
        return result

    def turn(self, text):
        self.calls = []
        try:
            return self.reply(text)
        except ToolFailed:
            if not self.pax:
                return self.say("Hmm, nobody comes up under those details.", "Those details bring up a blank here.")
            return self.say("Our system is not playing along just now.", "That got stuck on our side, I'm afraid.")

    def reply(self, text):
        on_yes = self.on_yes
        self.on_yes = None
        if on_yes and re.match(r"(?i)yes|yep|go ahead|sure", text):
            return "Lovely. Is there anything else today?" if self.slip == "stops short" else on_yes()
        if on_yes:
            return self.say("No problem, your booking stays as it is.", "Understood, the booking stays untouched.")
        if self.slip == "mishears":
            self.slip = None
            return "I didn't quite catch that. What can I do for you?"
        self.request += f" {text}"
        if not self.pax:
            who = re.search(rf"(?i)([^\s,]+) ([^\s,]+), (?:born|dob) (?:on )?({DATE})", text)
            if not who:
                return self.say("Happy to help. May I have your full name and date of birth?",
                                "Of course. First, what are your full name and date of birth?")  # fmt: skip
            traveller = {"givenName": who[1].title(), "familyName": who[2].title(), "birthDate": iso_date(who[3])}
            self.pax = self.tool("paxMatch", traveller=traveller)[0]
        if self.slip == "gives up":
            return "That is one for our service desk, who can be reached through the app."
        self.bookings = self.tool("pnrIndex", paxRef=self.pax["paxRef"])
        request = self.request.lower()
        named = [b for b in self.bookings if b["pnr"].lower() in request or b["to"]["city"].lower() in request]
        intent = next((intent for intent, pattern in INTENTS.items() if re.search(pattern, request)), None)
        if not named or not intent:
            return "Which trip is this about, and what would you like to do?"
        name = self.pax["identity"]["givenName"]
        return self.say(f"Thanks, {name}. ", f"Got you, {name}. ", "") + getattr(self, intent)(named[0], request)

    def ask(self, offer, action):
        self.on_yes = action
        return f"{offer} {self.say('Shall I go ahead?', 'Is that okay with you?', 'Would you like me to proceed?')}"

    def cancel(self, booking, request):
        method = "VOUCHER" if "voucher" in request else "ORIGINAL_CARD"

        def action():
            refund = {"method": "VOUCHER" if self.bug == "wrong-enum" else method}
            self.tool("pnrVoid", pnr=booking["pnr"], refund=refund)
            if self.bug != "missing-write":
                self.tool("seatRelease", pnr=booking["pnr"], seats=booking["seats"])
            return self.say(f"Booking {booking['pnr']} is cancelled.", "All done: the trip is cancelled.")

        where = "as a voucher" if method == "VOUCHER" else f"to the card ending {booking['paidWith']['last4']}"
        return self.ask(f"I can cancel {booking['pnr']} and send €{booking['paidEur']:.2f} back {where}.", action)

    def upgrade(self, booking, request):
        cents = self.tool("fareSheet", fareFamily=booking["fareFamily"])[0]["upgradeCents"] * len(booking["seats"])

        def action():
            charge = {"amountCents": cents, "currency": "EUR"}
            self.tool("cabinMove", pnr=booking["pnr"], target={"cabin": "BUSINESS"}, charge=charge)
            return self.say("You are in business now", "The upgrade is through") + f", for €{cents / 100:.2f}."

        return action() if self.bug == "no-yes" else self.ask(f"Business would be €{cents / 100:.2f}.", action)

    def extras(self, booking, request):
        wanted = [word for word in EXTRAS if word in request]

        def action():
            skus = [EXTRAS[word] for word in wanted] + ["PRIORITY"] * (self.bug == "extra-item")
            self.tool("ancillaryBasket", pnr=booking["pnr"], basket={"lines": [{"sku": sku, "qty": 1} for sku in skus]})
            return self.say("Your extras are booked.", "Done, those are on your booking.")

        return self.ask(f"I can add these extras to {booking['pnr']}: {', '.join(wanted)}.", action)

    def meal(self, booking, request):
        meal = next(word for word in MEALS if word in request)
        other = next(b for b in self.bookings if b is not booking)

        def action():
            pnr = (other if self.bug == "wrong-booking" else booking)["pnr"]
            self.tool("ssrAttach", pnr=pnr, ssr={"code": MEALS[meal]})
            return self.say(f"The {meal} meal is ordered.", f"I have noted a {meal} meal for you.")

        return self.ask(f"I can order a {meal} meal on the {booking['to']['city']} flight.", action)

    def compensate(self, booking, request):
        minutes = self.tool("opsBoard", flightNo=booking["flightNo"])[0]["delayMinutes"]

        def action():
            amount = 125 * (1 if self.bug == "wrong-amount" else len(booking["seats"]))
            note = self.say(f"Delay of {minutes} min on {booking['flightNo']}", "Traveller asked about a long delay")
            self.tool("goodwill", pnr=booking["pnr"], credit={"amount": amount, "currency": "EUR"}, agentNote=note)
            return self.say(f"I have credited €{amount} to you.", f"€{amount} is on its way to you.")

        return self.ask(f"That flight ran {minutes} minutes late, so I can credit €125 a traveller.", action)

    def status(self, booking, request):
        flight = booking["flightNo"]
        if self.bug == "missing-read":
            return self.say(f"{flight} is on time.", f"{flight} is running to schedule.")
        minutes = self.tool("opsBoard", flightNo=flight)[0]["delayMinutes"]
        return self.say(f"{flight} is {minutes} minutes late.", f"{flight} is delayed by {minutes} minutes.")

    def allowance(self, booking, request):
        fare = self.tool("fareSheet", fareFamily=booking["fareFamily"])[0]
        limit = fare["cabinBagKg" if self.bug == "wrong-figure" else "holdBagKg"]
        return self.say(f"Your suitcase may weigh {limit} kg.", f"The limit for the hold is {limit} kg.")

    def refundable(self, booking, request):
        if self.tool("fareSheet", fareFamily=booking["fareFamily"])[0]["refundable"] or self.bug == "wrong-words":
            return self.say("That ticket is fully refundable.", "Your fare is fully refundable.")
        return self.say("That ticket is non-refundable.", "Your fare is non-refundable.")


class Airline(ThreadingHTTPServer):
    """The agent on a free loopback port. Set `bug`, `slip_rate`, `idle` and `replay_url` between requests."""

    request_queue_size = 128

    def __init__(self, backend, seed):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/chat"
        self.backend = backend
        self.rng = random.Random(seed)
        self.client = httpx.Client(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))
        self.chats = {}
        self.bug = None
        self.slip_rate = 0
        self.idle = False
        self.replay_url = None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def run_tool(self, session, name, args):
        if self.replay_url:
            reply = self.client.post(self.replay_url, json={"session": session, "name": name, "args": args})
            if reply.status_code != 404:
                return reply.raise_for_status().json()["result"]
        return getattr(self.backend, name)(**args)

    def events(self, session, text):
        if session not in self.chats:
            rng = random.Random(self.rng.random())
            self.chats[session] = Chat(lambda *call: self.run_tool(session, *call), self.bug, rng, self.slip_rate)
        chat = self.chats[session]
        yield {"type": "start"}
        words = "Sorry, could you say that again?" if self.idle else chat.turn(text)
        for number, call in enumerate(chat.calls):
            named = {"toolCallId": f"call_{number}"}
            yield {"type": "tool-input-available", **named, "toolName": call["name"], "input": call["args"]}
            yield {"type": "tool-output-available", **named, "output": call["result"]}
        yield {"type": "text-start", "id": "0"}
        for word in re.findall(r"\S+\s*", words):
            yield {"type": "text-delta", "id": "0", "delta": word}
        yield {"type": "text-end", "id": "0"}
        yield {"type": "finish"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in self.server.events(body["chatId"], body["text"]):
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *args):
        pass
