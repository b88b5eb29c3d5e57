"""Arithmetic in the coordinates, such as "1.5 + cos(4*x)". The text is parsed and walked, never run."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax.numpy as jnp

from benard.equations.record import Array
from benard.errors import InputError, suggestion

LONGEST = 2000
CONSTANTS = {"pi": math.pi, "e": math.e}
UNARY = ("sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh", "exp", "log", "log10", "sqrt", "abs", "sign", "floor")
FUNCTIONS = {name: (name, 1) for name in UNARY} | {"min": ("minimum", 2), "max": ("maximum", 2), "where": ("where", 3)}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Expression:
    """A number or a formula in the given names. `label` says where it stands, for messages."""

    def __init__(self, source: float | str, names: Collection[str], label: str) -> None:
        self.source, self._label, self._known = source, label, names
        self.names: set[str] = set()
        if len(str(source)) > LONGEST:
            raise InputError(f"{label} is longer than {LONGEST} characters. Shorten it.")
        try:
            self._evaluate = self._compile(ast.parse(str(source).strip().replace("^", "**"), mode="eval").body)
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise InputError(f"{label} = '{source}' is not a number or an arithmetic expression.") from error

    def __call__(self, values: Mapping[str, Array], xp: Any = jnp) -> Array:
        """The value at the given coordinates, computed with the array library `xp`."""
        return self._evaluate(values, xp)

    def _compile(self, node: ast.expr) -> Callable[[Mapping[str, Array], Any], Array]:
        match node:
            case ast.Constant(value=int() | float() as number):
                return lambda values, xp: xp.asarray(float(number))
            case ast.Name(id=name) if name in self._known:
                self.names.add(name)
                return lambda values, xp: values[name]
            case ast.Name(id=name) if name in CONSTANTS:
                return self._compile(ast.Constant(CONSTANTS[name]))
            case ast.Name(id=name) | ast.Call(func=ast.Name(id=name)) if name not in FUNCTIONS:
                known = [*self._known, *CONSTANTS, *FUNCTIONS]
                raise InputError(f"{self._label} uses the unknown name '{name}'. {suggestion(name, known)}")
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if len(args) == FUNCTIONS[name][1]:
                parts = [self._compile(arg) for arg in args]
                return lambda values, xp: getattr(xp, FUNCTIONS[name][0])(*(part(values, xp) for part in parts))
            case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=int() as power)) if power < 100:
                # A whole power keeps its derivatives finite at zero and below.
                base = self._compile(left)
                return lambda values, xp: base(values, xp) ** power
            case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]) if (
                type(op) in OPERATORS
            ):
                first, second = self._compile(left), self._compile(right)
                return lambda values, xp: 1.0 * OPERATORS[type(op)](first(values, xp), second(values, xp))
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in OPERATORS:
                inner = self._compile(operand)
                return lambda values, xp: OPERATORS[type(sign)](inner(values, xp))
        raise InputError(
            f"{self._label} holds '{ast.unparse(node)}', which is not arithmetic. "
            f"Use numbers, + - * / ** % < >, and {', '.join(FUNCTIONS)}."
        )
