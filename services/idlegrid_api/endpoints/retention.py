from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.requests import GetRetention, SetRetention
from idlegrid_model.views import Retention

endpoints = Endpoints()


@endpoints.add("GET", "/retention", Access.PEOPLE)
async def get_retention(call: Call) -> Retention:
    """Get how long applications are kept after they end. Null: for ever."""
    return await call.ask_registry(GetRetention())


@endpoints.add("PUT", "/retention", Access.ADMINS, audits_body=True)
async def set_retention(call: Call, body: Retention) -> Retention:
    """Set how long every user's applications are kept after they end. Those that are older are deleted at once."""
    return await call.ask_registry(SetRetention(body))
