import itertools

import pytest

from edge.config import LineConfig
from edge.domain.line_signal import Signal
from edge.line.coil_state_machine import (
    CoilBegan,
    CoilEnded,
    CoilStateMachine,
    HeadMissed,
    InterruptedCoil,
    OrderChanged,
    SignalWarning,
)


def create_state_machine(interrupted_coil=None):
    coil_ids = itertools.count(10)
    return CoilStateMachine(LineConfig, lambda kind: (next(coil_ids), kind), interrupted_coil)


def get_types(transitions):
    return [type(transition) for transition in transitions]


@pytest.mark.parametrize(
    ("fields", "expected_types", "expected_name"),
    [
        ({"coil": "A"}, [], "A"),
        ({"coil": "B"}, [CoilBegan, CoilEnded], "B"),
        ({"end": True}, [CoilBegan, CoilEnded], "between"),
        ({"coil": "A", "end": True}, [CoilBegan, CoilEnded], "between"),
        ({"coil": "B", "end": True}, [SignalWarning], "A"),
        ({"product": "wide"}, [OrderChanged], "A"),
    ],
)
def test_apply_signal_to_open_coil(fields, expected_types, expected_name):
    state_machine = create_state_machine()
    state_machine.apply_signal(Signal(coil="A"), 1)
    assert get_types(state_machine.apply_signal(Signal(**fields), 2)) == expected_types
    assert state_machine.current_coil.name == expected_name


def test_product_change_leaves_earlier_coil_value_unchanged():
    state_machine = create_state_machine()
    earlier_coil = state_machine.current_coil
    state_machine.apply_signal(Signal(product="wide"), 1)
    assert (earlier_coil.product, state_machine.current_coil.product) == ("default", "wide")
    assert state_machine.current_coil.id == earlier_coil.id


@pytest.mark.parametrize(("count_m", "is_head_missed"), [(2, False), (300, True)])
def test_first_count_verifies_head_of_initial_coil(count_m, is_head_missed):
    state_machine = create_state_machine()
    state_machine.apply_signal(Signal(coil="A"), 1, is_initial_state=True)
    transitions = state_machine.apply_signal(Signal(length_m=count_m), 1.5)
    assert (HeadMissed in get_types(transitions)) == is_head_missed


def test_resumed_coil_recovers_head_from_length_count():
    state_machine = create_state_machine(InterruptedCoil(3, "A", "default", 100, {"c0": 500}))
    assert [coil.kind for coil in state_machine.initial_coils] == ["between", "named"]
    state_machine.apply_signal(Signal(coil="A", length_m=140), 1, is_initial_state=True)
    coil = state_machine.current_coil
    assert coil.id == 3
    assert state_machine.odometer.get_reading(1).length_m - coil.head_m == pytest.approx(40)
