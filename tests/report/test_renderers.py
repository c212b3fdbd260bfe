from storian.report.renderers import render_latex, render_markdown
from storian.report.table import EstimateCell, Table


def test_markup_in_cells_and_captions_is_escaped():
    table = Table("100% <b>", [], [{"Name": r"[a]|b_c & \input{x} $", "CER": "1.00 ± 0.50"}])
    assert r"| \[a\]\|b\_c \& \\input{x} \$ | 1.00 ± 0.50 |" in render_markdown(table)
    assert r"100% \<b\>" in render_markdown(table)
    assert r"{[}a{]}\textbar{}b\_c \& \textbackslash{}input\{x\} \$ & 1.00 $\pm$ 0.50 \\" in render_latex(table)
    assert r"\caption{100\% \textless{}b\textgreater{}}" in render_latex(table)


def test_estimate_cell_survives_saving_and_renders_as_one_numeric_cell(tmp_path):
    table = Table("", [], [{"CER": EstimateCell("1.00", "[0.5, 1.5]", " †")}])
    table.save(path := tmp_path / "table.json")
    assert Table.load(path) == table
    assert render_markdown(Table.load(path)).splitlines()[1:3] == ["| ---: |", r"| 1.00 \[0.5, 1.5\] † |"]
