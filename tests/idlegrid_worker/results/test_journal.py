import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.files import Stream
from idlegrid_model.ids import AssignmentId
from idlegrid_model.limits import MIB
from idlegrid_model.protocol import Ended
from idlegrid_worker.jobs import AttemptKey
from idlegrid_worker.results.journal import Journal, Kept


def kept(job, data=b"a\n\xff"):
    ended = Ended(job=job, attempt=1, ago=0, stdout=Stream(len(data), data), result={"text": "a\nb"})
    return Kept(AttemptKey(AssignmentId(1, 2), 17, job, 1), "ada", ended, 1.5, "spool", [("out", 3, False)])


@given(st.lists(st.tuples(st.integers(0, 3), st.none() | st.binary(max_size=4))))
def test_what_is_read_back_is_the_latest_of_what_was_not_acknowledged(events):
    with tempfile.TemporaryDirectory() as folder:
        journal, expected = Journal(f"{folder}/log"), {}
        for job, data in events:
            expected.pop(job, None)
            if data is None:
                journal.forget([kept(job).key])
            else:
                journal.keep(expected.setdefault(job, kept(job, data)))
        journal.close()
        assert Journal(f"{folder}/log").load() == list(expected.values())


def test_a_torn_record_costs_only_itself(tmp_path):
    path = tmp_path / "log"
    journal = Journal(str(path))
    journal.keep(kept(1))
    journal.keep(kept(2))
    journal.close()
    path.write_bytes(path.read_bytes()[:-9])
    journal = Journal(str(path))
    journal.load()
    journal.keep(kept(3))
    journal.close()
    assert Journal(str(path)).load() == [kept(1), kept(3)]


def test_the_log_stays_small_while_one_result_waits(tmp_path):
    path = tmp_path / "log"
    journal = Journal(str(path))
    journal.keep(kept(0))
    for job in range(1, 1000):
        journal.keep(kept(job, bytes(4000)))
        journal.forget([kept(job).key])
    journal.close()
    assert path.stat().st_size < 1.1 * MIB
    assert Journal(str(path)).load() == [kept(0)]


def test_a_result_that_could_not_be_written_is_written_later(tmp_path):
    journal = Journal(str(tmp_path / "gone" / "log"))
    with pytest.raises(OSError):
        journal.keep(kept(1))
    (tmp_path / "gone").mkdir()
    journal.rewrite()
    journal.close()
    assert Journal(str(tmp_path / "gone" / "log")).load() == [kept(1)]
