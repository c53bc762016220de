"""Schemathesis on the OpenAPI document: no 5xx, and every response as documented."""

import os
import shutil

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance
from server.running import serving

from thawrec.server.operations import OPERATIONS

EXAMPLES = int(os.environ.get("THAWREC_TEST_EXAMPLES", "12"))
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
BUDGET = settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["<", "in", "contains", "a"]), inner),
    max_leaves=4,
)
COLUMNS = st.sampled_from(["title", "summary", "price", "in_stock", "genre", "time", "type", "rating", "weight", "x"])


@pytest.fixture(scope="module")
def server(saved, tmp_path_factory):
    with serving(shutil.copytree(saved, tmp_path_factory.mktemp("contract") / "model"), "--writable") as server:
        yield server


@pytest.fixture(scope="module")
def schema(server):
    return schemathesis.openapi.from_url(f"{server.url}/openapi.json")


def test_the_document_is_valid_openapi(schema):
    schema.validate()


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.path)
def test_generated_requests(schema, operation):
    route = schema[operation.path][operation.method]
    modes = list(schemathesis.GenerationMode) if operation.body else [schemathesis.GenerationMode.POSITIVE]

    @BUDGET
    @given(st.one_of([route.as_strategy(generation_mode=mode) for mode in modes]))
    def check(case):
        case.call_and_validate(checks=CHECKS, timeout=120)

    check()


@settings(BUDGET, max_examples=3 * EXAMPLES)
@given(rows=st.lists(st.dictionaries(COLUMNS, VALUES, max_size=3), min_size=1, max_size=3))
def test_odd_values_beside_real_names(server, rows):
    """Requests made from the schema alone rarely get past an unknown item or column."""
    with server.client() as client:
        for route, body in [
            ("items", {"items": [row | {"item": f"b{n + 1}"} for n, row in enumerate(rows)], "domain": "books"}),
            ("interactions", {"interactions": [row | {"user": "u1", "item": "b1"} for row in rows], "domain": "books"}),
            ("recommend", {"user": "u1", "where": rows[0], "cap": dict.fromkeys(rows[-1], 1)}),
            ("recommend", {"history": [row | {"item": "b1"} for row in rows], "explain": True}),
            ("describe", {"items": ["b1"]}),
            ("history", {"user": "u1"}),
        ]:
            assert client.post(f"/v1/{route}", json=body).status_code in (200, 422), server.log
