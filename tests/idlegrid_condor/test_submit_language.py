"""Macros, statements and queues in submit files, and the bounds on them."""

import random
import re
from contextlib import suppress

import pytest

from idlegrid_condor.folders import MissingError
from idlegrid_condor.submit import read_submit
from idlegrid_model.errors import InvalidError, TooLargeError
from tests.support.submit_files import MemoryFolder, arguments_of, jobs_of, read, step_of

FILES = dict.fromkeys(("a.dat", "b.dat", "B.dat", ".h.dat", "d/x.dat", "d.x/k", "e/z.dat"), "")


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("$(none:a:b) $(none:-v) $(a-b) $(x $FOO(x)", "a:b -v $(a-b) $(x $FOO(x)"),
        ("$(DOLLAR)(x) $(DOLLAR)$(x) $$(DOLLARDOLLAR)", "$(x) $5 $$"),
        ("$INT(-2.7) $INT(1+2) $INT(255,%x) $INT(x,n%d%%) $INT(true)", "-2 3 ff n5% 1"),
        ("$REAL(x) $REAL(x,%g) $REAL(1/4.0)", "5 5.0 0.25"),
        (
            "$STRING(joined) $STRING(f,%.3s) $EVAL(joined) $EVAL(2.5) $EVAL(none)",
            "ab d/e ab 2.500000000000000E+00 undefined",
        ),
        ("$Fdd(f) $Fdx(f) $FN(f) $Fqa(f) $Fw(f) $Fn(p/q.r)", "d/e/ e/f.tar.gz f.tar 'd/e/f.tar.gz' d\\e\\f.tar.gz q"),
        ("$Ff(f) $BASENAME(f,.tar.gz)", "/home/me/work/d/e/f.tar.gz f"),
        ("$RANDOM_CHOICE(z,z) $RANDOM_INTEGER(3,4,5)", "z 3"),
        ("$(JobId) $(SUBMIT_FILE) $(MY.Tag) [$(Item)$(Node)]", "1.0 job.sub 9 []"),
        ("$$([ProcId + 1]) $$([$(Process) + 2]) $$(ClusterId)", "1 2 1"),
    ],
)
def test_macros_expand(use, expected):
    text = f'x = 5\nf = d/e/f.tar.gz\njoined = strcat("a", "b")\n+Tag = 9\narguments = {use}'
    assert arguments_of(text) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x = a.b\nx = $Fn(x)c\narguments = $(x)", ["ac"]),
        ("x = $(x:first) more\narguments = $(x)", ["first more"]),
        ("n = a\n$(n)1 = 3\narguments = $(a1)", ["3"]),
        ("arguments = a \\\n# b \\\n c", ["a c"]),
        ("Step = 7\narguments = $(Step) $(Process)\nqueue 2", ["7 0", "7 1"]),
        ("include ifexist : none\ninclude = 3\nif = 4\narguments = $(include)$(if)", ["34"]),
        ("if false\nnonsense\nv @=end\nendif\n@end\nqueue 5\nelif t\narguments = b\nendif\nqueue", ["b"]),
        ("initialdir = d\nf = x\narguments = $Ff(f)", ["/home/me/work/d/x"]),
        ("f = d\ninitialdir = $Ff(f)\narguments = $(initialdir)", ["/home/me/work/d"]),
        ("arguments = $(Cluster).$(Process)\nqueue 2\nexecutable = other\nqueue", ["1.0", "1.1", "2.0"]),
    ],
)
def test_statements_set_macros(text, expected):
    assert arguments_of(text, FILES) == expected


@pytest.mark.parametrize(
    ("queue", "expected"),
    [
        ("2, a in 1,2", ["1|0 0", "1|0 1", "2|1 0", "2|1 1"]),
        ("A IN [::2] (p q r)", ["p|0 0", "r|2 0"]),
        ("a in [-1] (p q)", ["q|1 0"]),
        ("a in (p, q\nr\n) ignored", ["p|0 0", "q|1 0", "r|2 0"]),
        ("a from (p q)", ["p q|0 0"]),
        ("a from list.txt", ["p q|0 0", "rs|1 0"]),
        ("a matching *.dat a*", ["B.dat|0 0", "a.dat|1 0", "b.dat|2 0"]),
        ("a matching d*", ["d.x/|0 0", "d/|1 0"]),
        ("a matching dirs [1:] *", ["d/|1 0", "e/|2 0"]),
        ("a matching files */*.dat ./[^aB].dat", ["d/x.dat|0 0", "e/z.dat|1 0", "./b.dat|2 0"]),
        ("a matching /home/me/work/e/../a.*", ["/home/me/work/e/../a.dat|0 0"]),
    ],
)
def test_queue_finds_its_items(queue, expected):
    files = FILES | {"list.txt": " p q \n\nr\\\n s"}
    assert arguments_of(f"arguments = $(a)|$(Row) $(Step)\nqueue {queue}", files) == expected


def test_chance_is_taken_anew_for_each_job():
    step = step_of("arguments = $RANDOM_INTEGER(0,999999999) $INT(r)\nr = random(999999999)\nqueue 100")
    assert all(len(set(column)) > 90 for column in zip(*step.each_row.rows, strict=True))
    assert len(step.each_row.columns) == 2


def test_given_macros_come_before_the_file_and_appended_ones_after():
    text = "b = file\nc = file\narguments = $(a) $(b) $(c)\nqueue\nqueue\nc = later\nqueue"
    given = {"vars": {"a": "given", "b": "given"}, "appended_vars": {"C": "$(c)+"}}
    assert arguments_of(text, **given) == ["given file file+", "given file file+", "given file later+"]


def test_paths_are_read_from_the_folder_that_it_is_submitted_in():
    text = "executable = ../run.sh\ninclude : more.inc\narguments = $(f)\nqueue f matching *.dat"
    folder = MemoryFolder({"sub/job.sub": text, "sub/more.inc": "initialdir = out", "sub/out/k": "", "sub/p.dat": ""})
    step = read_submit(folder, "job.sub", dir="sub").workflow.steps["main"]
    assert (step.run, step.transfer.program, step.transfer.initialdir) == (
        ["./run.sh", "p.dat"],
        "sub/../run.sh",
        "sub/out",
    )


def test_a_text_is_blamed_by_the_lines_of_the_file_that_holds_it():
    with pytest.raises(InvalidError, match=r"^flow\.dag:12: request_cpus: 'many' is not a number"):
        read_submit(MemoryFolder({}), "flow.dag", text="executable = a\n\nrequest_cpus = many\nqueue", first_line=10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arguments a", "job.sub:2: 'arguments a' is neither NAME = VALUE"),
        ("a-b = 1", "job.sub:2: 'a-b' cannot be a name"),
        ("queue=2\nqueue", "job.sub:2: queue is a statement"),
        ("\nv @=end\nx", "job.sub:3: the value has no end"),
        ("queue a in (\n1", "job.sub:2: the list has no end"),
        ("queue a in\n(1)", "job.sub:2: nothing follows in"),
        ("queue a in [::-1] (1)", "job.sub:2: a slice's step"),
        ("queue -1", "job.sub:2: queue cannot make -1 jobs"),
        ("queue 0", "job.sub:2: queue 0 makes no jobs"),
        ("queue 20000000", "job.sub:2: the limit on jobs per application"),
        ("if true\nqueue", "job.sub:2: this if has no endif"),
        ("endif", "job.sub:2: this endif has no if"),
        ("if true\nelse\nelif true\nendif", "job.sub:4: this elif comes after the else"),
        ("x = 2\nerror : x is $(x)", "job.sub:3: x is 2"),
        ("include : queue.inc", "job.sub:2: queue.inc:2: an included file cannot have a queue"),
        ("include : bad.inc", "bad.inc:1: request_memory: '2 GB # plenty' is not a ClassAd expression"),
        ("include command : date", "job.sub:2: include command is not supported"),
        ("include : date |", "job.sub:2: include command is not supported"),
        ("queue a from ls |", "job.sub:2: queue from a command is not supported"),
        ("use template : x", "job.sub:2: use is not supported"),
        ("arguments = $$(OpSys)", "job.sub:2: arguments: $$(...) is not supported"),
        ("arguments = $CHOICE(Process, a, b)\nqueue 3", "job.sub:2: arguments: $CHOICE(Process, a, b): the index is 2"),
        ("arguments = $INT(1,%s)", "job.sub:2: arguments: $INT(1,%s): '%s' is not a format"),
        ('arguments = a "b"', "job.sub:2: arguments: a double quote must be written"),
        ('arguments = "it\'s"\nqueue 5000000', "job.sub:2: arguments: a single quote is not closed"),
        ("environment = A", "job.sub:2: environment: 'A' is not NAME=VALUE"),
        ("a = $(b)\nb = $(a)\narguments = $(a)", "job.sub:4: arguments: the macro a is defined in terms of itself"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(text, message):
    with pytest.raises(InvalidError, match=f"^{re.escape(message)}") as raised:
        read(text, {"queue.inc": "\nqueue", "bad.inc": "request_memory = 2 GB # plenty"})
    assert not isinstance(raised.value, MissingError)


@pytest.mark.parametrize(
    "text",
    ["include : none", "queue a from none", "queue a matching *.none", "queue a from empty", "initialdir = none"],
)
def test_what_an_earlier_node_could_make_is_missing(text):
    with pytest.raises(MissingError, match=r"^job\.sub:2: "):
        read(text, {"empty": "\n"})


def test_a_statement_without_items_beside_one_with_some_draws_a_warning():
    assert read("queue a matching *.none\nqueue").warnings == ["job.sub:2: queue finds no items matching *.none"]


def test_a_file_without_queue_is_refused():
    with pytest.raises(InvalidError, match=r"^job\.sub: there is no queue statement"):
        read_submit(MemoryFolder({"job.sub": "executable = a"}), "job.sub")


def chain(template, links):
    return "m0 = x\n" + "".join(f"m{n + 1} = {template.format(n)}\n" for n in range(links)) + f"arguments = $(m{links})"


BOMBS = {
    "deep definitions": chain("$(m{0})", 500),
    "deep functions": chain("$STRING(m{0})", 500),
    "deep text": "arguments = " + "$(" * 5000 + ")" * 5000,
    "both": chain("$(no:" * 40 + "$(m{0})" + ")" * 40, 40),
    "doubling": chain("$(m{0})$(m{0})", 45),
    "doubling nothing": chain("$(m{0})$(m{0})", 45).replace("m0 = x", "m0 ="),
    "doubling itself": "x = x\n" + "x = $(x)$(x)\n" * 60,
    "including itself": "include : job.sub",
    "including twice": "include : twice0",
    "long for each job": f"x = {'x' * 100_000}\narguments = $(x) $INT(Process)\nqueue 1000",
    "costly for each job": 'n = size(split(strcat($(Process), "'
    + "a " * 3000
    + '")))\narguments = $INT(n)\nqueue 1000',
    "many computed": "arguments = $INT(Process)\nqueue 1000000",
    "many patterns": "queue a matching " + "*/../" * 40 + "*",
    "many statements": "".join(f"m{n} = 1\n" for n in range(3000)) + "queue\n" * 1000,
}


@pytest.mark.parametrize("name", BOMBS)
def test_recursion_and_work_are_bounded(name):
    twice = {f"twice{n}": f"include : twice{n + 1}\n" * 3 for n in range(18)}
    with pytest.raises(InvalidError, match=r"(?s)^job\.sub:\d+: .*the limit"):
        read(BOMBS[name], FILES | twice | {"twice18": ""}, most_listed=1000)


def test_only_jobs_that_are_listed_count_toward_the_limit():
    assert step_of("arguments = $(Process)\nqueue 1000", most_listed=10).array == "0-999"
    with pytest.raises(TooLargeError, match=r"^job\.sub:4: the limit on jobs that are listed one by one is 10"):
        read("arguments = $(a)\nqueue 3 a in (p q)\nqueue 3 a in (r s)", most_listed=10)


def test_any_text_is_read_or_refused():
    chance = random.Random(1)
    starts = [
        *("arguments =", "environment =", "x =", "+A =", "request_memory =", "request_gpus =", "require_gpus =", "if"),
        *("transfer_output_remaps =", "transfer_output_files =", "checkpoint_exit_code =", "queue", "queue x in"),
        *("container_image =", "retry_request_memory_increase =", "max_retries =", "initialdir =", "queue 60 x from"),
        *("include :", "getenv =", "request_foo =", "rank =", "queue x matching", "output =", "executable ="),
    ]
    words = [
        *"\"'()[]{}$,;=:\\/*. 12x-",
        *("$(x)", "$(Process)", "$(Cluster)", "$INT(", "$REAL(", "$Fdf(", "$SUBSTR(x,", "$CHOICE(", "$EVAL(", "$$("),
        *("%d", "%f", "1e999", "9" * 30, "G", "..", "{index}", '"\\0"', "\n)", "é", "true"),
    ]
    for _ in range(1500):
        lines = (
            f"{start} {''.join(chance.choices(words, k=chance.randint(1, 4)))}" for start in chance.sample(starts, 2)
        )
        with suppress(InvalidError):
            jobs_of(text := "\n".join(lines), FILES)
            read_submit(MemoryFolder({"job.sub": f"executable = a\n{text}\nqueue"}), "job.sub")
