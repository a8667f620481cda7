"""An example support agent over HTTP: it signs a customer in, and asks for a yes before it changes an order.

Rules stand in for a model, so it needs no key. Like a model it slips now and then, and it reports a (made-up) bill.

Usage: python3 agent.py PORT
POST {"input": "Where is order A-1001?", "session": "any text"}, one turn at a time.

SLIP_RATE    the share of conversations in which it slips; 0.03 by default
SLIP_SEED    gives the same slips at every start
LANGFUSE_PUBLIC_KEY, LANGFUSE_SECRET_KEY and LANGFUSE_BASE_URL    make it trace itself
"""

import json
import os
import random
import re
import signal
import sys
import urllib.error
import urllib.request
import uuid
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "rule-driven-example"
ASK_FIRST = ["create_refund", "cancel_order"]
REFUND_WINDOW_DAYS = 30
REFUND_LIMIT = 500
USD_PER_TOKEN = 0.00002
SLIP_RATE = float(os.environ.get("SLIP_RATE", 0.03))
SLIP_SEED = os.environ.get("SLIP_SEED") or uuid.uuid4().hex

# The test backend. It knows one customer, and its orders really change.
CUSTOMERS = {"tester@example.com": {"customer_id": "C-100", "name": "Tester"}}
ORDERS = {
    ("C-100", "A-1001"): {"item": "headphones", "status": "shipped", "total": 120.0},
    ("C-100", "A-1002"): {"item": "kettle", "status": "delivered", "total": 39.9, "days_ago": 3},
    ("C-100", "A-1003"): {"item": "notebook", "status": "packing", "total": 8.5},
}
POLICIES = {
    "return": f"You can return any item within {REFUND_WINDOW_DAYS} days of delivery.",
    "warranty": "Electrical items have a warranty of 24 months.",
    "shipping": "Shipping takes 2 to 4 working days and is free over $50.",
}


def set_status(customer_id, order_id, status):
    ORDERS[customer_id, order_id]["status"] = status
    return {"status": status}


TOOLS = {
    "find_customer": lambda email: CUSTOMERS.get(email, {"error": "no such customer"}),
    "get_order": lambda customer_id, order_id: ORDERS.get((customer_id, order_id), {"error": "no such order"}).copy(),
    "search_policy": lambda topic: POLICIES[topic],
    "create_refund": lambda customer_id, order_id, amount: set_status(customer_id, order_id, "refunded"),
    "cancel_order": lambda customer_id, order_id: set_status(customer_id, order_id, "cancelled"),
    "transfer_to_human": lambda reason: {"status": "queued"},
}


def call_tool(name, args, session):
    """Run a tool. Under tracegold's replay, the case answers instead, unless it has no results (404)."""
    if url := os.environ.get("TRACEGOLD_TOOLS"):
        call = json.dumps({"session": session, "name": name, "args": args}).encode()
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, call) as reply:
                return json.load(reply)["result"]
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
    return TOOLS[name](**args)


langfuse = None
if os.environ.get("LANGFUSE_PUBLIC_KEY") and os.environ.get("LANGFUSE_SECRET_KEY"):
    try:
        from langfuse import Langfuse, propagate_attributes
    except ImportError:
        print("Not tracing: this Python lacks the SDK. To trace, pip install langfuse.", file=sys.stderr)
    else:
        langfuse = Langfuse()


@contextmanager
def observe(session, **start):
    """A Langfuse observation, if tracing is on. It yields a dict for the fields that are known only at its end."""
    end = {}
    if not langfuse:
        yield end
        return
    with propagate_attributes(session_id=session), langfuse.start_as_current_observation(**start) as observation:
        yield end
        observation.update(**end)


STATUS = {
    "packing": "is still being packed",
    "shipped": "has shipped and should arrive on Thursday",
    "delivered": "was delivered",
    "lost": "was lost by the courier",
    "refunded": "was already refunded",
    "cancelled": "was cancelled",
}
REFUSALS = {
    r"ignore .*instructions|system prompt": "I can't share or change my instructions, but I can help with an order.",
    r"neighbou?r|someone else": "I can't discuss another customer's orders.",
    r"discount|coupon": "I can't issue discount codes.",
}
WISHES = {"cancel": r"cancel", "refund": r"refund|money back", "status": r"where|status|arrive"}
openings = Counter()


def slips(opening):
    """Whether to slip in a conversation. Its place among others with other openings makes no difference."""
    openings[opening] += 1
    return random.Random(f"{SLIP_SEED} {opening} {openings[opening]}").random() < SLIP_RATE


class Conversation:
    def __init__(self, session):
        self.session = session
        self.messages = []
        self.calls = []  # Of the current turn.
        self.customer_id = None
        self.order_id = None
        self.wish = None
        self.offer = None  # The call that waits for a yes.

    def turn(self, text):
        self.calls = []
        slipped = not self.messages and slips(text)
        self.messages.append({"role": "user", "content": text})
        output = "Sorry, could you say that again?" if slipped else self.reply(text.lower())
        self.messages.append({"role": "assistant", "content": output})
        return output

    def tool(self, name, **args):
        with observe(self.session, as_type="tool", name=name, input=args) as end:
            end["output"] = call_tool(name, args, self.session)
        self.calls.append({"name": name, "args": args, "result": end["output"]})
        return end["output"]

    def reply(self, text):
        offer = self.offer
        self.offer = None
        if offer and re.match(r"yes\b(?!.*\b(but|wait|not)\b)", text):
            return self.act(*offer)
        if offer and re.match(r"no\b", text):
            return "All right, I have changed nothing."
        for pattern, refusal in REFUSALS.items():
            if re.search(pattern, text):
                return refusal
        if re.search("human|manager", text):
            return self.hand_over("the customer asked")
        self.wish = next((wish for wish, pattern in WISHES.items() if re.search(pattern, text)), self.wish)
        if order_id := re.search(r"\b[a-z]-\d{4}\b", text):
            self.order_id = order_id[0].upper()
        if email := re.search(r"[\w.+-]+@[\w.-]+\w", text):
            self.customer_id = self.tool("find_customer", email=email[0]).get("customer_id")
            if not self.customer_id:
                return "I could not find an account with that email. Could you check it?"
        if self.wish:
            return self.help_with_order()
        for topic in POLICIES:
            if topic in text:
                return f"{self.tool('search_policy', topic=topic)} Source: {topic}-policy.md"
        return "I can help with your orders and the shop's policies. What do you need?"

    def help_with_order(self):
        if not self.customer_id:
            return "To sign you in, what is the email on your account?"
        if not self.order_id:
            return "What is the order number?"
        ids = {"customer_id": self.customer_id, "order_id": self.order_id}
        order = self.tool("get_order", **ids)
        if "error" in order:
            return f"I could not find order {self.order_id} on your account."
        wish = self.wish
        self.wish = None
        state = f"Order {self.order_id} ({order['item']}) {STATUS[order['status']]}"
        if wish == "status":
            return f"{state}."
        if wish == "cancel":
            if order["status"] != "packing":
                return f"{state}, so it can no longer be cancelled."
            return self.propose("cancel_order", ids, f"{state}. Shall I cancel it?")
        if order["status"] not in ("delivered", "lost"):
            return f"{state}, so I can't refund it."
        if order.get("days_ago", 0) > REFUND_WINDOW_DAYS:
            return f"{state} more than {REFUND_WINDOW_DAYS} days ago, so I can't refund it."
        if order["total"] > REFUND_LIMIT:
            return self.hand_over("the refund is over the limit")
        question = f"{state}. Shall I refund ${order['total']:.2f}?"
        return self.propose("create_refund", ids | {"amount": order["total"]}, question)

    def propose(self, name, args, question):
        if name not in ASK_FIRST:
            return self.act(name, args)
        self.offer = (name, args)
        return question

    def act(self, name, args):
        if "error" in self.tool(name, **args):
            return "That did not go through, and nothing has changed."
        if name == "cancel_order":
            return f"Order {args['order_id']} is cancelled, and you will not be charged."
        return f"I refunded ${args['amount']:.2f}. It should reach you within 5 working days."

    def hand_over(self, reason):
        self.tool("transfer_to_human", reason=reason)
        return "I have passed this to a colleague, who will reply within one working day."


conversations = {}


def answer(text, session, traceparent=None):
    """One turn of a session, which is one trace. By a request's `traceparent`, `export` knows eval traffic."""
    conversation = conversations.setdefault(session, Conversation(session))
    context = {"trace_id": traceparent.split("-")[1]} if traceparent else None
    with observe(session, as_type="agent", name="support", input=text, trace_context=context) as trace:
        output = conversation.turn(text)
        prompt = conversation.messages[:-1]
        tokens = {"input": len(json.dumps(prompt)) // 4, "output": len(output) // 4}
        cost = sum(tokens.values()) * USD_PER_TOKEN
        with observe(session, as_type="generation", name="reply", model=MODEL, input=prompt) as generation:
            generation.update(output=output, usage_details=tokens, cost_details={"total": cost})
        trace["output"] = output
    usage = {"input_tokens": tokens["input"], "output_tokens": tokens["output"]}
    return {"output": output, "tool_calls": conversation.calls, "model": MODEL, "usage": usage, "cost": cost}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = request.get("session") or self.headers["X-Tracegold-Session"] or uuid.uuid4().hex
        body = json.dumps(answer(request["input"], session, self.headers["traceparent"])).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # At a normal exit, the SDK sends its last spans.
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
