"""The appliance as an MQTT client that publishes records and receives line signals."""
