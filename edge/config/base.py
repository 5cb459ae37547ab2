"""The base class and field types shared by all config tables."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from edge.common.errors import suggest_choice
from edge.common.network import format_address

_MAX_PORT = 65535


class ConfigSection(BaseModel):
    """An immutable, strictly typed TOML table in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError("this must be a table")
        for key in table:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}: {suggest_choice(key, cls.model_fields)}")
        return table


class Address(NamedTuple):
    """An IP address and a TCP port."""

    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    def __str__(self) -> str:
        return format_address(self.host, self.port)


def _parse_address(value: object) -> Address:
    match = re.fullmatch(r"\[?(?P<host>.+?)\]?:(?P<port>[0-9]{1,5})", str(value).strip())
    try:
        if match and int(match["port"]) <= _MAX_PORT:
            host = ipaddress.ip_address(match["host"].replace("localhost", "127.0.0.1"))
            return Address(str(host), int(match["port"]))
    except ValueError:
        pass
    raise ValueError("expected an IP address and a port, such as 127.0.0.1:8470")


def _parse_path(value: object, info: ValidationInfo) -> Path:
    """Resolve a path against the config file's directory, not the working directory."""
    if isinstance(value, Path):
        return value
    if not isinstance(value, str) or not value or not value.isprintable():
        raise ValueError("expected a non-empty path in quotes; omit the key to use the default")
    base_directory: Path = (info.context or {}).get("base_directory", Path())
    return base_directory / os.path.expanduser(value)


ListenAddress = Annotated[Address, BeforeValidator(_parse_address)]
ConfigPath = Annotated[Path, BeforeValidator(_parse_path)]
ShortName = Annotated[str, Field(min_length=1, max_length=64)]
PositiveNumber = Annotated[float, Field(ge=1e-6, le=1e9)]
NonNegativeNumber = Annotated[float, Field(ge=0, le=1e9)]
