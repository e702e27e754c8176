"""The machines that have enrolled. A name belongs to one of them at a time, so others can go by names."""

from collections.abc import Callable

from msgspec import Struct

from idlegrid_coordinator.core.grid import audit
from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_model.audit import AuditEntry
from idlegrid_model.errors import ConflictError, ForbiddenError, NotFoundError, RevokedError, TooLargeError
from idlegrid_model.flocks import FLOCK_SPONSOR
from idlegrid_model.identities import MAX_MACHINES, Enrol, GetCertificates, ListMachines, Machine, RevokeMachine
from idlegrid_model.tokens import Caller, Credential, Denial, MachineKey, Role
from idlegrid_model.volunteers import is_volunteer


class _Entry(Struct):
    machine: Machine
    public_key: bytes
    digest: str
    sponsor: str


class Machines:
    def __init__(self, desk: Desk, on_revoked: Callable[[list[str]], None]) -> None:
        """`on_revoked` is given the digests of their tokens."""
        self._desk = desk
        self._on_revoked = on_revoked
        self._by_id = desk.stored("machine", _Entry)
        self._by_digest = {entry.digest: entry for entry in self._by_id.values()}
        self._by_name = {entry.machine.name: entry for entry in self._by_id.values() if not entry.machine.revoked}
        self.handlers: Handlers = {
            Enrol: self._enrol,
            ListMachines: self._list,
            RevokeMachine: self._revoke_by_name,
            GetCertificates: self._certificates,
        }

    def judge(self, digest: str) -> Credential | Denial | None:
        """What a machine's token proves, or why it proves nothing. None if it is no machine's."""
        if (entry := self._by_digest.get(digest)) is None:
            return None
        machine = entry.machine
        if machine.revoked:
            return Denial(_revoked(machine), of_machine=True)
        key = MachineKey(machine.name, entry.public_key, is_flock=machine.join_token == FLOCK_SPONSOR)
        return Credential(Caller(entry.sponsor, Role.WORKER), machine.id, group=machine.group, machine=key)

    def _enrol(self, request: Enrol) -> None:
        machine, sponsor = request.machine, request.sponsor
        if is_volunteer(machine.name):
            raise ConflictError(f"names such as {machine.name!r} are kept for volunteers; give it another --name")
        known = self._by_id.get(machine.id)
        if self._by_digest.get(request.digest, known) is not known or (known and known.machine.name != machine.name):
            raise ConflictError("its key or its token is another machine's; give it a new --dir")
        if known is not None:
            self._renew(known, request.digest)
            return
        if len(self._by_name) >= MAX_MACHINES and machine.name not in self._by_name:
            raise TooLargeError(f"this grid has {MAX_MACHINES:,} machines, which is the limit; revoke some")
        if (holder := self._by_name.get(machine.name)) is not None:
            if holder.machine.join_token == FLOCK_SPONSOR:
                raise ConflictError(f"{machine.name!r} is a flock's name; give this machine another --name")
            if not sponsor.replaces or sponsor.group not in (None, holder.machine.group):
                raise ConflictError(
                    f"another machine has enrolled as {machine.name!r}; give this one another --name, or if it takes"
                    " that one's place, have an administrator run `idlegrid machine revoke` on it"
                )
            self._revoke(holder)
        entry = _Entry(machine, request.public_key, request.digest, sponsor.caller.user)
        self._by_id[machine.id] = self._by_digest[entry.digest] = self._by_name[machine.name] = entry
        self._desk.store("machine", machine.id, entry)
        details = f"machine {machine.id}, with the join token {sponsor.id}"
        enrolment = AuditEntry(
            time=self._desk.now,
            user=f"{entry.sponsor} ({Role.WORKER})",
            address=request.address,
            action="enrol_machine",
            subject=machine.name,
            details=details + (f", in place of {holder.machine.id}" if holder else ""),
        )
        audit.record(self._desk, enrolment)

    def _renew(self, entry: _Entry, digest: str) -> None:
        if entry.machine.revoked:
            raise RevokedError(_revoked(entry.machine))
        if digest != entry.digest:
            self._by_digest[digest] = self._by_digest.pop(entry.digest)
            self._on_revoked([entry.digest])
            entry.digest = digest
            self._desk.store("machine", entry.machine.id, entry)

    def _list(self, request: ListMachines) -> list[Machine]:
        named = (entry.machine for entry in self._by_id.values() if request.name in (None, entry.machine.name))
        visible = [machine for machine in named if _may_manage(request.caller, machine)]
        return sorted(visible, key=lambda machine: (machine.name, machine.enrolled))

    def _revoke_by_name(self, request: RevokeMachine) -> Machine:
        entry = self._by_name.get(request.name)
        if request.caller.role is not Role.ADMIN and not (entry and _may_manage(request.caller, entry.machine)):
            raise ForbiddenError(
                "only an administrator of the grid, or of the group that it is bound to, may revoke it"
            )
        if entry is None:
            raise NotFoundError(f"no machine is enrolled as {request.name!r}; `idlegrid machine list` shows them")
        self._revoke(entry)
        return entry.machine

    def _revoke(self, entry: _Entry) -> None:
        entry.machine.revoked = self._desk.now
        del self._by_name[entry.machine.name]
        self._desk.store("machine", entry.machine.id, entry)
        self._on_revoked([entry.digest])

    def _certificates(self, request: GetCertificates) -> dict[str, str]:
        return {id: self._by_id[id].machine.certificate for id in request.machines if id in self._by_id}


def _may_manage(caller: Caller, machine: Machine) -> bool:
    return caller.role is Role.ADMIN or machine.group in caller.administers


def _revoked(machine: Machine) -> str:
    return f"this machine was revoked at {machine.revoked:%Y-%m-%d %H:%M} UTC; only another join token lets it in again"
