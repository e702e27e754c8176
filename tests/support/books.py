"""A Sim's ledger, read as a report would read it."""

from idlegrid_api.usage import Tabulation, extract_for
from idlegrid_coordinator.core.accounts.extracts import Extraction
from idlegrid_model.accounts import UsageQuery
from idlegrid_model.ledgers import PostLedger
from idlegrid_model.prices import Prices, Tariff
from tests.support.sim import USER

# So that a CPU second costs 1 on the first, and 10 on the second.
CHEAP = Tariff("cheap", Prices(cpu=3600))
DEAR = Tariff("dear", Prices(cpu=36_000, memory=7200, gpu=360_000))


def report(sim, by="", caller=USER, limit=None, **query):
    sim.send(PostLedger())
    extract = extract_for(caller, UsageQuery(by=by, **query))
    extraction, tabulation = Extraction(sim.number, extract), Tabulation(extract)
    for key, record in sim.records.items():
        if extraction.first_key < key < extraction.stop_key:
            extraction.add(bytes(record.body))
    tabulation.add_page(extraction.page(None))
    return tabulation.report(limit)
