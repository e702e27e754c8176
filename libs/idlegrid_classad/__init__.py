"""The ClassAd language, in which jobs and workers describe themselves and each other. It does no I/O.

Text goes through `lexer` and `parser` to a tree (`syntax`), and back through `unparse`. On first use, `compiler` turns
a tree into closures over `scopes`, `operators` and `functions`, which run within `limits`. `ads` is the public face.
"""

from idlegrid_classad.ads import EMPTY, ClassAd, Expression, is_attribute_name
from idlegrid_classad.analysis import function_names
from idlegrid_classad.display import format_value, to_json
from idlegrid_classad.errors import ClassAdSyntaxError
from idlegrid_classad.limits import Budget, BudgetSpentError
from idlegrid_classad.reading import parse, parse_ad
from idlegrid_classad.syntax import Reference, Scope, Special
from idlegrid_classad.values import ERROR, UNDEFINED, Value, type_name

__all__ = [
    "EMPTY",
    "ERROR",
    "UNDEFINED",
    "Budget",
    "BudgetSpentError",
    "ClassAd",
    "ClassAdSyntaxError",
    "Expression",
    "Reference",
    "Scope",
    "Special",
    "Value",
    "format_value",
    "function_names",
    "is_attribute_name",
    "parse",
    "parse_ad",
    "to_json",
    "type_name",
]
