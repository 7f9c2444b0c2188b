"""Subscribing, unsubscribing and emitting, from anywhere."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from rabbet import observers
from rabbet.events import FlowStarted


def emit(run="r", ancestors=()):
    observers.emit(FlowStarted(run_id=run, ancestors=ancestors, flow="f", input=None))


def test_unsubscribing_twice_leaves_another_subscription_of_the_same_function():
    heard = []
    unsubscribe = observers.subscribe(heard.append)
    observers.subscribe(heard.append)
    emit()
    unsubscribe()
    unsubscribe()
    emit()
    assert len(heard) == 3


def test_reset_drops_everyone_and_an_old_unsubscribe_harms_nobody():
    old, new = [], []
    unsubscribe = observers.subscribe(old.append)
    observers.subscribe(old.append, run="r")
    observers.reset()
    observers.subscribe(new.append)
    unsubscribe()
    emit()
    assert (len(old), len(new)) == (0, 1)


def test_an_observer_may_swap_itself_for_another_that_starts_at_the_next_event():
    heard = []

    def once(event):
        heard.append("once")
        unsubscribe()
        observers.subscribe(lambda event: heard.append(event.run_id))

    unsubscribe = observers.subscribe(once)
    emit("first")
    emit("second")
    assert heard == ["once", "second"]


def test_threads_that_subscribe_and_emit_at_once_lose_nothing():
    steady = []
    observers.subscribe(steady.append)

    def hears_itself(number):
        heard = []
        unsubscribe = observers.subscribe(lambda event: heard.append(event.run_id))
        emit(str(number))
        unsubscribe()
        return heard.count(str(number))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(hears_itself, range(2000))) == {1}
    assert len(steady) == 2000


def test_a_subscription_to_a_run_hears_it_and_its_children_only():
    heard = []
    unsubscribe = observers.subscribe(lambda event: heard.append(event.run_id), run="mine")
    emit("parent")
    emit("mine", ("parent",))
    emit("sibling", ("parent",))
    emit("grandchild", ("parent", "mine", "child"))
    assert heard == ["mine", "grandchild"]
    assert not observers.hears(["sibling"])
    unsubscribe()
    assert not observers.hears(["mine"])


@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError, GeneratorExit])
def test_whatever_an_observer_raises_is_only_logged(error, caplog):
    heard = []
    observers.subscribe(Mock(side_effect=error))
    observers.subscribe(heard.append)
    emit()
    assert len(heard) == 1 and caplog.records[0].exc_info[0] is error


def test_ctrl_c_in_an_observer_still_interrupts():
    observers.subscribe(Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        emit()


@pytest.mark.parametrize("observer", [asyncio.Queue().put, [], None])
def test_an_observer_that_would_hear_nothing_is_refused(observer):
    with pytest.raises(TypeError, match="put_nowait"):
        observers.subscribe(observer)


def test_editing_an_events_dict_leaves_the_runs_data_alone():
    data = {"people": [{"name": "Ada"}]}
    FlowStarted(run_id="r", flow="f", input=data).to_dict()["input"]["people"][0].clear()
    assert data == {"people": [{"name": "Ada"}]}


def test_a_program_can_emit_events_of_its_own():
    everything, one_run = [], []
    observers.subscribe(everything.append)
    observers.subscribe(one_run.append, run="r")
    observers.emit({"kind": "deploy"})
    assert (everything, one_run) == ([{"kind": "deploy"}], [])
