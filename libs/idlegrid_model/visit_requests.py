"""What the api asks of a user's partition for a bridge. A new visit comes as a Submit."""

from idlegrid_model.requests import Request
from idlegrid_model.tokens import Caller
from idlegrid_model.visits import News, VisitOrders, VisitPage, VisitsQuery


class ListVisits(Request[VisitPage]):
    caller: Caller
    query: VisitsQuery


class GetNews(Request[News]):
    caller: Caller
    query: VisitsQuery


class OrderVisits(Request[None]):
    caller: Caller
    orders: VisitOrders
