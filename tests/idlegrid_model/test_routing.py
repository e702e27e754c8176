import posixpath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlegrid_model.checkpoints import TRANSCRIPTS
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import Stream
from idlegrid_model.routing import Route, Source, placed_files
from idlegrid_model.transfers import Transfer, absolute_path, locate, mark_of
from idlegrid_model.trees import Tree
from idlegrid_model.views import Result
from tests.support.sim import file

ROOT = "/home/user/work"
FOLDER = Tree([*map(file, ["run.sh", "a/in.txt", "a/data/x", "a/data/deep/y", ".outside/srv/db"]), mark_of("a/empty")])


def inputs(**keys):
    files = placed_files(Route(Transfer(**keys), ROOT, {"index": "7"}).sources(), FOLDER)
    return sorted(each.path for each in files)


def delivered(*paths, **keys):
    route = Route(Transfer(**keys), ROOT, {"index": "7"})
    return [each.path for each in route.delivered(Result(outputs=[file(path) for path in paths]))]


@pytest.mark.parametrize(
    ("parts", "path"),
    [
        (["", "x"], "x"),
        (["a", "../x"], "x"),
        (["a", f"{ROOT}/b/"], "b"),
        (["."], ""),
        (["..", "work2/x"], ".outside/home/user/work2/x"),
        (["a", "//srv/db"], ".outside/srv/db"),
        ([".outside/etc/passwd"], f".outside{ROOT}/.outside/etc/passwd"),
    ],
)
def test_a_typed_path_has_one_place(parts, path):
    assert locate(ROOT, *parts) == path


def test_an_output_that_is_named_twice_comes_back_to_both_places():
    assert sorted(delivered("res/deep/d", outputs=["res", "res/deep/d"])) == ["d", "res/deep/d"]


def test_an_output_that_is_remapped_to_dev_null_is_dropped():
    assert delivered("a", "b", remaps={"a": "/dev/null"}) == ["b"]


def test_windows_paths_have_a_place():
    assert locate("/C:/work", "a\\b", "C:\\work\\x") == "x"
    assert locate("/C:/work", "D:\\db") == ".outside/D:/db"


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.sampled_from(["a", "..", ".", "work", ".outside", "/srv", ROOT]), min_size=1, max_size=5))
def test_a_folder_path_leads_back_to_what_was_typed(parts):
    assert absolute_path(ROOT, locate(ROOT, *parts)) == posixpath.normpath(posixpath.join(ROOT, *parts))


def test_inputs_arrive_by_their_base_names_and_a_trailing_slash_opens_a_folder():
    assert inputs(initialdir="a", inputs=["in.txt", "/srv/db"], program="run.sh") == ["db", "in.txt", "run.sh"]
    assert inputs(inputs=["a/data"]) == ["data/deep/y", "data/x"]
    assert inputs(inputs=["a/data/"]) == ["deep/y", "x"]
    assert inputs(inputs=["a/data/x", "/srv/db"], keep_paths=True) == ["a/data/x", "db"]
    assert inputs(inputs=["a/empty", "a/empty/"]) == ["empty/.idlegrid-folder"]
    assert inputs(inputs=["in.{index}"]) == []
    assert Route(Transfer(inputs=["in.{index}"]), ROOT, {"index": "7"}).sources() == [Source("in.7", "in.7")]


def test_the_program_gets_its_run_bit():
    (program,) = placed_files(Route(Transfer(program="run.sh"), ROOT, {}).sources(), FOLDER)
    assert program.executable


def test_a_script_gets_all_that_is_inside():
    assert inputs(whole=True, program="a/in.txt") == [
        "a/data/deep/y",
        "a/data/x",
        "a/empty/.idlegrid-folder",
        "a/in.txt",
        "run.sh",
    ]


def test_outputs_land_in_initialdir_by_their_base_names_unless_remapped():
    assert delivered("x", initialdir="run{index}") == ["run7/x"]
    assert delivered("a/x", "d/y", "e/z", outputs=["a/x", "d", "e/"]) == ["x", "d/y", "z"]
    assert delivered("a/x", outputs=["a/x"], keep_paths=True) == ["a/x"]
    assert delivered("x", "d/y", outputs=["x", "d"], remaps={"x": "../x.{index}", "d": "all/{index}"}) == [
        ".outside/home/user/x.7",
        "all/7/y",
    ]


def test_a_worker_cannot_choose_where_a_file_goes():
    assert delivered("x", "deep/y", ".outside/etc/passwd") == ["x"]
    assert delivered("x", "y", outputs=["x"]) == ["x"]
    assert delivered("x", ".outside/etc/passwd", whole=True) == ["x"]
    with pytest.raises(InvalidError, match="leads out"):
        delivered("..")


def test_streams_become_files_even_when_empty():
    stored = file("said")
    result = Result(stdout=Stream(stored.size, sha256=stored.sha256), stderr=Stream())
    apart = Route(Transfer(stdout="out", stderr="err"), ROOT, {}).delivered(result)
    assert {each.path: each.size for each in apart} == {"out": 4, "err": 0}
    (joined,) = Route(Transfer(stdout="out", stderr="./out"), ROOT, {}).delivered(result)
    assert joined.sha256 == stored.sha256


def test_a_job_that_resumed_leaves_what_all_its_attempts_printed():
    result = Result(stdout=Stream(), outputs=[file(TRANSCRIPTS["stdout"], "earlier")])
    assert Route(Transfer(stdout="out"), ROOT, {}).delivered(result) == [file("out", "earlier")]


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.tuples(st.booleans(), st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join))))
def test_a_tree_holds_what_a_folder_would(changes):
    tree, paths = Tree(), set()
    for is_written, path in changes:
        paths = {each for each in paths if not f"{each}/".startswith(f"{path}/")}
        if is_written:
            tree.put(file(path))
            paths = {each for each in paths if not path.startswith(f"{each}/")} | {path}
        else:
            tree.remove(path)
    assert [each.path for each in tree.under("")] == sorted(paths)
    assert len(tree) == len(paths)
