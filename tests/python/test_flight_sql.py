"""A Flight SQL driver that shares no code with lagline queries `lagline serve`.

Run with the path of the binary in LAGLINE.
"""

import os
import subprocess

import pytest
from adbc_driver_flightsql import dbapi

TOKEN = "open-sesame"
BEARER = {"adbc.flight.sql.authorization_header": f"Bearer {TOKEN}"}

pytestmark = pytest.mark.filterwarnings("ignore:Cannot disable autocommit")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder, lagline = tmp_path_factory.mktemp("served"), os.path.abspath(os.environ["LAGLINE"])
    (folder / "steps.csv").write_text("rank,step,duration_ms\n0,1,100\n1,1,300\n")
    subprocess.run([lagline, "ingest", "steps.csv", "--store", "store"], cwd=folder, check=True)
    serve = [lagline, "serve", "--store", "store", "--listen", "127.0.0.1:0"]
    environment = {**os.environ, "LAGLINE_TOKEN": TOKEN}
    with subprocess.Popen(serve, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as server:
        yield server.stderr.readline().split()[-1]
        server.kill()


@pytest.mark.parametrize("login", [BEARER, {"username": "anybody", "password": TOKEN}], ids=["bearer", "password"])
def test_a_query_is_answered(address, login):
    with dbapi.connect(address, db_kwargs=login) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT rank, kind, duration_ns FROM events ORDER BY rank")
        assert cursor.fetchall() == [(0, "step", 100_000_000), (1, "step", 300_000_000)]


def test_the_catalog_is_browsed(address):
    with dbapi.connect(address, db_kwargs=BEARER) as connection:
        assert connection.adbc_get_info()["vendor_name"] == "lagline"
        assert "duration_ns" in connection.adbc_get_table_schema("events").names
        [catalog] = connection.adbc_get_objects().read_all().to_pylist()
        [schema] = catalog["catalog_db_schemas"]
        assert {"events", "findings"} <= {table["table_name"] for table in schema["db_schema_tables"]}


@pytest.mark.parametrize(
    ("login", "query", "cause"),
    [({}, "SELECT 1", "a token is required"), (BEARER, "DROP TABLE events", "only queries")],
)
def test_a_refusal_says_why(address, login, query, cause):
    with (
        pytest.raises(dbapi.ProgrammingError, match=cause),
        dbapi.connect(address, db_kwargs=login) as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute(query)
