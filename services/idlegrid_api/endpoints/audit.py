from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.audit import AuditPage, AuditQuery, ListEntries

endpoints = Endpoints()


@endpoints.add("GET", "/audit", Access.ADMINS)
async def read_audit_log(call: Call, query: AuditQuery) -> AuditPage:
    """List administrative acts and refusals, newest first.

    With a filter, a page may be short or empty and still have a next cursor.
    """
    return await call.ask_registry(ListEntries(query))
