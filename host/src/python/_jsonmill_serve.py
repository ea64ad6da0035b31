"""Answers the host's requests, which `protocol.rs` lists, and sees to it that the process ends in good order."""

import atexit
import contextvars
import gc
import importlib.util
import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from _jsonmill_file import declaration_of, describe, find_plugins, offer_api, run_file
from _jsonmill_instance import Instance
from _jsonmill_options import OptionContext, Options
from _jsonmill_protocol import DONE, Channel, Mistake, Stop, as_part, describe_fault, explain
from _jsonmill_rows import RowCalls
from _jsonmill_values import decode_exactly

Message = list[bytes]

# Room for the documents that the host lets through, whose depth is limited to 1,000 by default.
RECURSION_LIMIT = 5000


class Server:
    """Each request is a method, which takes the request's parts and gives the answer's."""

    def __init__(self, channel: Channel, file: Path) -> None:
        self.channel = channel
        self.file = file
        # From `start` until `close`.
        self.instance: Instance | None = None
        # How many threads take rows, if the main thread doesn't.
        self.concurrency: int | None = None

    def load(self, source: bytes) -> Message:
        module = run_file(self.file, source)
        self.plugins = find_plugins(module)
        return [DONE, as_part([describe(plugin, module) for plugin in self.plugins.values()])]

    def choose(self, request: bytes) -> Message:
        choice = decode_exactly(request.decode())
        self.plugin = self.plugins[choice["kind"], choice["name"]]
        self.declared = declaration_of(self.plugin)
        context = OptionContext(Path(choice["job_folder"]), [])
        self.options = Options(self.plugin, self.declared.kind).arguments(choice["options"], context)
        if self.declared.batch and not importlib.util.find_spec("pyarrow"):
            raise Mistake(
                f"a batch step needs pyarrow, which {sys.executable} lacks; install it, or set JSONMILL_PYTHON"
            )
        reads = self.declared.reads
        if context.columns:
            reads = (reads or []) + context.columns
        return [DONE, as_part(self.declared._replace(reads=reads, examples=[])._asdict())]

    def start(self, request: bytes) -> Message:
        setup = json.loads(request)
        # A plain function has nothing to close, and can be left to die by the signal, even in a busy C function.
        if isinstance(self.plugin, type) or self.declared.kind == "source":
            signal.signal(signal.SIGTERM, stop)
        instance = self.instance = Instance(self.plugin, self.options)
        if self.declared.kind == "source":
            from _jsonmill_source import SourceCalls

            self.source = SourceCalls(instance, self.channel, setup["state"], self.declared.endless)
        elif self.declared.kind == "sink":
            from _jsonmill_sink import SinkCalls

            self.calls: Callable[[int, Message], Message] = SinkCalls(instance, setup["fields"])
        else:
            self.start_step(instance, setup)
        return [DONE]

    def start_step(self, instance: Instance, setup: dict[str, Any]) -> None:
        self.step = instance
        if instance.has_state() and not self.declared.in_order:
            raise Mistake("`self.state` is stored only with `in_order=True`; declare that, or give it another name")
        if setup["state"] is not None:
            from _jsonmill_state import restore_state

            instance.function.state = restore_state(setup["state"], getattr(instance.function, "state", None))
        if self.declared.batch:
            from _jsonmill_batches import BatchCalls

            self.calls = BatchCalls(instance, self.declared)
        else:
            self.calls = RowCalls(instance, self.declared, setup["fields"], setup["is_open"])
        self.concurrency = setup["concurrency"]

    def rows(self, count: bytes, *parts: bytes) -> Message:
        return self.calls(int(count), list(parts))

    def stream(self) -> Message:
        return self.source.stream()

    def save(self) -> Message:
        if not self.step.has_state():
            return [DONE]
        from _jsonmill_state import dump_state

        return [DONE, dump_state(self.step.function.state, "self.state")]

    def close(self) -> Message:
        instance = self.instance
        # It is closed once, even if that raises.
        self.instance = None
        if instance is not None:
            instance.close()
        return [DONE]

    def answer(self, request: Message) -> Message:
        name, *parts = request
        try:
            answer: Message = getattr(self, name.decode())(*parts)
            return answer
        except Stop:
            raise
        except BaseException as error:
            return [as_part({"fault": describe_fault(error)})]

    def answer_in_turn(self) -> None:
        while self.concurrency is None and (request := self.channel.receive()):
            self.channel.send(self.answer(request))

    def answer_at_once(self, concurrency: int) -> None:
        """Each request now starts with a number, which its answer repeats."""
        import queue
        import threading

        requests: queue.SimpleQueue[Message] = queue.SimpleQueue()

        def answer_numbered(request: Message) -> None:
            self.channel.send([request[0], *self.answer(request[1:])])

        def work() -> None:
            try:
                while True:
                    answer_numbered(requests.get())
            except OSError:
                # The host has gone, which the main thread learns by itself.
                return

        for _ in range(concurrency):
            # As daemons, calls that hang don't keep the process. The context has the file's decimal settings.
            threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
        while request := self.channel.receive():
            if request[1] == b"rows":
                requests.put(request)
            else:
                answer_numbered(request)


def stop(*_: object) -> None:
    raise Stop


class ExitHandlerWatch:
    """Makes the exit status show that an `atexit` handler has raised, which Python would only print."""

    def __init__(self) -> None:
        """Handlers run in reverse order, so this must come before the plugin's, and `begin` after them."""
        self.has_failed = False
        atexit.register(self.end)

    def begin(self) -> None:
        atexit.register(setattr, sys, "unraisablehook", self.note)

    def note(self, unraisable: Any) -> None:
        self.has_failed = True
        sys.__unraisablehook__(unraisable)

    def end(self) -> None:
        if self.has_failed:
            os._exit(1)


def serve(channel: Channel, file: str) -> None:
    sys.setrecursionlimit(RECURSION_LIMIT)
    # Python refuses integers of more than 4,300 digits, from some releases of 3.10 on.
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)
    exit_handlers = ExitHandlerWatch()
    offer_api()
    # Nothing so far is garbage. Looking through it again and again would be a fifth of the start and the end.
    gc.freeze()
    gc.enable()

    server = Server(channel, Path(file))
    try:
        server.answer_in_turn()
        if server.concurrency is not None:
            server.answer_at_once(server.concurrency)
    except (Stop, OSError):
        # The host has given up on the work, and says why.
        pass
    if server.instance is not None:
        try:
            server.close()
        except Exception as error:
            print(f"{file}: while closing: {explain(error)}", file=sys.stderr)
    exit_handlers.begin()
