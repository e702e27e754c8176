import secrets

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import NotFoundError
from idlegrid_model.ids import Target, parse_application_id
from idlegrid_model.keys import ApplicationKey
from idlegrid_model.requests import GetApplication
from idlegrid_security.application_keys import application_key

endpoints = Endpoints()


@endpoints.add("POST", "/keys", Access.PEOPLE, status=201)
async def create_key(call: Call) -> ApplicationKey:
    """Get a new key, with which to encrypt an application's files before they are uploaded.

    Give its id as the workflow's `key_id`. It serves only the caller's own applications.
    """
    key_id = secrets.token_hex(16)
    return ApplicationKey(key_id, application_key(call.grid.master_key, call.caller.user, key_id))


@endpoints.add("GET", "/applications/{id}/key", Access.READERS)
async def get_key(call: Call, id: str) -> ApplicationKey:
    """Get the key to an encrypted application's files and logs."""
    target = Target(parse_application_id(id))
    status = await call.ask_about(target, GetApplication(call.caller, target))
    if status.key_id is None:
        raise NotFoundError(f"application {status.id} is not encrypted, so it has no key")
    return ApplicationKey(status.key_id, application_key(call.grid.master_key, status.owner, status.key_id))
