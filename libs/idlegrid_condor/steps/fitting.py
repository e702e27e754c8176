"""Finds the templates and the columns that give back a run of jobs, which were worked out one by one."""

from collections.abc import Mapping, Sequence

from idlegrid_condor.language import marks
from idlegrid_condor.steps.texts import Column, Form, Group, Texts

NUMBER_COLUMNS = {marks.STEP: "step", marks.ROW: "row"}


class Listing:
    """Consecutive jobs of one form."""

    def __init__(self, first: int, form: Form, variables: Sequence[str], sketch: Texts | None) -> None:
        """The sketch only suggests templates: each is tried on every job."""
        self.form = form
        self._first = first
        self._variables = variables
        self._sketch = sketch
        self._values: list[Mapping[str, str]] = []
        self._texts: list[Texts] = []
        self._columns: dict[str, Column] = {}
        self._keys: dict[tuple[str, ...], str] = {}

    def add(self, values: Mapping[str, str], texts: Texts) -> None:
        self._values.append(values)
        self._texts.append(texts)

    def group(self) -> Group:
        for name in self._variables:
            if all(name.lower() in values for values in self._values):
                self._add_column(name.lower(), name)
        fields = [self._field(at, name) for at, name in enumerate(Texts._fields)]
        return Group(range(self._first, self._first + len(self._texts)), self.form, Texts(*fields), self._columns)

    def _field(self, at: int, field: str) -> Sequence[str]:
        rows = [texts[at] for texts in self._texts]
        if rows.count(rows[0]) == len(rows):
            return rows[0]
        sketched = self._sketch[at] if self._sketch else ()
        templates = []
        for position, texts in enumerate(zip(*rows, strict=True)):
            # An item of several words shifts those after it, so the sketch is counted from both of its ends.
            candidates = [
                sketched[each] for each in (position, position - len(rows[0])) if -len(sketched) <= each < len(sketched)
            ]
            templates.append(self._template(texts, candidates, self._column_name(field, position, len(rows[0]))))
        return templates

    def _column_name(self, field: str, position: int, of: int) -> str:
        if field == "env" and self.form.variables[position].isidentifier():
            return self.form.variables[position]
        return field if of == 1 else f"{field}{position + (field != 'arg')}"

    def _template(self, texts: tuple[str, ...], candidates: list[str], name: str) -> str:
        if texts.count(texts[0]) == len(texts):
            return texts[0]
        for candidate in (*candidates, marks.mark(marks.PROCESS)):
            if self._fits(candidate, texts):
                return candidate
        # A value cannot hold a placeholder, so what lies on each side of the cluster's gets a column.
        divided = [text.split(marks.CLUSTER_MARK) for text in texts]
        if len(set(map(len, divided))) > 1:
            raise marks.ClusterNeededError
        return marks.CLUSTER_MARK.join(self._stand_in(parts, name) for parts in zip(*divided, strict=True))

    def _fits(self, candidate: str, texts: tuple[str, ...]) -> bool:
        if any(marks.filled(candidate, values) != text for values, text in zip(self._values, texts, strict=True)):
            return False
        for key in marks.names_in(candidate):
            if key not in (marks.PROCESS, marks.CLUSTER, *self._columns):
                self._add_column(key, NUMBER_COLUMNS.get(key, key))
        return True

    def _add_column(self, key: str, name: str) -> None:
        values = tuple(values[key] for values in self._values)
        self._columns[key] = Column(name, values)
        self._keys.setdefault(values, key)

    def _stand_in(self, values: tuple[str, ...], name: str) -> str:
        if values.count(values[0]) == len(values):
            return values[0]
        key = self._keys.setdefault(values, f"#{len(self._columns)}")
        self._columns.setdefault(key, Column(name, values))
        return marks.mark(key)
