"""Adapters that connect the appliance to the plant over Modbus TCP and MQTT."""
