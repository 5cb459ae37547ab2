"""The control socket's server and client, around a fake application."""

import os
import time
from types import SimpleNamespace

import pytest

from edge.application.journal import CommandJournal
from edge.common.errors import UserError
from edge.control import server
from edge.control.client import call_daemon, connect_to_daemon
from edge.control.protocol import ListModelsRequest, receive_message, send_message


class FakeCommandService:
    def __init__(self):
        self.journal_entries = []
        self.journal = CommandJournal(lambda *entry: self.journal_entries.append(entry), time.time)

    def activate_model(self, actor, name, product, *, relearn):
        return [f"{actor} {name} {product} {relearn}"]

    def roll_back_model(self, actor, product):
        raise UserError("there is nothing to roll back")


@pytest.fixture(name="application")
def create_application(tmp_path):
    return SimpleNamespace(config=SimpleNamespace(data_dir=tmp_path), commands=FakeCommandService())


def send_raw_request(application, message):
    with (
        server.run_control_server(application),
        connect_to_daemon(application.config.data_dir) as connection,
    ):
        send_message(connection, message)
        return receive_message(connection)


def test_server_maps_wire_keys_to_command_arguments(application):
    request = {"do": "activate", "person": "ada", "name": "net", "product": None, "relearn": True}
    assert send_raw_request(application, request) == {"said": ["ada net None True"]}


@pytest.mark.parametrize(
    ("message", "expected_error"),
    [
        ({"do": "rollback", "person": "ada", "product": None}, "nothing to roll back"),
        ({"do": "unknown"}, "another release"),
        ({"do": "activate"}, "another release"),
    ],
)
def test_server_reports_failure_to_client(application, message, expected_error):
    with pytest.raises(UserError, match=expected_error):
        send_raw_request(application, message)
    [(action, actor, detail)] = application.commands.journal_entries
    assert (action, actor) == ("request refused", f"uid {os.geteuid()}")
    assert expected_error in detail


def test_server_rejects_other_users(application, monkeypatch):
    monkeypatch.setattr(server, "get_peer_uid", lambda _: os.geteuid() + 1)
    with pytest.raises(UserError, match="use sudo"):
        send_raw_request(application, {"do": "list"})


def test_server_stops_without_waiting_for_its_timeout(application, monkeypatch, tmp_path):
    monkeypatch.setattr(server._ControlServer, "timeout", 30)
    with server.run_control_server(application):
        time.sleep(0.1)  # Let the serving thread block.
        start_time = time.monotonic()
    assert time.monotonic() - start_time < 10
    assert call_daemon(tmp_path, ListModelsRequest()) is None
