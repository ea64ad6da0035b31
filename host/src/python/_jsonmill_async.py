"""The one event loop of a process, on a thread of its own. Any other thread can wait for work that runs on it."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any


class EventLoop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, name="event loop", daemon=True).start()

    def wait_for(self, awaitable: Awaitable[Any]) -> Any:
        """The task gets a copy of the caller's context, and so its decimal precision."""
        raised = []

        async def guarded() -> Any:
            try:
                return await awaitable
            except BaseException as error:
                # `SystemExit` would stop the loop, and leave the caller waiting for ever.
                raised.append(error)

        result = asyncio.run_coroutine_threadsafe(guarded(), self.loop).result()
        if raised:
            raise raised[0]
        return result

    def call(self, function: Callable[[], Any]) -> Any:
        async def in_loop() -> Any:
            return function()

        return self.wait_for(in_loop())

    def iterate(self, generator: AsyncIterator[Any]) -> Iterator[Any]:
        """The generator runs only when its next value is asked for, as a plain one does."""
        end = object()
        while (value := self.wait_for(anext(generator, end))) is not end:
            yield value

    def end_tasks(self) -> None:
        """Lets the `finally` blocks of unfinished tasks and generators run."""

        async def end_all() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await self.loop.shutdown_asyncgens()

        self.wait_for(end_all())


# Python imports a module once, whichever threads ask for it.
EVENT_LOOP = EventLoop()
