"""The first code of a step's process. It takes over the host's two sockets, and gets the other modules from there."""

import fcntl
import gc
import os
import signal
import struct
import sys
from collections.abc import Sequence
from types import ModuleType

MAGIC = b"mill"


class Channel:
    """A message is MAGIC, the number of its parts, and each part after its length."""

    def __init__(self, descriptor: int) -> None:
        self.reader = open(descriptor, "rb")
        self.writer = open(descriptor, "wb", closefd=False)

    def receive(self) -> list[bytes]:
        """Empty once the host has no more to say."""
        head = self.reader.read(12)
        count = struct.unpack("<4sQ", head)[1] if head else 0
        return [self.reader.read(*struct.unpack("<Q", self.reader.read(8))) for _ in range(count)]

    def send(self, parts: Sequence[bytes]) -> None:
        """In one write, since each would wake the host."""
        pieces = [struct.pack("<4sQ", MAGIC, len(parts))]
        for part in parts:
            pieces += [struct.pack("<Q", len(part)), part]
        self.writer.write(b"".join(pieces))
        self.writer.flush()


def die_with_the_host(lifeline: int) -> None:
    """Nothing comes over this socket but its end. The signal for that ends our group even in a busy C function."""
    signal.signal(signal.SIGIO, signal.SIG_DFL if sys.platform == "linux" else lambda *_: os._exit(1))
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    gc.disable()  # until the step's file is run
    channel = Channel(os.dup(0))
    die_with_the_host(os.dup(1))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    # There is a process for each thread already, and NumPy's idle threads would spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parts = channel.receive()
    for name, source in zip(map(bytes.decode, parts[::2]), parts[1::2], strict=True):
        module = sys.modules[name] = ModuleType(name)
        exec(compile(source, f"<{name}>", "exec"), vars(module))
    sys.modules["_jsonmill_serve"].serve(channel.receive, channel.send, sys.argv[1])


main()
