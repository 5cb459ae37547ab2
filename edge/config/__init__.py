"""The site config, which is loaded from one TOML file. An unknown key is an error."""

from edge.config.base import Address
from edge.config.cameras import CameraConfig, LineConfig
from edge.config.console import TOKEN_VARIABLE, ConsoleConfig
from edge.config.loader import load_config
from edge.config.plant import ModbusConfig, MqttConfig
from edge.config.products import Product, Rule
from edge.config.site import (
    AlarmsConfig,
    Config,
    ModelConfig,
    RetentionConfig,
    get_default_data_dir,
)

__all__ = [
    "TOKEN_VARIABLE",
    "Address",
    "AlarmsConfig",
    "CameraConfig",
    "Config",
    "ConsoleConfig",
    "LineConfig",
    "ModbusConfig",
    "ModelConfig",
    "MqttConfig",
    "Product",
    "RetentionConfig",
    "Rule",
    "get_default_data_dir",
    "load_config",
]
