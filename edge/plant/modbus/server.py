"""A Modbus TCP server built on pymodbus's framer.

The server in pymodbus does not pass the client's address to the datastore, and `modbus.writers`
needs that address.
"""

import asyncio
import contextlib
import logging
import socket
import struct
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusIOException
from pymodbus.framer import FramerSocket
from pymodbus.pdu import DecodePDU, ExceptionResponse, ModbusPDU

from edge.plant.modbus.request_handler import ModbusRequestHandler

# The warnings of pymodbus duplicate those of this package, and have no rate limit.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

_MBAP_HEADER = struct.Struct(">HHHB")
"""Transaction ID, protocol ID, length and unit ID. The length includes the unit ID."""
_VALID_MBAP_LENGTHS = range(2, 255)
_REGISTER_FUNCTION_CODES = 3, 4, 6, 16, 22, 23
_MAX_CONNECTIONS_PER_HOST = 8
_MAX_READ_ONLY_CONNECTIONS = 64
_POLL_INTERVAL_S = 0.05
_FINAL_VERDICT_TIMEOUT_S = 1


class _ClientDatastore(NamedTuple):
    """Binds the request handler to one client, under the method names that pymodbus calls."""

    handler: ModbusRequestHandler
    host: str

    async def async_getValues(  # noqa: N802
        self, _unit_id: int, _function_code: int, address: int, count: int = 1
    ) -> list[int] | ExcCodes:
        return self.handler.read_registers(self.host, address, count)

    async def async_setValues(  # noqa: N802
        self, _unit_id: int, _function_code: int, address: int, values: Sequence[int]
    ) -> ExcCodes | None:
        return self.handler.write_registers(self.host, address, values)


class ModbusServer:
    """Serves `listener` on a background thread, from construction until `close`."""

    def __init__(
        self,
        listener: socket.socket,
        handler: ModbusRequestHandler,
        writer_hosts: Collection[str],
        log_warning: Callable[[str], None],
    ) -> None:
        self._handler = handler
        self._writer_hosts = writer_hosts
        self._log_warning = log_warning
        self._framer = FramerSocket(DecodePDU(is_server=True))
        self._hosts_by_stream: dict[asyncio.StreamWriter, str] = {}
        """The open connections, least recently used first."""
        self._stop_event = threading.Event()
        self._thread = threading.Thread(
            target=asyncio.run, args=[self._serve_clients(listener)], name="modbus", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Stop serving, after giving a polling PLC time to read the last coil's verdict."""
        deadline = time.monotonic() + _FINAL_VERDICT_TIMEOUT_S
        while self._handler.has_unread_verdict and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL_S)
        self._stop_event.set()
        self._thread.join()

    async def _serve_clients(self, listener: socket.socket) -> None:
        async with await asyncio.start_server(self._handle_connection, sock=listener) as server:
            while not self._stop_event.is_set():
                self._handler.check_timeouts()
                await asyncio.sleep(_POLL_INTERVAL_S)
            server.close()
            while self._hosts_by_stream:
                for stream in self._hosts_by_stream:
                    stream.transport.abort()
                await asyncio.sleep(0)

    async def _handle_connection(
        self, reader: asyncio.StreamReader, stream: asyncio.StreamWriter
    ) -> None:
        peer_address = stream.get_extra_info("peername")
        host = peer_address[0] if peer_address else ""
        self._evict_idle_connections(host)
        self._hosts_by_stream[stream] = host
        # asyncio sets TCP_NODELAY only on sockets that were created with an explicit protocol.
        stream.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with contextlib.suppress(OSError, EOFError), contextlib.closing(stream):
            try:
                while response_frame := await self._process_next_request(reader, host):
                    # Reinsertion marks the connection as the most recently used.
                    self._hosts_by_stream[stream] = self._hosts_by_stream.pop(stream)
                    stream.write(response_frame)
                    await stream.drain()
                    await asyncio.sleep(0)  # Pipelined requests must not starve other clients.
            finally:
                del self._hosts_by_stream[stream]

    def _evict_idle_connections(self, new_host: str) -> None:
        """Close the least recently used connections, so that a new one fits within the limits.

        A PLC that restarts leaves its old connections open, and they must not lock it out.
        """
        open_connections = [
            (stream, host)
            for stream, host in self._hosts_by_stream.items()
            if not stream.is_closing()
        ]
        same_host = [stream for stream, host in open_connections if host == new_host]
        read_only = [stream for stream, host in open_connections if host not in self._writer_hosts]
        for streams, limit in (
            (same_host, _MAX_CONNECTIONS_PER_HOST),
            (read_only, _MAX_READ_ONLY_CONNECTIONS),
        ):
            excess_count = max(0, len(streams) + 1 - limit)
            for stream in streams[:excess_count]:
                stream.transport.abort()

    async def _process_next_request(self, reader: asyncio.StreamReader, host: str) -> bytes | None:
        """Return the response frame, or None if the client is not using Modbus TCP."""
        header = await reader.readexactly(_MBAP_HEADER.size)
        transaction_id, protocol_id, length, unit_id = _MBAP_HEADER.unpack(header)
        if protocol_id != 0 or length not in _VALID_MBAP_LENGTHS:
            self._log_warning(f"{host} sent data that is not Modbus TCP")
            return None
        response = await self._execute_request(await reader.readexactly(length - 1), host, unit_id)
        response.transaction_id, response.dev_id = transaction_id, unit_id
        return self._framer.buildFrame(response)

    async def _execute_request(self, pdu_bytes: bytes, host: str, unit_id: int) -> ModbusPDU:
        function_code = pdu_bytes[0]
        if function_code not in _REGISTER_FUNCTION_CODES:
            self._log_warning(
                f"{host} used function code {function_code}, "
                f"but only the register functions {_REGISTER_FUNCTION_CODES} are supported"
            )
            return ExceptionResponse(function_code, ExcCodes.ILLEGAL_FUNCTION)
        try:
            request = self._framer.decoder.decode(pdu_bytes)
        except ModbusIOException:
            self._log_warning(f"{host} sent a malformed request")
            return ExceptionResponse(function_code, ExcCodes.ILLEGAL_VALUE)
        datastore: Any = _ClientDatastore(self._handler, host)
        return await request.datastore_update(datastore, unit_id)
