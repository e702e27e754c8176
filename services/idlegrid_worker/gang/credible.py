"""What a leader believes of another member. It reports that as its own, and must not be left with a bad report."""

import msgspec

from idlegrid_model.limits import MAX_RESULT_BYTES
from idlegrid_worker.errors import JobError
from idlegrid_worker.gang.messages import Exited, News, ToLeader
from idlegrid_worker.results.verdicts import parse_result

# So that the sum over all members has 63 bits at most.
_MOST_USAGE = 2**54
_MOST_STATUS = 255

# A number such as 1e15 is longer when it is written again.
_MOST_RESULT_BYTES = 8 * MAX_RESULT_BYTES


def is_credible(message: ToLeader, ranks: range) -> bool:
    """`ranks` are the member's own."""
    match message:
        case News(news):
            return news["rank"] in ranks and abs(news.get("status", 0)) <= _MOST_STATUS
        case Exited(ended):
            usage = (ended.cpu_seconds, ended.peak_memory, ended.peak_disk)
            return all(0 <= each <= _MOST_USAGE for each in usage) and _is_result(ended.result or {})
    return True


def _is_result(result: object) -> bool:
    try:
        parse_result(content := msgspec.json.encode(result))
    except (JobError, TypeError, RecursionError):
        return False
    return len(content) <= _MOST_RESULT_BYTES
