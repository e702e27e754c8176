"""MongoDB, behind the interface of `idlegrid_runtime.store`."""

import asyncio
from collections import defaultdict

from idlegrid_model.errors import UnavailableError
from idlegrid_runtime.store import DuplicateError
from tests.simulation.loop import current_process

_OUTAGE_NOTICED_AFTER = 3.0
_OPERATORS = {
    "$in": lambda value, values: value in values,
    "$gte": lambda value, bound: value is not None and value >= bound,
    "$gt": lambda value, bound: value is not None and value > bound,
    "$lte": lambda value, bound: value is not None and value <= bound,
    "$lt": lambda value, bound: value is not None and value < bound,
    "$exists": lambda value, wanted: (value is not None) == wanted,
}


class Database:
    def __init__(self, world):
        self.world = world
        self.down_until = 0.0
        self.documents = defaultdict(dict)
        """By collection and id."""

    def collection(self, name):
        return Collection(self, name)


class Collection:
    def __init__(self, database, name):
        self.name = name
        self._database, self._world = database, database.world
        self._documents = database.documents[name]

    async def index(self, *fields, **options):
        pass

    async def insert(self, document):
        writer = current_process().name

        def insert():
            if document["_id"] in self._documents:
                self._world.note(writer, f"collides with {self.name} {document['_id']}")
                self._world.seen["fenced write"] += "fence" not in document
                return False
            self._world.note(writer, f"writes {self.name} {document['_id']}", document.get("body", "a fence"))
            self._documents[document["_id"]] = document
            self._world.referee.on_log_entry(document)
            return True

        if not await self._write(insert):
            raise DuplicateError(document["_id"])

    async def insert_missing(self, documents):
        if documents:
            await self._write(lambda: [self._documents.setdefault(each["_id"], each) for each in documents])

    async def replace_older(self, documents, version):
        def replace():
            for document in documents:
                if self._documents.setdefault(document["_id"], document)[version] < document[version]:
                    self._documents[document["_id"]] = document

        if documents:
            await self._write(replace)

    async def replace(self, document):
        await self._write(
            lambda: document["_id"] in self._documents and self._documents.update({document["_id"]: document})
        )

    async def delete(self, query):
        await self._write(lambda: [self._documents.pop(each["_id"]) for each in self._select(query)])

    async def find(self, query, *, sort=None, limit=0, fields=None):
        await self._reach("read")
        found = self._select(query)
        if sort:
            found.sort(key=lambda document: document[sort[0]], reverse=sort[1] < 0)
        await asyncio.sleep(self._world.latency())
        return found[: limit or None]

    async def _write(self, change):
        await self._reach("write")
        if (delay := self._world.faults.delay_of_an_uncertain_write()) is not None:
            self._world.loop.call_outside(delay, change)
            await asyncio.sleep(self._world.latency())
            raise UnavailableError("the grid's database did not say whether it has written")
        outcome = change()
        await asyncio.sleep(self._world.latency())
        return outcome

    async def _reach(self, effect):
        await self._world.faults.before(effect)
        if self._world.loop.now < self._database.down_until:
            await asyncio.sleep(_OUTAGE_NOTICED_AFTER)
            raise UnavailableError("the grid's database is not answering")

    def _select(self, query):
        found = list(self._documents.values())
        for field, wanted in query.items():
            for operator, operand in wanted.items() if isinstance(wanted, dict) else [("$in", [wanted])]:
                holds = _OPERATORS[operator]
                found = [document for document in found if holds(document.get(field), operand)]
        return found
