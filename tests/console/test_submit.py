import pytest
from playwright.sync_api import expect

from tests.support.browser import NARROW
from tests.support.grid import new_name
from tests.support.rest import Rest

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(grid, new_tab):
    return new_tab(grid).open("/submit")


def files(contents):
    return [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in contents.items()]


def field(page, label):
    return page.get_by_label(label, exact=True).locator("visible=true")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def preview(page):
    return page.get_by_role("region", name="Preview")


def choose(page, label, chosen):
    page.get_by_label(label, exact=True).set_input_files(files(chosen))


def drop(page, target, path):
    box, devtools = target.bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 5, "y": box["y"] + 5, "data": data})


def submitted(page, grid):
    """What its jobs print."""
    click(page, "Submit")
    page.wait_for_url("**/applications/*")
    application = page.url.rpartition("/")[2]
    grid.cli("wait", application)
    jobs = Rest(grid.url, grid.token).jobs(application)
    return [grid.cli("logs", job["id"]).stdout for job in jobs]


def test_a_sweep_over_a_table_is_shown_before_anything_is_uploaded(page, grid):
    rest, unique = Rest(grid.url, grid.token), new_name("content").encode()
    field(page, "Command").fill("echo {who} $GREETING; cat {n}.txt")
    choose(page, "Input files", {"1.txt": unique, "2.txt": b"two"})
    click(page, "CSV rows")
    choose(page, "Table", {"t.csv": f"who;n\r\nzoë;1\r\n{MARKUP};2\r\n".encode("utf-16")})
    field(page, "Inputs of each job").fill("{n}.txt")
    page.get_by_text("More options").click()
    field(page, "Environment").fill("GREETING=good day")
    expect(preview(page)).to_contain_text("2 jobs")
    expect(preview(page)).to_contain_text("echo zoë $GREETING; cat 1.txt")
    assert rest.upload_url(unique)
    assert submitted(page, grid) == [f"zoë good day\n{unique.decode()}", f"{MARKUP} good day\ntwo"]


def test_many_tables_take_few_requests(page):
    tables = {f"t{number}.csv": f"x\n{number}\n" for number in range(200)}
    text = "steps:\n" + "".join(f"  {name[:-4]}: {{each_row: {name}, shell: 'echo {{x}}'}}\n" for name in tables)
    requests = []
    page.on("request", lambda request: request.url.endswith("/drafts") and requests.append(request))
    script = """async ([text, tables]) => {
      const main = document.querySelector("script[src$='main.js']").src;
      const { readDraft } = await import(new URL("pages/submitting/drafts.js", main));
      const chosen = Object.entries(tables).map(([path, content]) => ({ path, file: new File([content], path) }));
      const compose = (list) => ({ text, files: list(chosen) });
      return [(await readDraft(compose)).jobs, (await readDraft(compose)).jobs];
    }"""
    assert page.evaluate(script, [text, tables]) == [200, 200]
    assert len(requests) == 5


def test_an_uploaded_program_runs_for_each_file(page, grid):
    field(page, "Command").fill("kept")
    click(page, "Program")
    field(page, "Program").fill("./show")
    field(page, "Arguments").fill("a b\n{file}")
    choose(page, "Input files", {"show": b'#!/bin/sh\necho "$1"; ls; cat "$2"'})
    click(page, "Files")
    choose(page, "Files to go through", {"y[1].in": b"same", "x.in": b"same"})
    click(page, "Shell")
    expect(field(page, "Command")).to_have_value("kept")
    click(page, "Program")
    assert submitted(page, grid) == ["a b\nshow\nx.in\nsame", "a b\nshow\ny[1].in\nsame"]


def test_an_error_names_its_field_even_if_that_is_folded_away(page):
    field(page, "Command").fill("true")
    page.get_by_text("More options").click()
    field(page, "Memory").fill("512")
    page.get_by_text("More options").click()
    click(page, "Submit")
    expect(page.get_by_role("alert")).to_contain_text("Memory: '512'")
    expect(field(page, "Memory")).to_be_focused()
    field(page, "Memory").fill("512M")
    expect(preview(page)).to_contain_text("1 job")
    click(page, "Numbers")
    field(page, "Range").fill("5-1")
    expect(page.get_by_role("alert")).to_contain_text("Range: the sweep is empty")
    click(page, "CSV rows")
    choose(page, "Table", {"t.csv": b"a,b\n1,2\n1,2,3\n4,5\n"})
    expect(page.get_by_role("alert")).to_contain_text("Table: t.csv:3: ")


def test_the_platform_is_a_workers_and_a_link_chooses_a_module(grid, new_tab, tmp_path):
    (tool := tmp_path / "tool").write_text("#!/bin/sh\necho from the module\n")
    tool.chmod(0o755)
    grid.cli("module", "add", f"{(name := new_name('tool'))}@1", tool)
    tab = new_tab(grid, viewport=NARROW)
    page = tab.open("/submit")
    expect(field(page, "Platform")).to_have_value(grid.json("workers")[0]["platform"])
    tab.open(f"/submit?module=admin/{name}@1")
    expect(field(page, "Module")).to_have_value(f"admin/{name}@1")
    field(page, "Command").fill("tool # " + "x" * 300)
    expect(preview(page)).to_contain_text("1 job")
    assert tab.fits()
    assert submitted(page, grid) == ["from the module\n"]


def test_a_folders_workflow_gets_a_form_for_its_parameters(page, grid, tmp_path):
    rest, unnamed = Rest(grid.url, grid.token), new_name("private").encode()
    (folder := tmp_path / "project").mkdir()
    (folder / "workflow.yaml").write_text(
        "parameters:\n  constructor: {type: integer, max: 9}\n  text: {type: file}\nsteps: {a: {workflow: a.yaml}, b: "
        "{shell: 'echo {constructor}; cat {text}'}}\n"
    )
    (folder / "a.yaml").write_text("steps: {i: {run: [echo, '{line}'], each_line: lines}}")
    (folder / "lines").write_text("one\ntwo\n")
    (folder / "notes").write_bytes(unnamed)
    click(page, "Workflow")
    drop(page, page.get_by_role("group", name="Choose: Files", exact=True), folder)
    expect(preview(page)).to_contain_text("Give a value for constructor, text.")
    field(page, "constructor").fill("10")
    choose(page, "text", {"given.txt": b"given"})
    expect(page.get_by_role("alert")).to_have_text("constructor: 10 is above the greatest value, 9")
    field(page, "constructor").fill("07")
    expect(preview(page)).to_contain_text("3 jobs")
    assert sorted(submitted(page, grid)) == ["07\ngiven", "one\n", "two\n"]
    assert rest.upload_url(unnamed)


def test_a_typed_workflows_mistake_is_told_as_by_the_cli(page, grid, tmp_path):
    wrong = "parameters: {word: hello}\nsteps:\n  a:\n    shell: echo {word}\n    cpsu: 1\n"
    (tmp_path / "workflow.yaml").write_text(wrong)
    told = grid.cli("submit", "workflow.yaml", cwd=tmp_path, check=False).stderr
    click(page, "Workflow")
    field(page, "YAML or JSON").fill(wrong)
    expect(page.get_by_role("alert")).to_have_text(told[told.index("workflow.yaml:5: ") :].strip())
    field(page, "word").fill(MARKUP)
    field(page, "YAML or JSON").fill("steps: [")
    expect(page.get_by_role("alert")).to_contain_text("workflow.yaml:1: ")
    field(page, "YAML or JSON").fill(wrong.replace("cpsu", "cpus"))
    expect(preview(page)).to_contain_text(MARKUP)
    assert submitted(page, grid) == [f"{MARKUP}\n"]


def visit(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def leave_and_return(page):
    visit(page, "Modules")
    visit(page, "Submit")


def test_a_failed_workflow_is_edited_and_submitted_again(page, grid, tmp_path):
    (texts := tmp_path / "up" / "texts").mkdir(parents=True)
    (texts / "a.txt").write_text("one\ntwo\n")
    (file := texts.parent / "wf.yaml").write_text(
        "parameters: {texts: {type: files}, word: one, loud: {type: boolean, default: true}}\n"
        "steps: {count: {each_file: '{texts}', shell: 'echo {loud}; grep -c {word} {file}'}}\n"
    )
    click(page, "Workflow")
    drop(page, page.get_by_role("group", name="Choose: Files", exact=True), texts.parent)
    field(page, "word").fill("three")
    field(page, "loud").uncheck()
    drop(page, page.get_by_role("group", name="Choose: texts", exact=True), texts)
    expect(preview(page)).to_contain_text("grep -c three texts/a.txt")
    expect(preview(page)).not_to_contain_text("is not sent")
    leave_and_return(page)
    expect(field(page, "word")).to_have_value("three")
    click(page, "Submit")
    click(page, "Edit and submit again")
    field(page, "word").fill("two")
    expect(preview(page)).to_contain_text("echo false; grep -c two texts/a.txt")

    file.write_text(file.read_text().replace("grep -c", "grep -n -h"))
    click(page, "Submit")
    expect(preview(page)).to_contain_text("if it has changed, choose it again")
    drop(page, page.get_by_role("group", name="Choose: Files", exact=True), texts.parent)
    expect(preview(page)).to_contain_text("grep -n -h two")
    assert submitted(page, grid) == ["false\n2:two\n"]
    expect(page.get_by_role("button", name="Delete")).to_be_visible()
    expect(page.get_by_role("button", name="Edit and submit again")).to_have_count(0)


def test_an_application_brings_back_its_own_form_until_a_reload(page):
    field(page, "Command").fill("sleep 600")
    choose(page, "Input files", {"kept.txt": b"kept"})
    click(page, "Numbers")
    field(page, "Range").fill("1-2")
    page.get_by_text("More options").click()
    field(page, "Memory").fill("64M")
    click(page, "Submit")
    click(page, "Cancel")
    click(page, "Cancel it")
    expect(page.get_by_role("button", name="Edit and submit again")).to_be_visible()
    application = page.url

    visit(page, "Submit")
    expect(field(page, "Command")).to_have_value("sleep 600")
    click(page, "Clear the form")
    click(page, "Clear it")
    expect(field(page, "Command")).to_have_value("")
    expect(page.get_by_text("kept.txt")).to_have_count(0)
    field(page, "Command").fill("something else")

    page.goto(application)
    click(page, "Edit and submit again")
    click(page, "Replace it")
    for label, value in {"Command": "sleep 600", "Range": "1-2", "Memory": "64M"}.items():
        expect(field(page, label)).to_have_value(value)
    expect(page.get_by_role("button", name="Remove kept.txt")).to_be_visible()
    expect(preview(page)).to_contain_text("2 jobs")

    page.goto(application)
    page.reload()
    expect(page.get_by_role("button", name="Retry").first).to_be_visible()
    expect(page.get_by_role("button", name="Edit and submit again")).to_have_count(0)


def test_a_link_chooses_its_module_in_a_form_that_was_kept(grid, new_tab, tmp_path):
    (tool := tmp_path / "tool").write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    grid.cli("module", "add", f"{(name := new_name('tool'))}@1", tool)
    tab, module = new_tab(grid), f"admin/{name}@1"
    page = tab.open(f"/submit?module={module}")
    field(page, "Command").fill("tool")
    leave_and_return(page)
    expect(field(page, "Module")).to_have_value(module)
    field(page, "Module").select_option("")
    click(page, "Workflow")
    visit(page, "Modules")
    tab.open(f"/submit?module={module}")
    expect(field(page, "Module")).to_have_value(module)
    expect(field(page, "Command")).to_have_value("tool")
    click(page, "Clear the form")
    click(page, "Clear it")
    expect(field(page, "Module")).to_have_value("")


def test_signing_out_empties_the_form(grid, new_tab):
    def sign_in():
        field(page, "Or paste a token").fill(grid.token)
        click(page, "Sign in")

    page = new_tab(grid, signed_in=False).open("/submit")
    sign_in()
    field(page, "Command").fill("private")
    choose(page, "Input files", {"private.txt": b""})
    assert "private" not in page.evaluate("() => JSON.stringify([localStorage, sessionStorage])")
    click(page, "Sign out")
    sign_in()
    visit(page, "Submit")
    expect(field(page, "Command")).to_have_value("")
    expect(page.get_by_text("private.txt")).to_have_count(0)
