"""What must hold for every agent, tested on each of its recorded runs in tests/fixtures."""

import json
import shutil
from contextlib import ExitStack, closing

import msgspec
import pytest

from board.agents.catalog import AGENTS
from board.agents.shared.transcripts import Transcripts
from board.model.event import without
from board.receivers.hooks import Hooks
from tests.agents.feeding import story
from tests.agents.replaying import Follower, calls_made, is_call, recordings_of, usage_by_model
from tests.inprocess import RESTARTS, Engine

RECORDINGS = [recording for spec in AGENTS for recording in recordings_of(spec)]


def for_each(recordings):
    return pytest.mark.parametrize("recording", recordings, ids=[recording.name for recording in recordings])


every_recording = for_each(RECORDINGS)
every_transcript = for_each([each for each in RECORDINGS if isinstance(each.spec.files, Transcripts)])
every_recording_with_hooks = for_each([each for each in RECORDINGS if each.hooks])


@pytest.fixture
def new_follower(recording, user_home, tmp_path_factory):
    """Starts a new board, and empties HOME."""
    with ExitStack() as stack:

        def start():
            shutil.rmtree(user_home)
            user_home.mkdir()
            engine = stack.enter_context(closing(Engine(tmp_path_factory.mktemp("board"))))
            return stack.enter_context(closing(Follower(recording.spec, engine, user_home)))

        yield start


def read_whole(follower, recording):
    shutil.copytree(recording.home, follower.user_home, dirs_exist_ok=True)
    return follower.catch_up()


def send_bare_hooks(engine, recording):
    """Without the board's hook, a payload is timed by its arrival, which is here long after the run."""
    hooks = Hooks(AGENTS, engine.parts)
    for payload in recording.hooks:
        engine.now += 1
        hooks.receive(recording.spec.name, json.dumps(payload).encode(), "")


def contents(engine):
    """Each row and its events. `seq` is left out, because it depends on how many revisions came before."""
    return {
        session: (row, [without(event, ["seq"]) for event in engine.events(session)])
        for session, row in engine.rows().items()
    }


def files(engine):
    return {path.name: path.read_bytes() for path in engine.home.sessions.iterdir()}


def assert_matches_the_run(engine, expected):
    def texts(session, kind):
        return [event["detail"].strip() for event in engine.events(session) if event["kind"] == kind]

    rows = engine.rows()
    found = {session: (texts(session, "prompt"), texts(session, "message")) for session in rows}
    assert {session: said for session, said in found.items() if any(said)} == {
        session: tuple([text.strip() for text in values[name]] for name in ("prompts", "replies"))
        for session, values in expected["sessions"].items()
    }
    assert calls_made(engine) == expected["tool_calls"]
    assert usage_by_model(engine) == expected["usage"]
    assert_never_guesses_you(engine, expected)


def assert_never_guesses_you(engine, expected):
    people = {session for session, values in expected["sessions"].items() if values["opened_by"] == "person"}
    assert {session for session, row in engine.rows().items() if row["label"].startswith("You")} <= people


@pytest.mark.parametrize("spec", AGENTS, ids=[spec.name for spec in AGENTS])
def test_the_agent_has_a_recording(spec):
    recordings = recordings_of(spec)
    assert recordings, f"add a run to tests/fixtures/{spec.name}/"
    assert any(recording.hooks for recording in recordings) == (spec.hook_handler is not None)


@every_recording
def test_each_prompt_reply_call_and_token_shows_once(recording, new_follower):
    follower = new_follower()
    engine = read_whole(follower, recording)
    assert_matches_the_run(engine, recording.expected)
    assert {row["source"] for row in engine.rows().values()} == {recording.spec.name}
    assert [finding.text for finding in follower.receiver.findings() if "skipped" in finding.text] == []


@every_recording
def test_reading_line_by_line_gives_the_same_as_reading_whole(recording, new_follower):
    whole = contents(read_whole(new_follower(), recording))
    follower = new_follower()
    for _, path, data in recording.writes():
        assert_never_guesses_you(follower.append(path, data), recording.expected)
    assert contents(follower.engine) == whole


@every_recording
@pytest.mark.parametrize("reverse", [False, True])
def test_the_order_of_the_files_does_not_matter(recording, new_follower, reverse):
    follower = new_follower()
    paths = sorted({path for _, path, _ in recording.writes()}, reverse=reverse)
    for path in sorted(paths, key=lambda path: path.suffix == ".jsonl"):
        follower.append(path, (recording.home / path).read_bytes())
    assert_matches_the_run(follower.engine, recording.expected)


@every_recording
@pytest.mark.parametrize("how", RESTARTS)
def test_a_restart_changes_nothing(recording, new_follower, how):
    whole = contents(read_whole(new_follower(), recording))
    follower, writes = new_follower(), recording.writes()
    for third in range(3):
        for _, path, data in writes[third * len(writes) // 3 : (third + 1) * len(writes) // 3]:
            follower.append(path, data)
        follower.restart(how).catch_up()
    assert contents(follower.engine) == whole


@every_recording
def test_reading_twice_appends_nothing(recording, new_follower):
    follower = new_follower()
    before = files(read_whole(follower, recording))
    assert files(follower.restart("killed").catch_up()) == before


@every_recording
def test_a_raised_parser_version_appends_nothing(recording, new_follower, caplog):
    follower = new_follower()
    for _, path, data in recording.writes():
        follower.append(path, data)
    before = files(follower.engine)
    follower.spec = recording.spec._replace(parser_version=recording.spec.parser_version + 1)
    with caplog.at_level("INFO"):
        assert files(follower.restart().catch_up()) == before
    assert "again" in caplog.text


@every_transcript
def test_the_parser_state_can_be_saved_after_any_line(recording):
    transcripts = recording.spec.files
    for path in filter(transcripts.is_transcript, map(str, recording.home.rglob("*.jsonl"))):
        parser = transcripts.parser(path)
        with open(path, "rb") as file:
            for line in file:
                list(parser.feed(json.loads(line)))
                assert msgspec.json.decode(msgspec.json.encode(parser), type=transcripts.parser) == parser


@every_transcript
def test_a_cut_transcript_overwrites_nothing(recording, new_follower):
    """Each file is emptied halfway through the run, and the agent goes on appending to it."""
    follower, writes = new_follower(), recording.writes()
    for _, path, data in writes[: len(writes) // 2]:
        follower.append(path, data)
    before = contents(follower.engine)
    for path in follower.user_home.rglob("*.jsonl"):
        path.write_bytes(b"")
    for _, path, data in writes[len(writes) // 2 :]:
        follower.append(path, data)

    def fixed_parts(events):
        return [
            (event["id"], event["ts"], event["summary"]) for event in events if event["kind"] not in ("end", "idle")
        ]

    for session, (row, events) in before.items():
        assert follower.engine.row(session)["label"] == row["label"]
        assert set(fixed_parts(events)) <= set(fixed_parts(follower.engine.events(session)))


ORDERS = {
    "live": lambda follower, recording: list(follower.play(recording)),
    "hooks first": lambda follower, recording: (recording.send_hooks(follower.engine), read_whole(follower, recording)),
    "hooks last": lambda follower, recording: (read_whole(follower, recording), recording.send_hooks(follower.engine)),
    "bare hooks first": lambda follower, run: (send_bare_hooks(follower.engine, run), read_whole(follower, run)),
    "bare hooks last": lambda follower, run: (read_whole(follower, run), send_bare_hooks(follower.engine, run)),
}


@every_recording_with_hooks
@pytest.mark.parametrize("order", ORDERS)
def test_hooks_and_files_give_each_event_once_in_any_order(recording, new_follower, order):
    alone = read_whole(new_follower(), recording)
    follower = new_follower()
    ORDERS[order](follower, recording)
    engine = follower.engine
    assert_matches_the_run(engine, recording.expected)
    assert engine.rows().keys() == alone.rows().keys()
    is_timed = "bare" not in order
    # A permission request names no call, so without its true time it cannot be matched with the transcript's wait.
    ignored = ("usage",) if is_timed else ("usage", "wait")
    for session, row in alone.rows().items():
        expected = story(event for event in alone.events(session) if event["kind"] not in ignored)
        # Only hooks report most waits, and a session's start and end.
        both = [
            event
            for event in engine.events(session)
            if event["kind"] in ("prompt", "message", "idle") or is_call(event) or story([event])[0] in expected
        ]
        assert story(both) == expected
        assert engine.row(session)["label"] == row["label"]

    before = files(engine)
    assert files(follower.restart("killed").catch_up()) == before
    if is_timed:
        stories = {session: story(engine.events(session)) for session in engine.rows()}
        recording.send_hooks(engine)
        assert {session: story(engine.events(session)) for session in engine.rows()} == stories
        assert {row["status"] for row in engine.rows().values()} <= {"ended", "idle", "quiet"}


@every_recording_with_hooks
def test_hooks_alone_give_each_prompt_once(recording, new_follower):
    engine = new_follower().engine
    recording.send_hooks(engine)
    assert_never_guesses_you(engine, recording.expected)
    for session, row in engine.rows().items():
        if row["parent"] is None and recording.expected.get("hooks_have_prompts", True):
            prompts = [event["detail"] for event in engine.events(session) if event["kind"] == "prompt"]
            # A fork's hooks do not repeat the prompts that the fork copied.
            assert prompts == recording.expected["sessions"][session]["prompts"][-len(prompts) :]
