import pytest
from markdown_it import MarkdownIt

from mmdial_fairseq.reports.tables import Table, TableFormat

HOSTILE = "[red]a_b|*c*<i>&50%\\x\x1b[2J"


@pytest.mark.parametrize("columns", [30, 80, 200])
def test_terminal_form_keeps_every_figure_whole(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    figures = [f"{n}.0625" for n in range(100, 114)]
    table = Table(["System", *"abcdefghijklmn"], [["映画", *(f + "\n±1.5" for f in figures)]])

    lines = table.render().splitlines()

    assert max(map(len, lines)) <= columns
    assert [word for line in lines if "映画" in line for word in line.split()[1:]] == figures
    assert " ".join(lines).split().count("±1.5") == len(figures)


def test_terminal_form_prints_names_as_they_are_but_for_control_characters():
    assert HOSTILE.replace("\x1b", " ") in Table(["System", "x"], [[HOSTILE, "1"]]).render()


def test_markdown_parses_back_to_the_same_text():
    text = Table(["System", "x"], [[HOSTILE, "1\n±2"]]).render(TableFormat.markdown)
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    cells = [[(c.type, c.content) for c in t.children] for t in tokens if t.type == "inline"]
    assert cells == [[("text", c)] for c in ("System", "x", HOSTILE.replace("\x1b", " "), "1 ±2")]


def test_latex_escapes_its_special_characters():
    table = Table(["System", "No %"], [[r"[a]_&\input{x}", "1\n±2"]], ["one\ntwo"])
    assert table.render(TableFormat.latex).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"System & No \% \\",
        r"\midrule",
        r"{[}a{]}\_\&\textbackslash{}input\{x\} & 1 $\pm$2 \\",
        r"\bottomrule",
        r"\end{tabular}",
        "% one two",
    ]
