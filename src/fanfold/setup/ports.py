"""Who is at a port on this machine: nobody, this user's fanfold, or another program or user."""

import http.client
import random
import secrets
import socket
import sys
from contextlib import closing
from enum import Enum, auto
from pathlib import Path

from fanfold.errors import InputError
from fanfold.setup.record import HOST, SetupRecord

PROOF_PATH = "/fanfold/on"
_PORTS = range(20_000, 32_000)  # below those that the system hands out
_TIMEOUT = 30  # seconds; the service may have to start first


class PortHolder(Enum):
    NOBODY = auto()
    FANFOLD = auto()
    OTHER = auto()  # or a service that can't start


def free_port() -> int:
    for port in random.sample(_PORTS, 100):
        if is_free(port):
            return port
    raise InputError(f"found no free port on {HOST}: give one with --port")


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def port_holder(record: SetupRecord) -> PortHolder:
    """Has whoever listens prove that it can read the record. A stranger learns nothing by it."""
    challenge = secrets.token_hex(16)
    with closing(http.client.HTTPConnection(HOST, record.port, timeout=_TIMEOUT)) as connection:
        try:
            connection.request("GET", f"{PROOF_PATH}?challenge={challenge}")
            answer = connection.getresponse().read(100)
        except ConnectionRefusedError:
            return PortHolder.NOBODY
        except (OSError, http.client.HTTPException):
            return PortHolder.OTHER
    return PortHolder.FANFOLD if answer == record.proof(challenge).encode() else PortHolder.OTHER


def caller_uid(peer: tuple[str, int], port: int) -> int | None:
    """The user who connected from `peer` to a local port. Only Linux tells."""
    if sys.platform != "linux" or ":" in peer[0]:
        return None
    address = int.from_bytes(socket.inet_aton(peer[0]), sys.byteorder)
    near, far = f"{address:08X}:{peer[1]:04X}", f":{port:04X}"
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for row in map(str.split, table.read_text().splitlines()):
            if row[1].endswith(near) and row[2].endswith(far) and row[9] != "0":
                return int(row[7])
    return None
