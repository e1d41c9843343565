"""Comments, macros and loops, and the limits on them."""

import pytest

from dpplan.importing import limits
from dpplan.project.plan import MAX_ITEMS
from dpplan.support.errors import InputError


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("local a = 1/4\nreg wage age if x1 > `a'", ["reg wage age if x1 > .25"]),
        ("local k 2\nlocal v2 age\nreg wage `v`k''", ["reg wage age"]),
        ("local k 2\nglobal v2 age\nreg wage ${v`k'} $v`k'", ["reg wage age age"]),
        ("gl k 2\ngl v2 age\ngl p x\nreg wage ${v$k} ${p}1", ["reg wage age x1"]),
        ("global all \\$late x1\nglobal late age\nreg wage $all", ["reg wage age x1"]),
        ('local a = "ag" + "e"\nreg wage `a\' `unset\'', ["reg wage age"]),
        ('local c `"if state == "NY""\'\nreg wage age `c\'', ['reg wage age if state == "NY"']),
        (
            "local k 1\nreg wage x`k++' x`k'\nlocal ++k\nreg wage x`k'",
            ["reg wage x1 x2", "reg wage x3"],
        ),
        ("local a x1 x2\nreg wage x`: word count `a''", ["reg wage x2"]),
        ("unab a : x*\nlocal b x2\nlocal c : list a - b\nreg wage `c'", ["reg wage x1 x3"]),
        ('reg wage x`=cond("a" == "b", 1, 2)\'', ["reg wage x2"]),
        ('foreach s in "x1 x2" age {\nreg wage `s\'\n}', ["reg wage x1 x2", "reg wage age"]),
        (
            "foreach k of numlist 3/2 1{\nreg wage x`k'\n}",
            ["reg wage x3", "reg wage x2", "reg wage x1"],
        ),
        (
            "forv k=3/2 {\nreg wage x1\n}\nforv k = 1 3 to 4 {\nreg wage x`k'\n}",
            ["reg wage x1", "reg wage x3"],
        ),
        (
            "gl g x1\nqui foreach v of global g {\nreg wage `v'\n}\nreg wage age `v'",
            ["reg wage x1", "reg wage age"],
        ),
        (
            "local k 1\nwhile `k' < 3 {\nreg wage x`k'\nlocal k = `k' + 1\n}",
            ["reg wage x1", "reg wage x2"],
        ),
        ("forv k = 1/3 {\nif `k' == 2 continue, break\nreg wage x`k'\n}", ["reg wage x1"]),
        ("if 1 > 2 {\nreg wage x1\n} else {\nreg wage x2\n}", ["reg wage x2"]),
        ("reg wage /* a\nb */ age // c\n// d /* e\nreg wage x1", ["reg wage age", "reg wage x1"]),
        ('display "/* http://a"\nreg wage age', ["reg wage age"]),
        (
            "#d ;\nreg wage\n age; reg wage x1;// c\n#d cr\nreg wage x2",
            ["reg wage age", "reg wage x1", "reg wage x2"],
        ),
        ('global c "age ///\n x1"\nreg wage $c', ["reg wage age x1"]),
        (
            '#d ;\ndi "a; drop\nb"; reg wage age if state == "NY";',
            ['reg wage age if state == "NY"'],
        ),
        ("cap n version 12: reg wage age", ["cap n version 12: reg wage age"]),
    ],
)
def test_commands_are_read_as_stata_reads_them(read, lines, expected):
    items = read(lines).items
    assert [item.command for item in items] == expected
    assert [item.not_planned for item in items] == [""] * len(items)


def test_a_comment_that_swallows_a_command_is_listed(read):
    project = read("#delimit ;\n* the sample\ndrop if female;\nreg wage age;")
    assert project.items[0].plan.data.steps == ""
    (hidden,) = project.do_file.passed_over
    assert (hidden.line, hidden.text) == (2, "drop if female")


def test_names_are_distinct(read):
    items = read("forv k = 1/2 {\nreg wage age\neststo m: reg wage age\n}").items
    assert [item.name for item in items] == [
        "reg wage on age (line 2)",
        "m (line 3)",
        "reg wage on age (line 2, no. 2)",
        "m (line 3, no. 2)",
    ]


OVER_A_LIMIT = {
    "bytes": "*" * (limits.MAX_DO_FILE_BYTES + 1),
    "lines": "*\n" * (limits.MAX_LINES + 1),
    "blocks within": "quietly {\n" * (limits.MAX_NESTING + 1),
    "branches within": "if 1 " * 1000 + "count",
    "prefixes": "quietly " * 1000 + "count",
    "passes in one loop": "forvalues k = 1/999999999999 {\n}",
    "5,000 passes": "while 1 {\n}",
    "commands": "forv a = 1/1000 {\nforv b = 1/1000 {\ngen v`a'_`b' = 1\n}\n}",
    "in one command or macro": "local a x\nforv k = 1/99 {\nlocal a `a'`a'\n}",
    "macros filled in": f"local a {'x' * 60_000}\nforv k = 1/999 {{\nlocal b `a'\n}}",
    "macros within": "global a \\$a\ndisplay $a",
    "uses of macros": "global a0\n"
    + "".join(f"global a{k + 1} {(chr(92) + f'$a{k}') * 30}\n" for k in range(9))
    + "display $a9",
    "curly quotes": "display " + "“" * 60_000,
    "estimations": f"forv k = 0/{MAX_ITEMS} {{\nreg wage age\n}}",
    "to save": f"display {'x' * 190}\n" * 7000,
}


@pytest.mark.parametrize("limit", OVER_A_LIMIT)
def test_a_file_past_a_limit_gets_one_error(read, limit):
    with pytest.raises(InputError, match=f"main.do has more than .*{limit}"):
        read(f"{OVER_A_LIMIT[limit]}\nreg wage age")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no estimation"),
        (b"wage,age\n1,2\n", "no estimation"),
        (b"fit <- lm(wage ~ age)\n", "no estimation"),
        (b"summarize\n/* reg wage age", "never closed"),
        (b"<stata_dta>\x00\x01\x02\xff", "not a do-file"),
        (b"%PDF-1.4 reg wage age", "not a do-file"),
        (b"count\nforeach v in a {\nreg wage age", "line 2 of the do-file is never closed"),
    ],
)
def test_what_is_no_do_file_of_models_gets_one_error(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize("comment", ["*//////////", "* see file:///C:/notes"])
def test_slashes_continue_a_line_only_after_a_blank(read, comment):
    (item,) = read(f"{comment}\nkeep if union\nreg wage age").items
    assert item.plan.data.steps == "keep if union"
