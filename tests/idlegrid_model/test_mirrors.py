from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.mirrors import FIRST_PATIENCE, PASSED_OVER_FOR, Setbacks, Tour

A, B, C = URLS = [f"https://grid/warehouse/{name}/files/00?signature=a/b" for name in "abc"]


def test_a_warehouse_that_failed_comes_last_for_a_while_and_for_every_file():
    setbacks = Setbacks()
    setbacks.note("https://grid/warehouse/b/logs/1-0-1.stdout?signature=c", now=1)
    setbacks.note(A, now=2)
    assert setbacks.in_order(URLS, now=3) == [C, B, A]
    assert setbacks.in_order(URLS, now=3 + PASSED_OVER_FOR) == URLS
    setbacks.forget(A)
    assert setbacks.in_order(URLS, now=3) == [A, C, B]


def test_patience_starts_short_only_where_there_is_a_choice_and_grows():
    tour = Tour(Setbacks(), longest_patience=30)
    tour.begin_round([A], now=0)
    assert tour.patience == 30
    tour.begin_round(URLS, now=0)
    assert tour.patience == FIRST_PATIENCE
    for url in URLS:
        tour.on_failure(url, now=0)
    assert tour.patience == 30


def test_a_wrong_download_from_two_copies_counts_against_neither():
    tour = Tour(Setbacks(), longest_patience=30)
    tour.on_bytes(A)
    tour.on_bytes(B)
    tour.on_wrong_hash(B)
    assert tour.begin_round([A, B], now=0) == [A, B]
    tour.on_bytes(B)
    tour.on_wrong_hash(B)
    assert tour.begin_round([A, B], now=0) == [A]


@given(st.lists(st.lists(st.sampled_from(["lacks", "wrong", "fails"]), min_size=3, max_size=3), min_size=1))
def test_a_file_is_given_up_only_after_a_round_in_which_no_warehouse_was_silent(rounds):
    tour = Tour(Setbacks(), longest_patience=30)
    for answers in rounds:
        heard = {url: answers[URLS.index(url)] for url in tour.begin_round(URLS, now=0)}
        for url, answer in heard.items():
            {"lacks": tour.on_lacking, "wrong": tour.on_wrong_hash, "fails": lambda url: tour.on_failure(url, 0)}[
                answer
            ](url)
        assert tour.hopeless == ("fails" not in heard.values())
