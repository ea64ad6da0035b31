"""Runs a source's generator, and sends its records in chunks, each record with the state as it was at its `yield`.

Nothing asks for the chunks: once the socket is full, sending blocks the generator, which keeps memory fixed.
"""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from typing import Any

from _jsonmill_instance import Instance
from _jsonmill_protocol import DONE, Channel, Mistake, as_part, describe_reject
from _jsonmill_state import dump_state, restore_state
from _jsonmill_values import UNFIT, encode
from jsonmill._api import Reject, Retry

# A chunk is sent when it has so many bytes, or when its records have waited so long for an idle generator.
CHUNK_BYTES = 64 << 10
CHUNK_SECONDS = 0.05

# The line of a rejected record starts with this, as no JSON does.
REJECTED = b"!"
# In place of a state: it is that of the record before, or it wasn't taken.
SAME_STATE = b"="
NO_STATE = b""

# Taking a growing state at every record would take quadratic time. So after one of this size, the generator gets to
# run several times as long as that has taken. Commits happen only at records that have a state.
LARGE_STATE_BYTES = 4 << 10
RUNNING_PER_SAVING = 4


class Outbox:
    """The records that have yet to be sent. One thread adds them, and another sends those that have waited."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.waiting: deque[tuple[bytes, bytes]] = deque()
        self.bytes_added = 0
        self.sending = threading.Lock()
        threading.Thread(target=self.send_now_and_then, name="outbox", daemon=True).start()

    def add(self, record: bytes, state: bytes) -> None:
        self.waiting.append((record, state))
        self.bytes_added += len(record) + len(state)
        if self.bytes_added >= CHUNK_BYTES:
            self.bytes_added = 0
            self.send()

    def send(self) -> None:
        with self.sending:
            taken = [self.waiting.popleft() for _ in range(len(self.waiting))]
            if taken:
                records, states = zip(*taken, strict=True)
                self.channel.send([DONE, b"\n".join(records), b"\n".join(states)])

    def send_now_and_then(self) -> None:
        try:
            while True:
                time.sleep(CHUNK_SECONDS)
                self.send()
        except OSError:
            # The host has gone, which the main thread learns by itself.
            return


def encode_record(record: object) -> bytes:
    if not isinstance(record, Reject):
        try:
            return encode(record)
        except UNFIT as error:
            record = Reject(str(error))
    return REJECTED + as_part(describe_reject(record))


class SourceCalls:
    def __init__(self, instance: Instance, channel: Channel, stored: str, is_endless: bool) -> None:
        if instance.has_state():
            raise Mistake(
                "a source's `self.state` isn't stored; use the `state` that `__call__` gets, or give it another name"
            )
        self.instance = instance
        self.is_endless = is_endless
        self.outbox = Outbox(channel)
        self.last_state = stored.encode()
        self.next_saving = 0.0
        # Whether the generator, if it were started from `last_state`, would go on after the last record.
        self.can_restart = True
        self.has_yielded = False
        # A generator that changes its state after each `yield` is always a record behind. That shows only at the first.
        self.is_state_behind = False

    def stream(self) -> list[bytes]:
        """Sends all records, and gives the message that ends them. After `Retry`, the host asks for this again."""
        state = restore_state(self.last_state, {})
        records = None
        try:
            records = self.instance.call(state)
            if not isinstance(records, Iterable) or isinstance(records, (str, bytes, Mapping)):
                raise Mistake(f"a source must yield its records, not return a {type(records).__name__}")
            self.add_all(records, state)
        except Retry as retry:
            if not self.can_restart:
                raise Mistake(
                    f"{retry}; it can't be tried again without repeating records, since its state doesn't say that "
                    "it has given the last one. Change `state` before each `yield`"
                ) from None
            raise
        except Reject as reject:
            raise Mistake(f"it raised Reject ({reject}), which ends it; a source yields that instead") from None
        finally:
            if isinstance(records, Generator):
                records.close()
            self.outbox.send()
        return [as_part({"is_end": True}), dump_state(state, "state")]

    def add_all(self, records: Iterable[Any], state: dict[str, Any]) -> None:
        for record in records:
            taken = self.take_state(state)
            if not self.has_yielded:
                self.has_yielded = True
                self.is_state_behind = taken == SAME_STATE
            self.can_restart = not self.is_state_behind and taken not in (SAME_STATE, NO_STATE)
            self.outbox.add(encode_record(record), taken)

    def take_state(self, state: dict[str, Any]) -> bytes:
        """It can't wait for the chunk: by then the generator may have changed the state for a later record."""
        # A stream may fall idle after any record, and must then be able to commit.
        if len(self.last_state) < LARGE_STATE_BYTES or self.is_endless:
            text = dump_state(state, "state") if state else b"{}"
        else:
            started = time.monotonic()
            if started < self.next_saving:
                return NO_STATE
            text = dump_state(state, "state")
            ended = time.monotonic()
            self.next_saving = ended + RUNNING_PER_SAVING * (ended - started)
        if text == self.last_state:
            return SAME_STATE
        self.last_state = text
        return text
