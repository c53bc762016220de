"""Against a real server, which the tests start on a socket in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from thawrec.errors import InputError

PASSWORD, ENCODED = "s3cret#word", "s3cret%23word"
SETUP = """
CREATE TABLE clicks (customer_id numeric, sku text, created_at timestamptz, rating numeric(2, 1));
INSERT INTO clicks VALUES (9007199254740993, '007', '2024-03-14 20:05:00.000001+02', 4.5), (17, 'b', '2024-03-15Z', 1);
CREATE TABLE "Goods" (sku text, title text, tags text[], price numeric(6, 2), in_stock boolean, extra jsonb, ref uuid);
INSERT INTO "Goods" VALUES ('007', 'Café', '{x,y}', 12.50, true, '{"size": 3}', gen_random_uuid()),
    ('b', '100%', NULL, 7, false, NULL, NULL);
CREATE SEQUENCE counter;
"""


@pytest.fixture(scope="module")
def url():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    import psycopg

    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(found).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run("initdb", "--no-sync", "-U", "shop", "-E", "UTF8", "-A", "scram-sha-256", f"--pwfile={folder}/password")
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", f"-c listen_addresses= -k {folder}", "start")
        try:
            url = f"postgresql://shop:{ENCODED}@/postgres?host={folder}"
            with psycopg.connect(url) as connection:
                connection.execute(SETUP)
            yield url
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def test_a_query_and_a_table(url, read):
    tables = read(f"{url}#SELECT * FROM clicks WHERE sku LIKE '%' ORDER BY created_at;", f"{url}#public.Goods")
    assert tables.events.select("user", "item", "time", "weight").rows() == [
        ("9007199254740993", "007", 1710439500_000_001_000, 1),
        ("17", "b", 1710460800 * 10**9, 0),
    ]
    assert tables.items.select("item", "_text", "tags", "price", "in_stock", "extra.size").rows() == [
        ("007", "Café. x, y", ["x", "y"], 12.5, True, 3),
        ("b", "100%", None, 7, False, None),
    ]
    assert "s3cret" not in repr((tables.options.to_dict(), tables.notes, tables.layouts))


@pytest.mark.parametrize(
    ("password", "query", "message"),
    [
        (ENCODED, "absent", '"absent" does not exist'),
        (ENCODED, "SELECT nextval('counter')", "read-only"),
        (ENCODED, "SELECT 1 AS a", "no user column"),
        ("s3cret-wrong", "clicks", "authentication failed"),
        ("s3cret%zz", "clicks", "percent-encoded"),
        (PASSWORD, "clicks", "percent-encode it"),
        (ENCODED, "", "#TABLE"),
    ],
)
def test_errors_name_the_cause_and_never_the_password(password, query, message, url, read):
    with pytest.raises(InputError, match=message) as caught:
        read(f"{url.replace(ENCODED, password)}#{query}")
    assert "s3cret" not in str(caught.value)
