"""Splitting a formula into its outcome and its parts, and each part into terms."""

import ast
from dataclasses import dataclass
from functools import lru_cache

import patsy
from patsy.infix_parser import ParseNode
from patsy.parse_formula import parse_formula

from logitchoice.exceptions import FormulaError

Term = tuple[str, ...]  # The code of each factor; the intercept has none.

_CLOSING = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Formula:
    """The code of each column of the outcome, and the terms of each part."""

    outcome: tuple[str, ...]
    parts: tuple[tuple[Term, ...], ...]


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Split at each separator that is in no bracket and no string."""
    pieces = []
    start = 0
    expected = []  # the closing brackets that are due, innermost last
    quote = ""  # that which opened the string we are in, if any
    escaped = False
    for position, character in enumerate(text):
        if quote:
            if character == quote and not escaped:
                quote = ""
            escaped = character == "\\" and not escaped
        elif character in "'\"":
            quote = character
        elif character in _CLOSING:
            expected.append(_CLOSING[character])
        elif character in _CLOSING.values():
            if not expected or expected.pop() != character:
                raise FormulaError(f"The formula has an unmatched {character!r}: {text!r}.")
        elif character == "#":
            raise FormulaError(f"'#' would cut the formula short: {text!r}. Write such a column as Q('name').")
        elif character == separator and not expected:
            pieces.append(text[start:position])
            start = position + 1
    if quote or expected:
        raise FormulaError(f"The formula lacks a closing {quote or expected[-1]!r}: {text!r}.")
    return [*pieces, text[start:]]


def _refuse_idle_power(node: ParseNode) -> None:
    """Refuse ``x**2``, which to patsy is the interaction of x with itself."""
    if node.type == "**" and node.args[0].type == "PYTHON_EXPR":
        code = node.args[0].token.extra
        power = getattr(node.args[1].token, "extra", 2)
        raise FormulaError(f"In a formula, {code}**{power} is {code} itself. For the power write I({code}**{power}).")
    for argument in node.args:
        _refuse_idle_power(argument)


def parse_code(code: str) -> ast.Expression:
    try:
        return ast.parse(code, mode="eval")
    except (SyntaxError, ValueError):
        raise FormulaError(
            f"Cannot read {code!r} in the formula. Join terms with +, and write a column whose name is not a Python "
            "name as Q('its name')."
        ) from None


def _refuse_bitwise(code: str) -> None:
    """Refuse R's ``(1 | id)`` and ``x^2``, which Python would read as operations on bits."""
    if "|" not in code and "^" not in code:
        return
    operator = getattr(parse_code(code).body, "op", None)
    if isinstance(operator, ast.BitOr):
        raise FormulaError(
            f"'|' separates the parts of a formula and cannot stand in brackets: ({code}). For a logical or, write "
            f"I({code}); for coefficients that vary over people, use MixedLogit with random=."
        )
    if isinstance(operator, ast.BitXor):
        raise FormulaError(f"'^' is not a power in Python: write I({code.replace('^', '**')}).")


@lru_cache(maxsize=256)
def parse_terms(text: str) -> tuple[Term, ...]:
    """The terms of one side or part, with patsy's implicit intercept."""
    if not text.strip():
        raise FormulaError("A part of the formula is empty. Write 0 for a part with nothing in it, or 1 for constants.")
    text = " ".join(text.splitlines())
    try:
        tree = parse_formula(text)
        description = patsy.ModelDesc.from_formula(tree)
    except Exception as error:  # patsy passes on whatever its tokenizer raises.
        reason = getattr(error, "message", None) or "it is not valid"
        raise FormulaError(f"Cannot read {text.strip()!r} in the formula: {reason}.") from None
    if description.lhs_termlist:
        raise FormulaError(f"{text.strip()!r} must list terms only, without '~'.")
    _refuse_idle_power(tree)
    terms = tuple(tuple(factor.code for factor in term.factors) for term in description.rhs_termlist)
    for code in {code for term in terms for code in term}:
        _refuse_bitwise(code)
    return terms


def parse(formula: object) -> Formula:
    """Split ``outcome ~ part | part | ...``."""
    if not isinstance(formula, str):
        raise FormulaError(
            f"The formula must be a string such as 'chosen ~ cost + time', not {type(formula).__name__}."
        )
    sides = split_outside_brackets(formula, "~")
    if len(sides) != 2 or not sides[0].strip():
        raise FormulaError(f"A formula has an outcome, one '~', then terms, as in 'chosen ~ cost'; got {formula!r}.")
    outcome = [term for term in parse_terms(sides[0]) if term]
    if not outcome or any(len(term) > 1 for term in outcome):
        raise FormulaError(f"The outcome {sides[0].strip()!r} must be a column, or an expression inside I().")
    parts = tuple(parse_terms(part) for part in split_outside_brackets(sides[1], "|"))
    return Formula(tuple(term[0] for term in outcome), parts)
