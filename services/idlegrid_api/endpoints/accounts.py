import asyncio
import codecs
import csv
import io
from functools import partial
from typing import Literal

from aiohttp import web

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_api.usage import Tabulation, extract_for
from idlegrid_model import routes
from idlegrid_model.accounts import UsageQuery, UsageReport, usage_table
from idlegrid_model.booking import GetCharges
from idlegrid_model.cells import SEPARATORS, Cells
from idlegrid_model.ids import USER_PARTITIONS, partition_of_application, partition_of_user
from idlegrid_model.ledgers import Extract, PostLedger, ReadLedger, SetPrices
from idlegrid_model.messages import Rules
from idlegrid_model.prices import PriceChange, PriceList
from idlegrid_model.requests import GetRules
from idlegrid_model.tokens import Role
from idlegrid_runtime.blocking import without_blocking

endpoints = Endpoints()

_BYTES_PER_ROW = 500


class UsageFileQuery(UsageQuery, kw_only=True):
    separator: Literal["comma", "semicolon", "tab"] = "comma"


@endpoints.add("GET", "/usage", Access.PEOPLE)
async def get_usage(call: Call, query: UsageQuery) -> UsageReport:
    """Get what ended attempts and reservations have used and cost, by user, application, group and period.

    A user finds their own, and what ran on the groups that they administer. An administrator finds everyone's.
    """
    tabulation = Tabulation(extract := extract_for(call.caller, query))
    if call.caller.role is Role.ADMIN and extract.user != call.caller.user:
        await call.grid.auditor.note_survey(call.caller, call.http, call.trail)
    readings = (_read_ledger(call, number, tabulation) for number in _partitions(extract))
    await asyncio.gather(_read_reservations(call, tabulation), *readings)
    return await without_blocking(len(tabulation) * _BYTES_PER_ROW, partial(tabulation.report, query.limit))


@endpoints.add("GET", "/usage.csv", Access.PEOPLE, media_type="text/csv")
async def get_usage_as_csv(call: Call, query: UsageFileQuery) -> web.Response:
    """Get the same report as CSV, in which no cell can become a spreadsheet's formula."""
    report = await get_usage(call, query)
    body = await without_blocking(len(report.rows) * _BYTES_PER_ROW, partial(_csv, report, SEPARATORS[query.separator]))
    headers = {"Content-Disposition": 'attachment; filename="usage.csv"'}
    return web.Response(body=body, content_type="text/csv", charset="utf-8", headers=headers)


@endpoints.add("GET", "/prices", Access.PEOPLE)
async def get_prices(call: Call) -> PriceList:
    """Get what an hour of a CPU, a GiB of memory and a GPU costs: on the grid at large, and in each group."""
    return _price_list(await call.ask_registry(GetRules()))


@endpoints.add("PATCH", "/prices", Access.ADMINS, audits_body=True)
async def set_prices(call: Call, body: PriceChange) -> PriceList:
    """Change the prices of the workers whose group has none. Jobs that are on workers keep those that they have."""
    return _price_list(await call.ask_registry(SetPrices(body)))


def _partitions(extract: Extract) -> list[int]:
    if extract.application is not None:
        return [partition_of_application(extract.application)]
    return [partition_of_user(extract.only_user)] if extract.only_user else list(range(USER_PARTITIONS))


async def _read_ledger(call: Call, number: int, tabulation: Tabulation) -> None:
    """A partition that does not answer fails the report, which would otherwise look whole."""
    route, cursor = routes.partition(number), None
    await call.grid.bus.ask(route, PostLedger())
    while True:
        tabulation.add_page(page := await call.grid.bus.ask(route, ReadLedger(tabulation.extract, cursor)))
        if (cursor := page.next_cursor) is None:
            return


async def _read_reservations(call: Call, tabulation: Tabulation) -> None:
    for charge in await call.ask_registry(GetCharges(tabulation.extract.only_user, tabulation.since, tabulation.until)):
        tabulation.add_reservation(charge)
        await asyncio.sleep(0)


def _csv(report: UsageReport, separator: str) -> bytes:
    headings, rows = usage_table(report)
    text, cell = io.StringIO(), Cells(separator).text
    csv.writer(text, delimiter=separator).writerows([headings, *(map(cell, row) for row in rows)])
    # Excel needs the mark to read accents.
    return codecs.BOM_UTF8 + text.getvalue().encode(errors="backslashreplace")


def _price_list(rules: Rules) -> PriceList:
    return PriceList(rules.prices, {name: each.prices for name, each in sorted(rules.groups.items()) if each.prices})
