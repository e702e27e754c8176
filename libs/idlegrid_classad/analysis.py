"""What can be told of an expression without evaluating it."""

from idlegrid_classad.syntax import (
    BUILT_IN_NAMES,
    Call,
    Node,
    Record,
    Reference,
    Scope,
    Selection,
    children,
    walk,
)


def references(node: Node) -> frozenset[Reference]:
    found = set()
    pending: list[tuple[Node, tuple[frozenset[str], ...]]] = [(node, ())]
    while pending:
        node, nested = pending.pop()
        if isinstance(node, Reference) and node.name.lower() not in BUILT_IN_NAMES:
            key = node.name.lower()
            if node.scope is Scope.TARGET or not any(key in names for names in nested):
                found.add(Reference(key, node.scope))
        elif isinstance(node, Record):
            nested = (*nested, frozenset(name.lower() for name, _ in node.attributes))
        pending.extend((child, nested) for child in children(node))
    return frozenset(found)


def is_dynamic(node: Node) -> bool:
    return any(map(_is_dynamic_itself, walk(node)))


def unknown_functions(node: Node) -> list[str]:
    called = dict.fromkeys(each.function for each in walk(node) if isinstance(each, Call))
    if not called:
        return []
    from idlegrid_classad.functions import FUNCTIONS

    return [name for name in called if name.lower() not in FUNCTIONS]


def function_names() -> list[str]:
    from idlegrid_classad.functions import FUNCTIONS

    return sorted(function.name for function in FUNCTIONS.values())


def _is_dynamic_itself(node: Node) -> bool:
    if isinstance(node, Call):
        from idlegrid_classad.functions import FUNCTIONS

        function = FUNCTIONS.get(node.function.lower())
        return function is not None and len(node.arguments) < function.dynamic_below
    # `Gpu.Memory` reads the Memory of the ad around Gpu, if Gpu turns out to have none.
    return isinstance(node, Selection) or (isinstance(node, Reference) and node.name.lower() in BUILT_IN_NAMES)
