"""A plugin at work. It hides whether that is a function or a class, and whether it is `async`."""

import inspect
from functools import cached_property
from types import AsyncGeneratorType, CoroutineType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from _jsonmill_async import EventLoop


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


class Instance:
    def __init__(self, plugin: Any, options: dict[str, Any]) -> None:
        """For a class, this calls `__init__`."""
        self.is_class = inspect.isclass(plugin)
        # What is called with each row, state or batch, and the keyword arguments of each call.
        self.function = plugin
        self.arguments = options
        self.lives_in_loop = self.is_class and is_async(plugin.__call__)
        if self.is_class:
            self.function = self.run_where_it_lives(lambda: plugin(**options))
            self.arguments = {}

    @cached_property
    def event_loop(self) -> "EventLoop":
        # Importing asyncio takes longer than a small job.
        from _jsonmill_async import EVENT_LOOP

        return EVENT_LOOP

    def run_where_it_lives(self, function: Any) -> Any:
        """An async client must be made while its loop runs, and some objects may only be used by one thread."""
        return self.event_loop.call(function) if self.lives_in_loop else function()

    def awaited(self, returned: Any) -> Any:
        """What a call has returned, as it would be without `async`."""
        if isinstance(returned, CoroutineType):
            returned = self.event_loop.wait_for(returned)
        if isinstance(returned, AsyncGeneratorType):
            return self.event_loop.iterate(returned)
        return returned

    def call(self, argument: Any) -> Any:
        return self.awaited(self.function(argument, **self.arguments))

    def has_state(self) -> bool:
        return self.is_class and hasattr(self.function, "state")

    def close(self) -> None:
        try:
            if self.is_class and hasattr(self.function, "close"):
                self.awaited(self.run_where_it_lives(self.function.close))
        finally:
            if "event_loop" in vars(self):
                self.event_loop.end_tasks()
