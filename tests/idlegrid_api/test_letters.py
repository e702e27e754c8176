from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_api.queues.broker import parse_management_urls
from idlegrid_api.queues.census import Depth, Listed, combine
from idlegrid_api.queues.letters import death_of, describe, revived
from idlegrid_model.errors import InvalidError
from idlegrid_model.operations import ParkedMessage

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
GRACE = {"x-death": [{"queue": "idlegrid.grace.5s", "reason": "expired", "time": NOON.replace(tzinfo=None)}]}

scalars = (
    st.none() | st.integers() | st.binary() | st.datetimes() | st.sampled_from(["", "inbox", "0001-01-01T00:00+05:00"])
)
deaths = st.lists(st.dictionaries(st.sampled_from(["queue", "reason", "time"]), scalars) | scalars, max_size=2)
headers = st.dictionaries(st.sampled_from(["parked-queue", "parked-at", "parked-cause", "x-death"]), scalars | deaths)


def test_a_services_account_of_a_death_comes_before_the_brokers():
    parked = GRACE | {"parked-queue": "inbox", "parked-at": NOON.isoformat(), "parked-cause": "KeyError", "version": 1}
    assert death_of(parked) == ("inbox", NOON, "KeyError")
    assert death_of(GRACE) == ("idlegrid.grace.5s", NOON, "dead-lettered by the broker: it expired")
    assert revived(parked) == {"version": 1}


@given(headers, st.binary() | st.sampled_from([b"null", b'{"a": [1.5, {}]}']))
def test_any_message_can_be_described_and_sent(headers, body):
    letter = describe(1, None, headers, body)
    assert msgspec.json.decode(msgspec.json.encode(letter), type=ParkedMessage).bytes == len(body)


@pytest.mark.parametrize("body", [b"", b"[" * 500 + b"]" * 500, b"[" * 30_000, b'"\\ud800"', b"1e999", b'"\xff"'])
def test_a_body_that_would_trouble_a_reader_is_quoted(body):
    letter = describe(1, None, {}, body)
    assert (letter.body, letter.text[:1], letter.note is not None) == (None, body[:1].decode(), True)


def test_a_queues_own_answer_counts_for_more_than_the_management_api():
    depths = {"idlegrid.parked": Depth(3, 0), "idlegrid.scheduler": None, "idlegrid.partition.0": Depth(0, 0)}
    listed = [
        Listed("idlegrid.parked", messages_ready=9),
        Listed("idlegrid.partition.0", state="minority"),
        Listed("amq.gen-x", exclusive=True, messages_ready=2),
        Listed("idlegrid"),
    ]
    assert [(each.name, each.kind, each.messages, each.available) for each in combine(depths, listed)] == [
        ("idlegrid.scheduler", "inbox", 0, False),
        ("idlegrid.partition.0", "inbox", 0, False),
        ("amq.gen-x", "private", 2, True),
        ("idlegrid.parked", "parked", 3, True),
        ("idlegrid", "other", 0, True),
    ]


def test_management_urls():
    assert parse_management_urls("") == []
    assert parse_management_urls("http://a:15672/, https://b/mq/api/") == ["http://a:15672", "https://b/mq"]
    for wrong in ("a:15672", "amqp://a", "http://ann:hunter2@a", "http://a:port"):
        with pytest.raises(InvalidError, match="IDLEGRID_MANAGEMENT_URL") as caught:
            parse_management_urls(wrong)
        assert "hunter2" not in str(caught.value)
