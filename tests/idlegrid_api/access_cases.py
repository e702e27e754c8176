"""How to call each route, by its operationId: one line each.

A case is given the campus and the person who is to call, and is asked again after each call that is let in. Its
keywords are the route's path and query parameters. For an owner's rule, the thing must be named by a `Thing`.
"""

from dataclasses import dataclass

import msgspec

from tests.idlegrid_api.campus import GROUP, TRIVIAL, WORKER, Thing, new_build, new_hosted, new_key, new_signed
from tests.support.grid import new_name
from tests.support.visits import new_visit


@dataclass
class Case:
    body: object
    status: int | None
    parameters: dict


def call(body=None, *, status=None, **parameters):
    """`status` is for a call that is let in and cannot succeed here."""
    return Case(body, status, parameters)


def usage(campus, me):
    """A group's administrator is meant to see who has run on that group, and on no other workers."""
    return call(group="-") if me is campus.keeper else call()


def plain(campus, me):
    return call()


CASES = {
    "act_on_application": lambda c, me: call(id=c.app, action="release"),
    "act_on_job": lambda c, me: call(id=c.job, action="retry"),
    "add_build": lambda c, me: call(new_build(me)),
    "add_flock": lambda c, me: call({"url": "nowhere", "token": "none"}, name="away", status=400),
    "add_hosted": lambda c, me: call(new_hosted()),
    "add_user": lambda c, me: call({"name": new_name("added")}),
    "admit_machine": lambda c, me: call({"public_key": "A" * 43 + "=", "digest": "0" * 64}, name=" ", status=400),
    "begin_downloads": lambda c, me: call({"hashes": [c.output]}, application=c.app),
    "begin_uploads": lambda c, me: call({"hashes": [c.output]}),
    "cancel_reservation": lambda c, me: call(id=c.spare_reservation),
    "certify_key": lambda c, me: call(new_key()),
    "check_health": plain,
    "confirm_reservation": lambda c, me: call(id=c.reservation),
    "create_console_link": plain,
    "create_key": plain,
    "create_token": lambda c, me: call({"role": "worker", "group": GROUP}),
    "create_volunteer_link": plain,
    "delete_application": lambda c, me: call(id=c.new_app()),
    "delete_job": lambda c, me: call(id=c.new_job()),
    "describe_api": plain,
    "demote_worker": lambda c, me: call(name=WORKER),
    "download_file": lambda c, me: call(sha256=c.output, application=c.app),
    "draft_workflow": lambda c, me: call({"command": {"shell": "true"}}),
    "drain_worker": lambda c, me: call(name=WORKER),
    "explain_application": lambda c, me: call(id=c.encrypted),
    "explain_job": lambda c, me: call(id=c.job),
    "explain_worker": lambda c, me: call(name=WORKER),
    "forget_warehouse": lambda c, me: call(name=c.admin.json("GET", "/warehouses")[0]["name"], status=409),
    "get_activity": plain,
    "get_application": lambda c, me: call(id=c.app),
    "get_authorities": plain,
    "get_default_quota": plain,
    "get_failures": lambda c, me: call(id=c.app),
    "get_hosted": lambda c, me: call(reference=c.hosted),
    "get_info": plain,
    "get_job": lambda c, me: call(id=c.job),
    "get_key": lambda c, me: call(id=c.encrypted),
    "get_machine_certificate": lambda c, me: call(id=c.machine_id),
    "get_quota": lambda c, me: call(name=Thing(c.owner.name, "stranger")),
    "get_reservation": lambda c, me: call(id=c.reservation),
    "get_prices": plain,
    "get_retention": plain,
    "get_usage": usage,
    "get_usage_as_csv": usage,
    "get_session": plain,
    "get_signature": lambda c, me: call(id=c.app),
    "get_timeline": lambda c, me: call(id=c.app),
    "get_visit_news": lambda c, me: call(home="home", bridge="bridge"),
    "list_active_applications": plain,
    "list_application_events": lambda c, me: call(id=c.app),
    "list_applications": plain,
    "list_events": lambda c, me: call(id=c.job),
    "list_flocks": plain,
    "list_groups": plain,
    "list_hosted": plain,
    "list_jobs": lambda c, me: call(id=c.app),
    "list_machines": plain,
    "list_migrations": plain,
    "list_mount_relays": lambda c, me: call(id="0" * 32),
    "list_modules": plain,
    "list_queues": plain,
    "list_reservations": plain,
    "list_shared_applications": plain,
    "list_steps": lambda c, me: call(id=c.app),
    "list_tokens": plain,
    "list_users": plain,
    "list_volunteer_links": plain,
    "list_visits": lambda c, me: call(home="home", bridge="bridge"),
    "list_warehouses": plain,
    "list_workers": plain,
    "order_visits": lambda c, me: call({"home": "home", "bridge": "bridge"}),
    "peek_queue": lambda c, me: call(name="parked"),
    "amend_application": lambda c, me: call({}, id=c.app, status=409),
    "plan_application": lambda c, me: call(id=c.encrypted, status=409),
    "plan_workflow": lambda c, me: call(TRIVIAL),
    "post_visit": lambda c, me: call(msgspec.to_builtins(new_visit(requirements="false"))),
    "find_rooms": lambda c, me: call({"home": "far", "shapes": []}),
    "promote_worker": lambda c, me: call({}, name="nobody", status=404),
    "purge_queue": lambda c, me: call({"limit": 0}, name="parked"),
    "read_audit_log": plain,
    "read_log": lambda c, me: call(id=c.job),
    "remove_flock": lambda c, me: call(name="away", status=404),
    "remove_group": lambda c, me: call(name=c.new_group()),
    "remove_hosted": lambda c, me: call(reference=c.new_hosted()),
    "remove_module": lambda c, me: call(reference=c.new_module()),
    "remove_user": lambda c, me: call(name=c.new_user("leaver").name),
    "repair_warehouses": lambda c, me: call(wait=0),
    "replay_queue": lambda c, me: call({"limit": 0}, name="parked"),
    "request_reservation": lambda c, me: call({"cpus": 4000, "start": "+1h", "duration": "1h"}),
    "resolve_module": lambda c, me: call(module=me.json("POST", "/modules", new_build(me))["name"]),
    "resume_worker": lambda c, me: call(name=WORKER),
    "revoke_machine": lambda c, me: call(name=c.new_machine()),
    "revoke_token": lambda c, me: call(id=c.new_token()),
    "revoke_volunteer_link": lambda c, me: call(id=c.admin.client.admin.create_volunteer_link().id),
    "set_default_quota": lambda c, me: call({"max_queued": None}),
    "set_group": lambda c, me: call({"disk": "10G"}, name=GROUP),
    "set_prices": lambda c, me: call({}),
    "set_retention": lambda c, me: call({"seconds": None}),
    "set_user": lambda c, me: call({"weight": 2}, name=c.owner.name),
    "share_application": lambda c, me: call({"groups": ["friends"]}, id=c.app, verb="share"),
    "share_hosted": lambda c, me: call({"groups": ["friends"]}, reference=c.hosted, verb="share"),
    "share_module": lambda c, me: call({"groups": ["friends"]}, reference=c.module, verb="share"),
    "sign_in": plain,
    "sign_out": lambda c, me: call(status=403),
    "start_migrations": plain,
    "stream_events": plain,
    "submit": lambda c, me: call(TRIVIAL),
    "submit_hosted": lambda c, me: call(reference=c.hosted),
    "submit_signed": lambda c, me: call(new_signed(me)),
    "summarise_fleet": plain,
}
