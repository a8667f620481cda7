"""The built-in calculator. It walks the syntax tree of an expression, so a model's text is never run."""

import ast
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

from tracegold.cases.model import Tool

LONGEST = 500
MOST_BITS = 4096
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": lambda number, places=0: round(number, max(-100, min(places, 100))),
    **{name: getattr(math, name) for name in ("sqrt", "floor", "ceil", "exp", "log", "log10", "sin", "cos", "tan")},
}
CONSTANTS = {"pi": math.pi, "e": math.e}
SPELLINGS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-"})
TOOL = Tool.model_construct(
    name="calculator",
    description="Evaluate an arithmetic expression, such as (12.5 + 7) * 3.",
    parameters={"type": "object", "properties": {"expression": {"type": "string"}}, "required": ["expression"]},
)


def calculate(expression: str) -> int | float:
    """Evaluate an arithmetic expression. Raises ValueError, with a message for the model."""
    if len(expression) > LONGEST:
        raise ValueError(f"the expression is longer than {LONGEST} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(expression.translate(SPELLINGS).strip(), mode="eval")
        value = _value(tree.body)
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError("not an arithmetic expression") from None
    except ZeroDivisionError:
        raise ValueError("division by zero") from None
    except OverflowError:
        raise ValueError("the result is too large") from None
    if isinstance(value, int):
        return value
    value = float(f"{value:.15g}")  # 0.1 + 0.2 is 0.3.
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def _value(node: ast.expr) -> int | float:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            pass
        case ast.Name(id=name) if name in CONSTANTS:
            value = CONSTANTS[name]
        case ast.UnaryOp(op=op) if type(op) in OPERATORS:
            value = OPERATORS[type(op)](_value(node.operand))
        case ast.BinOp(op=op) if type(op) in OPERATORS:
            left, right = _value(node.left), _value(node.right)
            if isinstance(op, ast.Pow) and abs(left) > 1 and right * math.log2(abs(left)) > MOST_BITS:
                raise OverflowError
            value = OPERATORS[type(op)](left, right)
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in FUNCTIONS:
            value = FUNCTIONS[name](*map(_value, node.args))
        case _:
            raise ValueError(f"use only numbers, + - * / // % ** and {', '.join(FUNCTIONS)}")
    if not isinstance(value, int | float):
        raise ValueError("the result is not a real number")
    if value.bit_length() > MOST_BITS if isinstance(value, int) else not math.isfinite(value):
        raise OverflowError
    return value
