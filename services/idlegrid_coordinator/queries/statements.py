"""Reading the ledger for a report. One answer takes a bounded part of it, a little at a time."""

import asyncio

from idlegrid_coordinator.core.accounts.extracts import Extraction
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.ledgers import LedgerPage, ReadLedger
from idlegrid_model.limits import MIB

_SHEETS_AT_ONCE = 128
_MOST_SHEETS = 4000
_MOST_BYTES = 16 * MIB
_MOST_ROWS = 4000


async def read_ledger(journal: Journal, partition: int, request: ReadLedger) -> LedgerPage:
    extraction, sheets, size = Extraction(partition, request.extract), 0, 0
    cursor = request.cursor or extraction.first_key
    if request.cursor is None:
        await journal.fold()
    while True:
        records = await journal.read_folded(cursor, extraction.stop_key, extraction.key_pattern, _SHEETS_AT_ONCE)
        for record in records:
            extraction.add(bytes(record.body))
            cursor, sheets, size = record.key, sheets + 1, size + len(record.body)
            if sheets >= _MOST_SHEETS or size > _MOST_BYTES or len(extraction.rows) > _MOST_ROWS:
                return extraction.page(cursor)
            await asyncio.sleep(0)
        if len(records) < _SHEETS_AT_ONCE:
            return extraction.page(None)
