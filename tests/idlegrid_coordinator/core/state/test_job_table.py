from hypothesis import given
from hypothesis import strategies as st

from idlegrid_coordinator.core.state.job_table import JOBS_PER_PAGE, PHASES, Counts, JobTable, Phase, Tally

SIZE = 2 * JOBS_PER_PAGE + 7
positions = st.integers(0, SIZE - 1) | st.sampled_from([JOBS_PER_PAGE - 1, JOBS_PER_PAGE, SIZE - 1])
phases = st.sampled_from(PHASES)


@given(st.lists(st.tuples(positions, positions, phases, phases), max_size=12))
def test_it_behaves_as_a_list_and_comes_back_from_its_changed_pages(changes):
    table, model, stored = JobTable(SIZE, Counts()), [Phase.WAITING] * SIZE, {}
    for start, stop, old, new in changes:
        if old is not new:
            moved = table.move(range(start, stop), [old], new)
            assert moved == model[start:stop].count(old)
            model[start:stop] = [new if phase is old else phase for phase in model[start:stop]]
        table.set_phase(start, old)
        model[start] = old
        assert table.first_queued() == (model.index(Phase.QUEUED) if Phase.QUEUED in model else None)
        stored.update(table.take_changed_pages())
    restored = JobTable(SIZE, Counts())
    for page, data in stored.items():
        restored.restore_page(page, data)
    for each in (table, restored):
        assert [each.phase(position) for position in range(SIZE)] == model
        assert each.counts == [model.count(phase) for phase in PHASES]
        assert list(each.positions(range(3, SIZE), [Phase.HELD])) == [
            n for n in range(3, SIZE) if model[n] is Phase.HELD
        ]


def test_one_change_stores_one_page_with_its_tallies():
    table = JobTable(1_000_000, Counts())
    table.queue_waiting(table.everything)
    table.set_tally(777_777, Tally.LOSSES, 4)
    ((page, data),) = table.take_changed_pages()
    restored = JobTable(1_000_000, Counts())
    restored.restore_page(page, data)
    assert (restored.tally(777_777, Tally.LOSSES), restored.tally(777_777, Tally.FAILURES)) == (4, 0)
