"""`board prices`, `board prices update`, and how Usage and the doctor speak of missing prices."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from board.model.price_library import parse_list
from tests.support import eventually, json_lines


def price_list(rate=3, match=None):
    model = {"id": "acme-2", "match": match or {"equals": "acme-2"}, "prices": {"input_mtok": rate, "output_mtok": 9}}
    provider = {"id": "acme", "name": "Acme", "api_pattern": "acme", "model_match": {"starts_with": "acme"}}
    return json.dumps([provider | {"models": [model]}]).encode()


@pytest.fixture
def list_url():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(price_list() if self.path == "/good" else b"<html>Sign in to the Wi-Fi</html>")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "data", [b"", b"[]", b"{}", b'[{"id": 1}]', price_list(-1), price_list("x"), price_list(match={"regex": "("})]
)
def test_a_bad_list_is_refused(data):
    with pytest.raises(ValueError, match=r"not a price list|no model"):
        parse_list(data)


def test_a_list_may_bring_its_own_units():
    from genai_prices.data_units import unit_data

    (provider,) = parse_list(json.dumps({"units": unit_data, "providers": json.loads(price_list())}).encode())
    assert [model.id for model in provider.models] == ["acme-2"]


def test_missing_prices_are_named_and_an_update_prices_history_again(board, list_url):
    models = ["acme-2", "acme-3", "claude-opus-4-8", "claude-opus-4-9"]
    for model in models:
        board.post(model, usage={"model": model, "input": 10**6}, title=f"Try {model}")
    gaps = "No price is known for acme-2, acme-3. The cost of claude-opus-4-9 is approximate (≈)."
    by_session = board.cli("usage", "--by", "session").stdout
    assert all(text in by_session for text in (gaps, '[prices."acme-2"]', "≈$10.00", "Try acme-3"))
    assert gaps in [finding["text"] for finding in board.get("/api/doctor")["findings"]]
    page = board.http.get("/usage").text
    assert gaps in page
    assert (page.count("not known"), page.count(">0%")) == (2, 0)
    assert board.http.get("/api/usage?by=model&format=csv").text.splitlines()[0].endswith('"approximate"')

    assert board.cli("prices", "update", "--url", f"{list_url}/good").returncode == 0
    refused = board.cli("prices", "update", "--url", f"{list_url}/portal")
    assert (refused.returncode, "No price has changed" in refused.stderr) == (1, True)
    eventually(lambda: [board.row(model)["cost"] for model in models], [3, 3, 5, 5])

    # A worker prices a log that is too long to read on the event loop.
    event = {"ts": 1.79e9, "session": "long", "kind": "usage", "summary": "x" * 300, "detail": "y" * 9000}
    (board.sessions / "long.jsonl").write_text(
        json_lines(*[event | {"usage": {"model": "acme-2", "input": 5000}}] * 200)
    )
    eventually(lambda: board.row("long").get("cost"), 3)

    board.stop()
    shown = json.loads(board.cli("prices", "--json").stdout)["prices"]
    assert {row["model"]: (row["source"], row["rates"]["input"]) for row in shown} == {
        "acme-2": ("download", 3),
        "acme-3": ("family", 3),
        "claude-opus-4-8": ("list", 5),
        "claude-opus-4-9": ("family", 5),
    }
