import hashlib
import re
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pytest
import urllib3
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_api.console import serving
from idlegrid_api.console.policies import console_policy
from idlegrid_model.platforms import parse_platform
from idlegrid_warehouse.browsers import attachment
from tests.support.rest import Rest

STATIC = Path(serving.__file__).with_name("static")
OWN_SCRIPTS = [path for path in STATIC.rglob("*.js") if "vendor" not in path.relative_to(STATIC).parts]


def get(grid, path, **headers):
    return urllib3.request("GET", grid.url + path, headers=headers, redirect=False, timeout=30)


def directives(policy):
    return {name: values for name, *values in map(str.split, policy.split(";"))}


def test_the_grids_own_address_leads_to_the_console(grid):
    assert grid.json("info")["console_url"] == f"{grid.url}/console/"
    assert [get(grid, path).headers["Location"] for path in ("/", "/console")] == ["/console/"] * 2


def test_the_page_may_run_only_its_own_scripts_and_reach_only_the_grid(grid):
    policy = directives(get(grid, "/console/").headers["Content-Security-Policy"])
    warehouse = urlsplit(Rest(grid.url, grid.token).upload_url(b"never sent"))
    assert policy.pop("connect-src") == ["'self'", f"http://{warehouse.netloc}"]
    assert policy["default-src"] == policy["frame-ancestors"] == ["'none'"]
    assert all(re.fullmatch("'(self|none|script|sha256-.*)'", value) for values in policy.values() for value in values)


def test_an_odd_host_cannot_add_to_the_policy():
    policy = console_policy(b"", ["http://a; script-src *:80/x", "https://files.example:8443/warehouse"])
    assert directives(policy)["connect-src"] == ["'self'", "https://files.example:8443"]


def test_files_are_compressed_and_need_not_be_sent_twice(grid):
    first = get(grid, "/console/main.js", **{"Accept-Encoding": "gzip"})
    assert (first.headers["Content-Encoding"], first.data) == ("gzip", (STATIC / "main.js").read_bytes())
    assert first.headers["Content-Type"] == "text/javascript; charset=utf-8"
    assert get(grid, "/console/main.js", **{"If-None-Match": first.headers["ETag"]}).status == 304
    assert get(grid, "/console/shell.js", **{"If-None-Match": first.headers["ETag"]}).status == 200


@pytest.mark.parametrize("name", ["nothing.js", "..%2Fserving.py", "lib"])
def test_nothing_else_is_served(grid, name):
    assert get(grid, f"/console/{name}").status == 404


def test_every_file_that_the_console_names_is_there():
    named = [(path, name) for path in OWN_SCRIPTS for name in re.findall(r'"(\.\.?/[^"]+\.js)"', path.read_text())]
    page, routes = STATIC / "index.html", STATIC / "routes.js"
    named += [(page, name) for name in re.findall(r'(?:href|src)="([^"]+)"', page.read_text())]
    named += [(routes, f"pages/{name}.js") for name in re.findall(r'page\("(.+?)"\)', routes.read_text())]
    assert len(named) > 100
    assert [(path.name, name) for path, name in named if not (path.parent / name).is_file()] == []


def test_each_vendored_library_has_its_licence_and_is_listed():
    listed = (STATIC / "vendor/README.md").read_text()
    for library in filter(Path.is_dir, (STATIC / "vendor").iterdir()):
        assert any(library.glob("LICENSE*")) and f"| `{library.name}` |" in listed, library.name


def test_the_platforms_on_offer_are_the_grids():
    listed = re.search(r"PLATFORMS = \[(.*?)\]", (STATIC / "pages/submitting/add_build.js").read_text(), re.DOTALL)
    platforms = re.findall(r'"(.+?)"', listed[1])
    assert "linux-x86_64" in platforms
    assert list(map(parse_platform, platforms)) == platforms


def test_a_page_among_the_outputs_is_only_ever_saved(grid):
    rest, page = Rest(grid.url, grid.token), b"<script>alert(1)</script>"
    rest.upload("page.html", page)
    [url] = rest.json("POST", "/files/downloads", {"hashes": [hashlib.sha256(page).hexdigest()]})["urls"].values()
    headers = urllib3.request("GET", f"{url}&name={quote('out/page.html')}", timeout=30).headers
    assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''page.html"
    assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == ("application/octet-stream", "nosniff")
    assert "sandbox" in headers["Content-Security-Policy"]


@given(st.text(min_size=1, max_size=200).filter(lambda name: not {"/", "\\"} & set(name)))
def test_a_downloads_name_stays_a_name(name):
    written = re.fullmatch(r"attachment; filename\*=UTF-8''([\w.~%-]+)", attachment(f"folder/{name}"), re.ASCII)
    assert unquote(written[1]) == name
