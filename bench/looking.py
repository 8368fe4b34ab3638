"""What the log, the metrics and a huge status cost those who lock."""
import concurrent.futures
import socket
import time
from collections.abc import Iterator

from measure import Contestant, encode, leases, race
from report import Line, duration
from servers import Server, Servers, free_port


def looking(servers: Servers) -> Iterator[Line]:
    watched = servers.new_allotd("--http", f"127.0.0.1:{free_port()}")
    blind = servers.new_allotd("--history", 0)
    for way, prefix in ("flags page", ()), ("socket", ("env", "ALLOT_TRANSPORT=socket")):
        contestants = {
            name: Contestant("allot", f"unix:{server.socket}", prefix)
            for name, server in (("with", watched), ("without", blind))
        }
        ours, bare = (1 / figures["rate"] for figures in race(contestants, rounds=11).values())
        work = f"A pair with the log and the metrics, {way}"
        yield Line(work, duration(ours), f"without {duration(bare)}", ours / bare, at_most=1.1)


def connect(server: Server) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(server.socket)
    return connection


def read_status(server: Server) -> None:
    with connect(server) as connection:
        connection.sendall(encode("STATUS") + encode("QUIT"))
        room = bytearray(2**18)
        size = sum(iter(lambda: connection.recv_into(room), 0))
    if size < 10**8:
        raise SystemExit(f"the status was refused: {bytes(room[:200])!r}")
    time.sleep(0.5)  # while the daemon frees it


def huge_status(servers: Servers) -> Iterator[Line]:
    server, longest_s = servers.new_allotd(), 0.0
    request = encode("ACQUIRE", "TTL", "1", "CLAIM", "probe", "GROUP", "all")
    with leases(server, 1000, 1000), connect(server) as probe:
        with concurrent.futures.ThreadPoolExecutor() as threads:
            reading = threads.submit(read_status, server)
            while not reading.done():
                asked_s = time.perf_counter()
                probe.sendall(request)
                probe.recv(4096)
                longest_s = max(longest_s, time.perf_counter() - asked_s)
            reading.result()
    work = "The slowest grant during a status of 1,000,000 holds"
    yield Line(work, duration(longest_s), "", 1000 * longest_s, at_most=10, unit="ms")
