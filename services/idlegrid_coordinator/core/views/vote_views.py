"""Polls as users see them: who said what. It is put together from the attempts that voted."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_model.files import Stream
from idlegrid_model.states import EventKind, JobState, Outcome
from idlegrid_model.views import Attempt, JobEvent, Votes
from idlegrid_model.words import listing, shortened

_QUOTED_BYTES = 40
_HASH_SHOWN = 8
_PARTS_NAMED = 3


def tally(numbers: Iterable[int], attempts: Mapping[int, Attempt], agreed: str | None = None) -> list[Votes]:
    """Of the attempts with these numbers; the most agreed answer first."""
    alike: dict[str, list[Attempt]] = {}
    for attempt in (attempts[number] for number in numbers if number in attempts):
        alike.setdefault(attempt.vote or "", []).append(attempt)
    parts = {answer: _parts(first) for answer, (first, *_) in alike.items() if first.outcome is Outcome.SUCCEEDED}
    return [
        Votes(
            answer=answer,
            summary=_summary(parts[answer], parts.values()) if answer in parts else _failure(group[0]),
            workers=[attempt.worker for attempt in group],
            attempts=[attempt.number for attempt in group],
            agreed=answer == agreed,
        )
        for answer, group in sorted(alike.items(), key=lambda each: -len(each[1]))
    ]


def of_closed(past: PastAttempt, attempts: Mapping[int, Attempt]) -> list[Votes]:
    """The poll that this attempt ended."""
    return tally(past.poll, attempts, None if past.undecided else past.attempt.vote)


def why_undecided(quorum: int, votes: list[Votes]) -> str:
    said = "; ".join(f"{listing(each.workers)} gave {each.summary}" for each in votes)
    return f"no {quorum} machines agreed: {said}"


def events(
    past: PastAttempt, attempts: Mapping[int, Attempt], quorum: int
) -> Iterator[tuple[JobEvent, JobState | None]]:
    """Those that follow the attempt's end, each with the state that it leaves the job in."""
    attempt = past.attempt
    if attempt.vote is None or attempt.ended is None:
        return
    (own,) = tally([attempt.number], {attempt.number: attempt})
    yield _event(attempt, attempt, EventKind.VOTED, own.summary), None
    if not past.poll:
        return
    # It ends with the last vote to arrive, which need not be the last to have been made.
    last = max((attempts[number] for number in past.poll if number in attempts), key=lambda each: each.ended or 0)
    votes = of_closed(past, attempts)
    if past.undecided:
        event = JobEvent(time=last.ended or attempt.ended, event=EventKind.FAILED, message=why_undecided(quorum, votes))
        yield event, JobState.FAILED if past.is_final else None
        return
    yield _event(attempt, last, EventKind.AGREED, f"{listing(votes[0].workers)} gave {votes[0].summary}"), None
    for each in votes[1:]:
        for number in each.attempts:
            yield _event(attempts[number], last, EventKind.OUTVOTED, f"it gave {each.summary}"), None


def _event(attempt: Attempt, after: Attempt, kind: EventKind, message: str) -> JobEvent:
    assert after.ended is not None
    return JobEvent(time=after.ended, event=kind, attempt=attempt.number, worker=attempt.worker, message=message)


def _failure(attempt: Attempt) -> str:
    return f"a failure ({attempt.vote})"


def _parts(attempt: Attempt) -> dict[str, str]:
    parts = {"stdout": _stream(attempt.stdout)} if attempt.stdout else {}
    for file in attempt.outputs:
        parts[shortened(repr(file.path))] = file.sha256[:_HASH_SHOWN] + " (executable)" * file.executable
    if attempt.result is not None:
        text = msgspec.json.encode(attempt.result, order="sorted")
        is_short = len(text) <= _QUOTED_BYTES
        parts["result.json"] = text.decode() if is_short else hashlib.sha256(text).hexdigest()[:_HASH_SHOWN]
    return parts


def _stream(stream: Stream) -> str:
    text = stream.data.decode(errors="replace")
    is_plain = "\N{REPLACEMENT CHARACTER}" not in text and "".join(text.split()).isprintable()
    is_quoted = is_plain and stream.sha256 is None and len(stream.data) <= _QUOTED_BYTES
    shown = repr(text) if is_quoted else (stream.sha256 or hashlib.sha256(stream.data).hexdigest())[:_HASH_SHOWN]
    return shown + " (malformed)" * (len(stream.data) != (0 if stream.sha256 else stream.size))


def _summary(own: dict[str, str], every: Iterable[dict[str, str]]) -> str:
    """Only the parts in which the answers differ, if any do."""
    answers = list(every)
    names = list(dict.fromkeys(name for answer in answers for name in answer))
    names = [name for name in names if any(answer.get(name) != own.get(name) for answer in answers)] or names
    named = (f"{name} {own[name]}" if name in own else f"no {name}" for name in names[:_PARTS_NAMED])
    return listing(named, of=len(names)) or "no output"
