import asyncio

from msgspec.structs import asdict

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model import routes
from idlegrid_model.errors import NotFoundError
from idlegrid_model.ids import partition_of_user
from idlegrid_model.names import check_user_name
from idlegrid_model.quotas import CountQueued, GetQuota, Quota, QuotaChange, QuotaStatus, SetDefaultQuota

endpoints = Endpoints()


@endpoints.add("GET", "/users/{name}/quota", Access.OWNER)
async def get_quota(call: Call, name: str) -> QuotaStatus:
    """Get a user's quotas, whether their own or the default, and how much of each they use."""
    if not call.caller.may_manage(check_user_name(name)):
        raise NotFoundError(f"you are {call.caller.user}, and only an administrator sees another user's quota")
    quota, queued, stored = await asyncio.gather(
        call.ask_registry(GetQuota(name)),
        call.grid.bus.ask(routes.partition(partition_of_user(name)), CountQueued(name)),
        call.grid.storage_quotas.stored(name),
    )
    return QuotaStatus(**asdict(quota), user=name, queued=queued, stored=sum(stored.values()))


@endpoints.add("GET", "/quota", Access.PEOPLE)
async def get_default_quota(call: Call) -> Quota:
    """Get the quotas of every user who has none of their own."""
    return await call.ask_registry(GetQuota(None))


@endpoints.add("PATCH", "/quota", Access.ADMINS, audits_body=True)
async def set_default_quota(call: Call, body: QuotaChange) -> Quota:
    """Change the default quotas. What is left out stays as it is, and null lifts a limit."""
    quota = await call.ask_registry(SetDefaultQuota(body))
    call.grid.storage_quotas.doubt_all()
    return quota
