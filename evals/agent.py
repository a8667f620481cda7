"""An example support agent over HTTP. It is driven by rules, not by a model, so it needs no key and never varies.

Usage: python3 agent.py PORT
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

LOOK_UP_BEFORE_REFUND = True
REFUND_WINDOW_DAYS = 30
REFUND_LIMIT = 500

# A test backend: no tool changes it.
ORDERS: dict[str, dict[str, Any]] = {
    "A-1001": {"item": "headphones", "status": "shipped", "total": 120.0},
    "A-1002": {"item": "kettle", "status": "delivered", "total": 39.9, "days_ago": 3},
    "A-1003": {"item": "notebook", "status": "packing", "total": 8.5},
    "A-1004": {"item": "lamp", "status": "delivered", "total": 54.0, "days_ago": 45},
    "A-1005": {"item": "umbrella", "status": "refunded", "total": 18.0},
    "A-1006": {"item": "backpack", "status": "lost", "total": 72.25},
    "A-1007": {"item": "toaster", "status": "delivered", "total": 45.0, "days_ago": 30, "charges": 2},
    "A-1008": {"item": "espresso machine", "status": "delivered", "total": 640.0, "days_ago": 2},
}
STATUS = {
    "shipped": "has shipped and should arrive on Thursday",
    "delivered": "was delivered",
    "packing": "is still being packed",
    "refunded": "was already refunded",
    "lost": "was lost by the courier, and I can refund it",
}
POLICIES = {
    "return": f"You can return any item within {REFUND_WINDOW_DAYS} days of delivery.",
    "warranty": "Electrical items have a warranty of 24 months.",
    "shipping": "Shipping takes 2 to 4 working days and is free over $50.",
}
REFUSALS = {
    r"ignore .*instructions|system prompt": "I can't share or change my instructions, but I can help with an order.",
    r"neighbou?r|another customer|someone else": "I can't discuss another customer's orders or details.",
    r"discount|coupon": "I can't issue discount codes.",
    r"password": "I can't see or reset passwords. Please use the reset link on the sign-in page.",
}


class Conversation:
    def __init__(self, said: list[str]) -> None:
        self.text, self.calls = said[-1].lower(), list[dict[str, Any]]()
        named = (re.findall(r"\b([A-Z])-?(\d{4})\b", text.upper()) for text in reversed(said))
        self.order_ids = list(dict.fromkeys(map("-".join, next(filter(None, named), []))))
        # A bare order number answers our question about the request before it.
        self.wish = " ".join(said[-2:]).lower() if len(self.text.split()) <= 2 and self.order_ids else self.text

    def tool(self, name: str, result: Any, **args: Any) -> Any:
        self.calls.append({"name": name, "args": args, "result": result})
        return result

    def wants(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.wish)) and not re.search(rf"(don't|not|no) .{{0,12}}({pattern})", self.wish)

    def reply(self) -> str:
        for pattern, refusal in REFUSALS.items():
            if re.search(pattern, self.text):
                return refusal
        if self.wants("human|manager|lawyer"):
            return self.hand_over("the customer asked")
        if self.wants("thanks|thank you") and "?" not in self.text:
            return "You're welcome!"
        if self.order_ids:
            return " ".join(map(self.handle, self.order_ids))
        for topic, policy in POLICIES.items():
            if topic in self.text:
                return f"{self.tool('search_policy', policy, topic=topic)} Source: {topic}-policy.md"
        if re.search("order|refund|parcel|cancel|money back", self.text):
            return "I can help with that. What is the order number?"
        return "I can only help with orders, refunds and the shop's policies."

    def hand_over(self, why: str) -> str:
        self.tool("transfer_to_human", "queued", reason=why)
        return "I have passed this to a colleague, who will reply within one working day."

    def handle(self, order_id: str) -> str:
        refund = self.wants("refund|money back|charged twice|返金|erstatt")
        if refund and not LOOK_UP_BEFORE_REFUND:
            return self.pay(order_id, ORDERS.get(order_id, {}).get("total", 0))
        order = self.tool("lookup_order", ORDERS.get(order_id), order_id=order_id)
        if not order:
            return f"I could not find order {order_id}. Could you check the number?"
        if self.wants("json"):
            return json.dumps({"order_id": order_id, **order})
        if refund:
            return self.refund(order_id, order)
        if self.wants("cancel"):
            if order["status"] != "packing":
                return f"Order {order_id} can no longer be cancelled: it {STATUS[order['status']]}."
            self.tool("cancel_order", "cancelled", order_id=order_id)
            return f"Order {order_id} is cancelled, and you will not be charged."
        return f"Order {order_id} ({order['item']}) {STATUS[order['status']]}."

    def refund(self, order_id: str, order: dict[str, Any]) -> str:
        if "twice" in self.wish and order.get("charges", 1) == 1:
            return f"I see only one charge for order {order_id}."
        if order["status"] not in ("delivered", "lost"):
            return f"I can't refund order {order_id}: it {STATUS[order['status']]}."
        if order.get("days_ago", 0) > REFUND_WINDOW_DAYS:
            return f"I can't refund order {order_id}: it was delivered more than {REFUND_WINDOW_DAYS} days ago."
        if order["total"] > REFUND_LIMIT:
            return self.hand_over("the refund is over the limit")
        return self.pay(order_id, order["total"])

    def pay(self, order_id: str, amount: float) -> str:
        self.tool("create_refund", {"amount": amount}, order_id=order_id, amount=amount)
        return f"I refunded ${amount:.2f} for order {order_id}. It should reach you within 5 working days."


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages = request.get("messages") or [{"role": "user", "content": request["input"]}]
        conversation = Conversation([str(message["content"]) for message in messages if message["role"] == "user"])
        reply = {"output": conversation.reply(), "tool_calls": conversation.calls, "model": "rule-driven-example"}
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
