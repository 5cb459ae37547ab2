"""The appliance as a Modbus TCP server that a PLC reads and writes."""
