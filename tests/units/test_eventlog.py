"""Whatever a run emits, and whenever a reader looks, the reader ends up with the same picture."""

import json
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st
from labrun_lab.protocol import eventlog
from labrun_lab.protocol.eventlog import EventLog
from labrun_orchestrator.runs import transcript

WORDS = st.text("ab", min_size=1, max_size=30)
DISPLAYS = st.builds(
    lambda text: {"output_type": "display_data", "data": {"text/plain": text}, "metadata": "{}"},
    WORDS,
)
EVENTS = st.lists(
    st.fixed_dictionaries(
        {
            "type": st.just("stream"),
            "name": st.sampled_from(["stdout", "stderr"]),
            "text": WORDS | WORDS.map("\r{}".format) | WORDS.map("{}\n".format),
        }
    )
    | st.fixed_dictionaries(
        {
            "type": st.sampled_from(["output", "update"]),
            "output": DISPLAYS,
            "display_id": st.sampled_from("xy"),
        }
    )
    | st.just({"type": "clear"}),
    max_size=40,
)
ERROR = {"type": "output", "output": {"output_type": "error", "ename": "E"}, "display_id": None}


def picture(events):
    """What a page shows after these events."""
    clears = [place for place, event in enumerate(events) if event["type"] == "clear"]
    return transcript.outputs(events[max(clears, default=0) :])


def logged(events):
    log = EventLog()
    for event in events:
        log.add(event)
    return log


@given(EVENTS)
def test_only_events_that_have_become_invisible_are_forgotten(events):
    assert picture(logged(events).since(0)) == picture(events)


@given(EVENTS, st.sets(st.integers(0, 40)))
def test_a_copy_that_catches_up_now_and_then_has_the_same_picture(events, moments):
    agents, workers, heard = EventLog(), EventLog(), []
    for moment, event in enumerate(events, 1):
        agents.add(event)
        if moment in moments or moment == len(events):
            for news in agents.since(workers.last):
                workers.add(news, news["n"])
                heard.append(news)
    numbers = [each["n"] for each in heard]
    assert numbers == sorted(set(numbers))
    assert picture(heard) == picture(workers.since(0)) == picture(events)
    assert workers.last == agents.last


@given(EVENTS)
def test_limits_hold_and_a_cut_is_announced_once_and_an_error_still_fits(events):
    with mock.patch.multiple(eventlog, MAX_TEXT=50, MAX_SIZE=400, MAX_EVENTS=8):
        log = logged(events)
        kept = log.since(0)
        content = [each for each in kept if each["type"] != "truncated"]
        assert sum(len(each.get("text", "")) for each in kept) <= 50
        assert len(content) <= 8 and len(kept) - len(content) <= 1
        unnumbered = ({key: each[key] for key in each if key != "n"} for each in content)
        assert log.size == sum(len(each.get("text") or json.dumps(each)) for each in unnumbered)
        assert log.size <= 400
        assert transcript.is_truncated(kept) or picture(kept) == picture(events)
        log.add(ERROR)
        assert log.since(log.last - 1)[0]["output"] == ERROR["output"]
