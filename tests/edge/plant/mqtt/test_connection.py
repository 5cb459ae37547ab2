import subprocess

import pytest

from edge.common.errors import UserError
from edge.config import MqttConfig
from edge.plant.mqtt.adapter import check_broker_connection


def test_connection_verifies_tls_and_never_reveals_password(broker):
    cert_path = broker.directory / "cert.pem"
    key_path = broker.directory / "key.pem"
    password_path = broker.directory / "users"
    openssl_command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mill "
        f"-addext subjectAltName=IP:127.0.0.1 -keyout {key_path} -out {cert_path}"
    )
    subprocess.run(openssl_command.split(), check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", password_path, "line", "hunter2!"], check=True)
    broker.start(
        f"certfile {cert_path}",
        f"keyfile {key_path}",
        f"cafile {cert_path}",
        "require_certificate true",
        f"password_file {password_path}",
    )
    valid_settings = {
        "host": "127.0.0.1",
        "port": broker.port,
        "username": "line",
        "password": "hunter2!",
        "ca_file": cert_path,
        "cert_file": cert_path,
        "key_file": key_path,
    }
    check_broker_connection(MqttConfig(**valid_settings))

    for overrides, expected_message in [
        ({"ca_file": None}, "not trusted.*mqtt.ca_file"),
        ({"host": "localhost"}, "not trusted.*mismatch"),
        ({"ca_file": password_path}, "users.*PEM"),
        ({"cert_file": None, "key_file": None}, "cert_file"),
        ({"password": "hunter3!"}, "rejected the connection.*password"),
        ({"tls": False, "ca_file": None, "cert_file": None, "key_file": None}, "tls"),
    ]:
        with pytest.raises(UserError, match=expected_message) as error:
            check_broker_connection(MqttConfig(**valid_settings | overrides))
        assert "hunter" not in f"{error.value} {MqttConfig(**valid_settings)}"


def test_connection_requires_tls_by_default(broker):
    with pytest.raises(UserError, match="tls = false"):
        check_broker_connection(MqttConfig(host="127.0.0.1", port=broker.start().port))
