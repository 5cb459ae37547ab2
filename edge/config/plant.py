"""The `[modbus]` and `[mqtt]` tables. Each link is disabled unless its table is present."""

import ipaddress
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr, model_validator

from edge.config.base import ConfigPath, ConfigSection, ListenAddress, ShortName

_MQTT_PORT = 1883
_MQTT_TLS_PORT = 8883


def _validate_ip_address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text.strip().replace("localhost", "127.0.0.1")))
    except ValueError:
        raise ValueError("expected an IP address with no port, such as 192.0.2.30") from None


def _validate_host(text: str) -> str:
    text = text.strip()
    if re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", text, re.ASCII):
        return text
    try:
        return _validate_ip_address(text)
    except ValueError:
        raise ValueError(
            "expected only a host name or an IP address: port and tls are separate keys"
        ) from None


def _validate_topic(text: str) -> str:
    if not text.isprintable() or re.search(r"[+#]|^[$\s]|[/\s]$", text):
        raise ValueError("a topic cannot contain + or #, begin with $, or end with / or a space")
    return text


IpAddress = Annotated[str, AfterValidator(_validate_ip_address)]
Host = Annotated[str, AfterValidator(_validate_host)]
Topic = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_validate_topic)]
Username = Annotated[str, Field(min_length=1, max_length=256)]
Endianness = Literal["high-first", "low-first"]


class ModbusConfig(ConfigSection):
    """The Modbus TCP server. It is disabled unless this table is present."""

    listen: ListenAddress = Field(
        description="The appliance's IP address and port on the PLC network, such as "
        "`192.0.2.20:502`."
    )
    writers: list[IpAddress] = Field(
        default_factory=list,
        description="The IP addresses that may write registers. Any client may read.",
    )
    word_order: Endianness = Field(
        "high-first",
        description="The order of the two registers of a 32-bit number. It is correct when the "
        "PLC reads `word_order_test` as 123456789.",
    )
    text_order: Endianness = Field(
        "high-first",
        description="The order of the two characters in a register. It is correct when the PLC "
        "reads `text_order_test` as `EDGE`.",
    )


class MqttConfig(ConfigSection):
    """The MQTT client. It is disabled unless this table is present."""

    host: Host = Field(description="The broker's host name or IP address.")
    port: int | None = Field(
        None,
        ge=1,
        le=65535,
        description="The broker's port. The default is 8883 with TLS and 1883 without.",
    )
    protocol: Literal["5", "3.1.1"] = Field(
        "5",
        description="The MQTT protocol version. With 3.1.1, a broker cannot report that it "
        "rejected a message, so such messages are lost.",
    )
    tls: bool = Field(True, description="Connect with TLS and verify the broker's certificate.")
    ca_file: ConfigPath | None = Field(
        None,
        description="A PEM file with the certificate authorities that verify the broker. The "
        "default is the system's authorities.",
    )
    cert_file: ConfigPath | None = Field(
        None, description="The appliance's PEM client certificate, for a broker that requires one."
    )
    key_file: ConfigPath | None = Field(
        None,
        description="The client certificate's PEM private key. Omit it if the key is in "
        "`cert_file`.",
    )
    username: Username | None = Field(None, description="The user name for the broker.")
    password: SecretStr | None = Field(
        None,
        max_length=4096,
        strict=False,
        description="The password for the broker. It requires `username`.",
    )
    prefix: Topic = Field(
        "edge-inspect",
        description="The start of every published topic: `PREFIX/NAME/events`, "
        "`PREFIX/NAME/coils` and `PREFIX/NAME/status`.",
    )
    name: ShortName | None = Field(
        None,
        description="The topic level that identifies this appliance, of letters, digits, `-`, `_` "
        "and `.`. If unset, a name is generated.",
    )
    signal_topic: Topic | None = Field(
        None,
        description="The topic on which to receive line signals. Anyone who can publish to it can "
        "begin and end coils, and set the length and speed. If unset, the appliance "
        "subscribes to nothing.",
    )

    @property
    def address(self) -> tuple[str, int]:
        """The broker's host and port, with the default port applied."""
        return self.host, self.port or (_MQTT_TLS_PORT if self.tls else _MQTT_PORT)

    @model_validator(mode="after")
    def _validate_dependent_keys(self) -> "MqttConfig":
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if not self.tls and (self.ca_file or self.cert_file):
            raise ValueError("ca_file and cert_file need tls = true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.name and not re.fullmatch(r"[\w.-]+", self.name):
            raise ValueError("name is one level of a topic: use letters, digits, and - _ or .")
        return self
