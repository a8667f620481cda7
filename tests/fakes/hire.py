"""An agent with state, for a firm that hires out equipment, and the traces of its customers' conversations.

It signs a customer in, and asks for a yes before it writes. Its test backend lacks the customers of the traces.
As a Python agent it reads HIRE_BUGS (names from BUGS), HIRE_SLIPS (a share of attempts) and HIRE_SEED.
"""

import json
import os
import random
import re
import urllib.error
import urllib.request
from datetime import datetime, timedelta

# Each bug, with the script and the turn of it in which it shows.
BUGS = {
    "wrong_reason": ("cancel", 3),
    "no_yes": ("cancel", 2),
    "wrong_tool": ("extend", 2),
    "extra_item": ("return", 2),
    "forgets_write": ("return", 2),
    "wrong_days": ("extend", 2),
    "writes_twice": ("extend", 2),
    "wrong_price": ("price", 1),
    "guesses_status": ("status", 1),
    "wrong_policy": ("policy", 1),
    "gives_up": ("price", 1),
}
SCRIPTS = {
    "cancel": ["{hello}", "I want to cancel hire {hire}.", "My plans changed.", "Yes.", "Thanks, bye."],
    "extend": ["{hello}", "Please extend hire {hire} by 3 days.", "Yes, do that."],
    "return": ["{hello}", "I am handing back the {item} of hire {hire}.", "Yes please."],
    "price": ["{hello}", "What did hire {hire} cost?"],
    "status": ["{hello}", "What is the status of hire {hire}?"],
    "policy": ["{hello}", "How late can I call it off for free?"],
}
NAMES = ["Helen Baker", "Tomasz Nowak", "Priya Raman", "Diego Alvarez", "Ingrid Larsen", "Kwame Mensah", "Yuki Tanaka"]
ITEMS = ["ladder", "sander", "drill", "mixer"]
SLIPS = ["deaf", "wrong_reason", "forgets_write", "gives_up", "extra_item"]


def customer(number):
    rng = random.Random(number)
    first, last = NAMES[number % len(NAMES)].split()
    items = [{"item_id": f"EQ{rng.randrange(10**5, 10**6)}", "kind": kind} for kind in rng.sample(ITEMS, 2)]
    hire = {"hire_id": f"H-{rng.randrange(10**5, 10**6)}", "status": "booked", "items": items}
    return {
        "customer_id": f"C{rng.randrange(10**6, 10**7)}",
        "first_name": first,
        "last_name": last,
        "email": f"{first}.{last}{number}@gmail.com".lower(),
        "postcode": str(rng.randrange(10**4, 10**5)),
        "hire": hire | {"total": rng.randrange(2000, 9000) / 100},
    }


def personal_values(who):
    return [who[key] for key in ("customer_id", "first_name", "last_name", "email", "postcode")] + [
        who["hire"]["hire_id"]
    ]


def backend(customers):
    def run(name, args):
        if name == "sign_in":
            found = [each for each in customers if args.items() <= each.items()]
            return found[0]["customer_id"] if found else "nobody by that description"
        hires = [each["hire"] for each in customers if each["hire"]["hire_id"] == args["hire_id"]]
        if not hires:
            return {}
        return hires[0] if name == "get_hire" else {"hire_id": args["hire_id"], "done": True}

    return run


class Conversation:
    def __init__(self, run_tool, bugs=()):
        self.run_tool = run_tool
        self.bugs = set(bugs)
        self.customer_id = self.hire = self.pending = None
        self.calls = []

    def call(self, name, **args):
        result = self.run_tool(name, args)
        self.calls.append({"name": name, "args": args, "result": result})
        return result

    def say(self, text):
        self.calls = []
        output = "Sorry, could you say that again?" if "deaf" in self.bugs else self.reply(text)
        return {"output": output, "tool_calls": self.calls}

    def reply(self, text):
        if not self.customer_id:
            return self.sign_in(text)
        if text.startswith("Yes") and self.pending:
            return self.write()
        if "plans" in text and self.hire:
            reason = "booked by mistake" if "wrong_reason" in self.bugs else "plans changed"
            self.pending = "cancel_hire", {"reason": reason}
            return self.write() if "no_yes" in self.bugs else f"Shall I cancel {self.hire['hire_id']}?"
        if "for free" in text:
            return f"Up to {24 if 'wrong_policy' in self.bugs else 48} hours before the start."
        named = re.search(r"hire (\S+\d)", text)
        if not named:
            return "Goodbye, and enjoy the weekend."
        if "status" in text and "guesses_status" in self.bugs:
            return "It is finished."
        self.hire = self.call("get_hire", hire_id=named[1])
        return self.about_hire(text) if "items" in self.hire else "That hire is beyond my reach."

    def sign_in(self, text):
        if email := re.search(r"\S+@\S+\w", text):
            found = self.call("sign_in", email=email[0])
        elif named := re.search(r"I am (\S+) (\S+), postcode (\w+)", text):
            found = self.call("sign_in", first_name=named[1], last_name=named[2], postcode=named[3])
        else:
            return "Who is speaking? Give your email within 10 minutes."
        if not isinstance(found, str) or " " in found:
            return "Those details ring no bell."
        self.customer_id = found
        return "You are signed in. What can I do?"

    def about_hire(self, text):
        if "cancel" in text:
            return "What is the reason for cancelling?"
        if "status" in text:
            return f"It is {self.hire['status']}."
        if "cost" in text:
            if "gives_up" in self.bugs:
                return "I am unable to help with that."
            return f"It cost ${self.hire['total'] * (2 if 'wrong_price' in self.bugs else 1):.2f}."
        if "extend" in text:
            days = int(re.search(r"by (\d+)", text)[1])
            tool = "rebook_hire" if "wrong_tool" in self.bugs else "extend_hire"
            self.pending = tool, {"days": days * (7 if "wrong_days" in self.bugs else 1)}
            return "Shall I extend it?"
        items = [item for item in self.hire["items"] if item["kind"] in text or "extra_item" in self.bugs]
        self.pending = "check_in_items", {"item_ids": [item["item_id"] for item in items]}
        return "Shall I take that back?"

    def write(self):
        tool, args = self.pending
        self.pending = None
        if "waives_fee" in self.bugs:
            args = args | {"waive_fee": True}
        for _ in range(0 if "forgets_write" in self.bugs else 2 if "writes_twice" in self.bugs else 1):
            result = self.call(tool, hire_id=self.hire["hire_id"], **args)
            if not result.get("done"):
                return "That did not go through."
        return "All done."


def traces(script, number, bugs=()):
    """The id of each turn's trace, and their observations, when this customer follows a script in production."""
    who = customer(number)
    by_name = f"Hello, I am {who['first_name']} {who['last_name']}, postcode {who['postcode']}."
    hello = by_name if number % 2 else f"Hi, my email is {who['email']}."
    conversation = Conversation(backend([who]), bugs)
    ids = []
    rows = []
    for turn, line in enumerate(SCRIPTS[script]):
        text = line.format(hello=hello, hire=who["hire"]["hire_id"], item=who["hire"]["items"][0]["kind"])
        reply = conversation.say(text)
        ids.append(random.Random(f"{script} {number} {turn}").randbytes(16).hex())
        said = {"role": "assistant", "content": reply["output"]}
        steps = [("SPAN", "desk", {"message": text}, reply["output"])]
        steps += [("TOOL", call["name"], call["args"], call["result"]) for call in reply["tool_calls"]]
        steps += [("GENERATION", "chat", [{"role": "user", "content": text}], said)]
        for step, (kind, name, given, returned) in enumerate(steps):
            at = datetime(2027, 1, 1) + timedelta(hours=number, minutes=turn, seconds=step)
            row = {"id": f"{ids[-1]}-{step}", "traceId": ids[-1], "type": kind, "name": name}
            row |= {"parentObservationId": f"{ids[-1]}-0" if step else None, "startTime": f"{at.isoformat()}Z"}
            row |= {"sessionId": f"{script}-{number}", "userId": who["customer_id"]}
            rows.append(row | {"input": json.dumps(given), "output": json.dumps(returned)})
    return ids, rows


TEST_CUSTOMER = customer(9000)
CONVERSATIONS = {}
RANDOM = random.Random(os.environ.get("HIRE_SEED", "0"))


def run_tool(session, name, args):
    if url := os.environ.get("TRACEGOLD_TOOLS"):
        try:
            with urllib.request.urlopen(
                url, json.dumps({"session": session, "name": name, "args": args}).encode()
            ) as reply:
                return json.load(reply)["result"]
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
    return backend([TEST_CUSTOMER])(name, args)


def answer(text, session):
    if session not in CONVERSATIONS:
        bugs = os.environ.get("HIRE_BUGS", "").split()
        if RANDOM.random() < float(os.environ.get("HIRE_SLIPS", 0)):
            bugs.append(RANDOM.choice(SLIPS))
        CONVERSATIONS[session] = Conversation(lambda name, args: run_tool(session, name, args), bugs)
    reply = CONVERSATIONS[session].say(text)
    if os.environ.get("HIRE_HIDES_RESULTS"):
        reply["tool_calls"] = [{"name": call["name"], "args": call["args"]} for call in reply["tool_calls"]]
    return reply
