"""A tab's decisions, with no grid. Where they are twins of the worker's, both are given the same cases."""

import random
from pathlib import Path

import msgspec
import pytest

from idlegrid_api.console import serving
from idlegrid_model import limits, volunteers
from idlegrid_model.addresses import resolve_address
from idlegrid_model.errors import InvalidError
from idlegrid_model.paths import clean_path, glob_matches
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.protocol import FromWorker
from idlegrid_worker.errors import JobError
from idlegrid_worker.results.verdicts import parse_result
from idlegrid_worker.runner.files import outputs

pytestmark = pytest.mark.slow

STATIC = Path(serving.__file__).with_name("static")


@pytest.fixture(scope="module")
def script(browser):
    """Runs the body of a function, in which `given` is the argument and all that the modules export is in scope."""
    page = browser.new_page()
    page.route("**/*", lambda route: route.fulfill(path=STATIC / route.request.url.split("/", 3)[3]))
    page.goto("http://tab.test/logo.svg")

    def run(modules, body, given=None):
        imports = ", ".join(f'...await import("/volunteer/{name}.js")' for name in modules.split())
        return page.evaluate(f"async (given) => {{ with ({{{imports}}}) {{ {body} }} }}", given)

    return run


def texts(pieces, count, longest=6):
    chance = random.Random(f"{pieces}{count}")
    return ["".join(chance.choices(pieces, k=chance.randint(1, longest))) for _ in range(count)]


def differences(cases, ours, theirs):
    return [(case, one, other) for case, one, other in zip(cases, ours, theirs, strict=True) if one != other][:5]


def unless(error, function, *arguments):
    try:
        return function(*arguments)
    except error:
        return None


def test_placeholders_are_filled_as_a_worker_fills_them(script):
    values = {"index": "3", "a": "{index}", "a.b": "$& $1", "__proto__": "p", "(": "é", "a b": "", "|": "😀"}
    cases = texts([*values, *(f"{{{name}}}" for name in values), *"{{}}$x\n", "{constructor}", "{aXb}"], 4000)
    body = """const values = new Map(given.values);
        return given.cases.map((text) => [fill(text, values), hasPlaceholder(text, values)]);"""
    filled = script("rules/placeholders", body, {"cases": cases, "values": [*map(list, values.items())]})
    assert differences(cases, filled, [[fill(text, values), has_placeholder(text, values)] for text in cases]) == []


def test_names_match_as_on_a_worker(script):
    patterns = texts([*"ab.*?[[]]!-^\\😀", "[a-c]", "[!b]", "[c-a]", "[]]", "[!]a]", "[a-]"], 1500, 5)
    names = [*"abc.-]![^\\😀\n", *texts("ab.-]![", 40, 3)]
    body = (
        "return given.patterns.map((glob) => [literal(glob), given.names.filter((name) => nameMatches(glob, name))]);"
    )
    matched = script("rules/globs", body, {"patterns": patterns, "names": names})
    expected = [[outputs.literal(glob), [name for name in names if glob_matches(glob, name)]] for glob in patterns]
    assert differences(patterns, matched, expected) == []


def test_globs_find_in_a_folder_what_they_find_on_disk(script, tmp_path, monkeypatch):
    paths = ["a.txt", ".a", "[a]", "b/a", "b/a.txt", "b/.h/a", "b/c/a.txt", "b/c/d/[a]", "*/a", "__proto__/a"]
    monkeypatch.chdir(tmp_path)
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    parts = ["*/", "**/", "b/", "c/", ".*/", "a/", "*.txt/", "[a]/", "[[]a]/", "[*]/", "?/", "__proto__/", "a.txt/"]
    globs = [glob[:-1] for glob in texts(parts, 1500, 4)]
    body = """const folder = new Folder(0);
        for (const path of given.paths) folder.addInput(path, new ArrayBuffer());
        return given.globs.map((glob) => [matches(folder, glob).map(([path]) => path).sort(), parentFolder(glob)]);"""
    found = script("job/folder job/outputs", body, {"paths": paths, "globs": globs})
    assert differences(globs, found, [[outputs.matches(glob), outputs.parent_folder(glob)] for glob in globs]) == []


def test_the_same_paths_are_refused(script):
    cases = [*texts([*"a//\\.\0é", "..", "C:"], 2000), "a/" * 200, "a/" * 201, "é" * 2000, "é" * 2001]
    body = "return given.map((path) => { try { return cleanPath(path, Error); } catch { return null; } });"
    cleaned = script("rules/paths", body, cases)
    assert differences(cases, cleaned, [unless(InvalidError, clean_path, path) for path in cases]) == []


def test_a_result_arrives_as_a_worker_would_have_read_it(script):
    values = ["1.0", "-0", "1e999", "1e-999", "NaN", str(2**63 - 1), str(2**63), str(-(2**63)), "1" * 30 + ".5", "01"]
    values += [r'"\ud800"', r'"\ud83d\ude00"', '"[[[ 1e999"', r'"\""', "[" * 49 + "]" * 49, "[" * 50 + "]" * 50]
    cases = [f'{{"é": {value}}}\r\n'.encode() for value in values]
    cases += [
        b"",
        b"[]",
        b"{} {}",
        b"\xef\xbb\xbf{}",
        b"\xef\xbb\xbf" * 2 + b"{}",
        b'{"\xff": 1}',
        "{}".encode("utf-16"),
    ]
    body = """return given.map((bytes) => {
        try { return encode({ result: new Verbatim(checkedResult(new Uint8Array(bytes))) }); } catch { return null; }
    });"""
    sent = script("rules/result_file agent/frames", body, [*map(list, cases)])
    arrived = [repr(text and msgspec.json.decode(text)["result"]) for text in sent]
    assert differences(cases, arrived, [repr(unless(JobError, parse_result, case)) for case in cases]) == []


def test_the_limits_are_the_grids(script):
    names = "[DEFAULT_MEMORY, MOST_WRITTEN_BYTES, MOST_OUTPUTS, MOST_INLINE_BYTES]"
    expected = [volunteers.JOB_MEMORY, volunteers.JOB_DISK, volunteers.JOB_OUTPUTS, limits.MAX_INLINE_STREAM_BYTES]
    assert script("rules/limits", f"return {names};") == expected


def test_addresses_are_resolved_alike(script):
    origins, addresses = ["http://a:1/x", "https://a", "http://[::1]:1"], ["", "/w?s=1", ":2/w", "https://b/w"]
    cases = [[origin, address] for origin in origins for address in addresses]
    resolved = script("agent/link", "return given.map((pair) => resolveAddress(...pair));", cases)
    assert resolved == [resolve_address(*case) for case in cases]


def test_large_numbers_are_not_rounded(script):
    text = f'{{"index":{2**63 - 1},"ago":0.5}}'
    assert script("agent/frames", "return encode(decode(new TextEncoder().encode(given)));", text) == text


@pytest.mark.parametrize("declared", [[0, 1], [1, 1, 0xFF, 0xFF, 3]], ids=["no maximum", "4 GiB"])
def test_memory_cannot_grow_far_beyond_its_limit(script, declared):
    module = [*b"\0asm\1\0\0\0", 5, 1 + len(declared), 1, *declared, 7, 5, 1, 1, ord("m"), 2, 0]
    body = """const { m } = (await WebAssembly.instantiate(confined(new Uint8Array(given), 10 << 16))).instance.exports;
        try { while (m.grow(1) < 100); } catch {}
        return m.buffer.byteLength >> 16;"""
    assert script("job/confinement", body, module) == 20


@pytest.mark.parametrize("allowance", [0.2, 1, 1.5, 3.2])
def test_the_slider_bounds_the_threads_and_the_average(script, allowance):
    body = """const [pace, step] = [new Pace(given), 0.125];
        let [ends, used, most] = [[], 0, 0];
        pace.note(0, -1000);
        for (let now = 0; now < 1000; now += step) {
            pace.note((ends = ends.filter((end) => end > now)).length, now);
            while (ends.length < pace.places) ends.push(now + 1 + ((now * 7) % 5));
            pace.note(ends.length, now);
            [used, most] = [used + step * ends.length, Math.max(most, ends.length)];
        }
        return [used / 1000, most];"""
    average, most = script("agent/pace", body, allowance)
    assert 0.9 * allowance < average < allowance + 0.01
    assert allowance <= most < allowance + 1


STATE = """const state = new TabState(2, 1000);
    const assign = (sequence, jobs, memory) => state.onAssignment({
        id: [3, sequence], application: 19, template: { memory }, tasks: jobs.map((job) => ({ job, attempt: 1 })),
    }, 0);
    const end = (job) => (state.onExit(job, 0), state.onResult(job, { outcome: "succeeded", cpu_seconds: 2 }, 0));
    const reports = (now) => state.frames(now).filter((frame) => frame.type === "Report");
    state.onWelcome();"""


def test_it_takes_what_fits_once_and_returns_the_rest(script):
    body = "assign(1, [0, 1], 600); assign(1, [0, 1], 600); assign(2, [2, 3]); return encode(state.frames(0));"
    text = script("agent/state agent/frames", STATE + body)
    *reports, capacity, inventory = msgspec.json.decode(text, type=list[FromWorker])
    news = [([each.job for each in report.progress[0].started], report.progress[0].returned) for report in reports]
    assert news == [([0], []), ([], [1]), ([2], []), ([], [3])]
    assert (capacity.free_cpus, capacity.free_memory, capacity.seen) == (0, 400, {3: 2})
    assert [holding.attempts for holding in inventory.holdings] == [[(0, 1), (1, 1)], [(2, 1), (3, 1)]]


def test_a_result_is_repeated_until_acknowledged_and_counted_once(script):
    body = """const [job] = assign(1, [0]);
        const [start] = reports(0);
        end(job);
        const [first] = reports(0);
        state.onAcknowledgement({ report: start.number });
        const counts = [reports(4).length, reports(5).length, reports(6).length];
        state.onWelcome();
        const [last] = reports(6);
        for (const { number } of [first, last]) state.onAcknowledgement({ report: number });
        return [counts, reports(100), state.outbox.holdings(), state.contributed];"""
    assert script("agent/state", STATE + body) == [[0, 1, 0], [], [], {"jobs": 1, "seconds": 2}]


TRANSFER = """const kept = [];
    const transfers = new Transfers({ sign: async (_, __, files) => files.map(() => Object.keys(given.answers)) });
    const [real, sha256] = [fetch, "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824"];
    globalThis.fetch = async (url) => new Response(given.answers[url][1], { status: given.answers[url][0] });
    const keep = (_, blob) => kept.push(blob.text());
    const download = transfers.download({}, [{ path: "a", sha256, size: 5 }], keep, new AbortController().signal);
    const reason = await download.then(() => null, (error) => failureOf(error).reason);
    globalThis.fetch = real;
    return [crypto.subtle ?? null, reason, await Promise.all(kept)];"""


@pytest.mark.parametrize(
    ("answers", "reason", "kept"),
    [
        ({"down": [503, ""], "rotten": [200, "jello"], "good": [200, "hello"]}, None, ["hello"]),
        ({"rotten": [200, "jello"]}, "worker-error", []),
        ({"lacking": [404, '{"detail": "the warehouse has no file"}']}, "input-missing", []),
    ],
)
def test_downloads_are_checked_even_without_the_browsers_own_hash(script, answers, reason, kept):
    assert script("agent/transfers rules/errors", TRANSFER, {"answers": answers}) == [None, reason, kept]
