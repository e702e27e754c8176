from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.doctor.facts import gather_facts
from idlegrid_api.doctor.judgements import judge
from idlegrid_api.routing import Endpoints
from idlegrid_model.operations import Checkup

endpoints = Endpoints()

_NO_FILE = "0" * 64


@endpoints.add("GET", "/health", Access.ADMINS)
async def check_health(call: Call) -> Checkup:
    """Check every part of the grid, and say what to do about each fault. It answers 200 however much is broken."""
    facts = await gather_facts(call.grid)
    probes = {
        each.name: call.absolute(each.public_url + call.grid.signer.sign("read", each.name, "files", _NO_FILE))
        for each in facts.present
        if each.service == "warehouse"
    }
    return Checkup(findings=judge(facts), probes=probes)
