"""The first code of a plugin's process. It takes over the host's two sockets, and gets the other modules from there."""

import fcntl
import gc
import os
import signal
import struct
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# macOS comes with an older one.
if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit(f"{sys.executable} is older than Python 3.10; JSONMILL_PYTHON names the Python to use")

MAGIC = b"mill"
HEAD = struct.Struct("<4sQ")
LENGTH = struct.Struct("<Q")


class Channel:
    """A message is MAGIC, the number of its parts, and each part after its length. `channel.rs` is the other end."""

    def __init__(self, descriptor: int) -> None:
        self.reader = open(descriptor, "rb")
        self.writer = open(descriptor, "wb", closefd=False)

    def receive(self) -> list[bytes]:
        """Empty once the host has no more to say."""
        head = self.reader.read(HEAD.size)
        if not head:
            return []
        _, count = HEAD.unpack(head)
        parts = []
        for _ in range(count):
            (length,) = LENGTH.unpack(self.reader.read(LENGTH.size))
            parts.append(self.reader.read(length))
        return parts

    def send(self, parts: Sequence[bytes]) -> None:
        """In one write, since each would wake the host, and so that the messages of threads don't mix."""
        pieces = [HEAD.pack(MAGIC, len(parts))]
        for part in parts:
            pieces += [LENGTH.pack(len(part)), part]
        self.writer.write(b"".join(pieces))
        self.writer.flush()


class HostModules:
    """Imports the modules that the host has sent. Each is compiled only if it is needed, which shortens the start."""

    def __init__(self, sources: dict[str, bytes]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self.sources else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


def die_with_the_host(lifeline: int) -> None:
    """Nothing comes over this socket but its end. The signal for that ends our group even in a busy C function."""
    signal.signal(signal.SIGIO, signal.SIG_DFL if sys.platform == "linux" else lambda *_: os._exit(1))
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    gc.disable()  # until the plugin's file is run
    channel = Channel(os.dup(0))
    die_with_the_host(os.dup(1))
    # The plugin reads nothing from standard input, and what it prints goes to standard error.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    # There is a process for each thread already, and NumPy's idle threads would spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    parts = channel.receive()
    modules = HostModules({name.decode(): source for name, source in zip(parts[::2], parts[1::2], strict=True)})
    sys.meta_path.insert(0, modules)
    # It stands in for the package's copy, so that there is one `Reject` however it is imported.
    api = sys.modules["jsonmill._api"] = ModuleType("jsonmill._api")
    modules.exec_module(api)

    from _jsonmill_serve import serve

    serve(channel, sys.argv[1])


main()
