"""A program that was written against a release keeps working: today's surface includes all of each release's."""

import pytest

from board.cli.main import main
from board.system.config import Config
from tests.releases import surface
from tests.support import FIXTURES

RELEASES = FIXTURES / "releases"


@pytest.fixture(params=sorted(path.parent.name for path in RELEASES.glob("*/surface.txt")))
def lost(request):
    """Returns the release's lines of the given kinds that today's surface lacks."""
    released = (RELEASES / request.param / "surface.txt").read_text().splitlines()

    def lost(today, *kinds):
        wanted = {line for line in released if line.split()[0] in kinds}
        assert wanted
        return sorted(wanted - set(today))

    return lost


def test_routes_keep_their_methods_parameters_and_fields(board, lost):
    assert lost(surface.described_api(board), "route", "parameter", "takes", "gives") == []


def test_replies_keep_their_fields_and_types(board, lost):
    assert lost(surface.real_replies(board), "reply") == []


def test_commands_keep_their_flags_and_arguments(lost):
    assert lost(surface.commands(main), "command") == []


def test_settings_keep_their_names_and_defaults(lost):
    assert lost(surface.settings(Config), "setting") == []


def test_the_client_keeps_its_names_and_signatures(lost):
    assert lost(surface.client(), "client") == []


def test_the_routes_outside_the_description_still_answer(board):
    board.post("s")
    for path in ("/", "/s/s", "/history", "/search", "/usage", "/sign-in"):
        reply = board.http.get(path)
        assert (path, reply.status_code, reply.headers["Content-Type"]) == (path, 200, "text/html; charset=utf-8")
