"""What becomes of a job when it exits, and as time passes: ClassAd expressions, under HTCondor's names."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

Formula = Annotated[str, Meta(description="A ClassAd expression over the job")] | None


class JobPolicy(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    success_exit_code: Annotated[int, Meta(ge=0, lt=2**32, description="The one status with which it succeeds")] = 0
    hold: Annotated[bool, Meta(description="Its jobs begin held")] = False
    on_exit_remove: Formula = None
    on_exit_hold: Formula = None
    on_exit_hold_reason: Formula = None
    on_exit_hold_subcode: Formula = None
    periodic_hold: Formula = None
    periodic_hold_reason: Formula = None
    periodic_hold_subcode: Formula = None
    periodic_release: Formula = None
    periodic_remove: Formula = None
    request_memory: Annotated[str, Meta(description="In MB; evaluated again before a job runs again")] | None = None
    request_disk: Annotated[str, Meta(description="In kB; likewise")] | None = None

    def expressions(self) -> Iterator[tuple[str, str]]:
        return ((key, text) for key in self.__struct_fields__ if isinstance(text := getattr(self, key), str))
