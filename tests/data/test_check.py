import subprocess
import sys

from typer.testing import CliRunner

from thawrec.cli import app


def test_check_reports_what_was_planted(write, tmp_path):
    books = write("Export\nUser ID;SKU\nann;1\nann;1\nbob;2\nbob;9\nanonymous;1\ncy;\n", "books.csv")
    films = write("who,item\nann,1\ndan,5\n", "films.csv")
    items = write(
        "sku,title\n1,Red wool winter hat S\n2,red wool winter hat (M)\n3,\n4,[b]Tea\x1b[2J\n4,Tea\n", "items.csv"
    )
    config = write('[user_column]\nfilms = "who"\n', "options.toml")
    arguments = [f"--interactions=books={books}", f"--interactions=films={films}", f"--items=books={items}"]
    result = CliRunner().invoke(app, ["check", *arguments, f"--config={config}", f"--dropped={tmp_path}/out.csv"])
    for expected in [
        "semicolon-separated text, UTF-8, header in row 2; 6 rows; user = 'User ID', item = 'SKU'",
        "books: 2 users, 5 items, 4 interactions",
        "3 distinct pairs, 3 of them liked; density 30%",
        "books and films: 1 users and 1 item ids in common",
        "books: 1 items without text: '3'",
        "books: 1 interactions with 1 unknown items, which no item table lists: '9'",
        "books 1 'Red wool winter hat S' and books 2 'red wool winter hat (M)'",
        "books.csv: no item id: row 8",
        "placeholder): row 7",
        "later values count: row 5",
    ]:
        assert expected in result.output
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 4


def test_check_never_writes_over_an_input(write):
    path = write("user,item\nu,a\n")
    result = CliRunner().invoke(app, ["check", f"--interactions={path}", f"--dropped={path}"])
    assert "holds something else" in str(result.exception)
    assert path.read_text() == "user,item\nu,a\n"


def test_plain_input_imports_no_heavy_library(write):
    path = write("user,item,time\nu,a,2024-01-01\n")
    script = (
        "import sys; from thawrec.data.reading import *; from thawrec.data.options import DataOptions;"
        f"read_tables({str(path)!r}, [dict(item='a', title='x')], DataOptions());"
        "print({'pandas', 'pyarrow', 'fastexcel', 'charset_normalizer', 'psycopg', 'numba'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "set()\n"
    )
