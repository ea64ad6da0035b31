"""Calls a batch step with many rows at once, as Arrow."""

from typing import Any

import pyarrow as pa

from _jsonmill_instance import Instance
from _jsonmill_protocol import DONE, Mistake
from _jsonmill_rows import check_added_names
from jsonmill._api import Declaration, Reject


class BatchCalls:
    def __init__(self, instance: Instance, declared: Declaration) -> None:
        self.instance = instance
        self.adds = declared.adds

    def __call__(self, count: int, parts: list[bytes]) -> list[bytes]:
        """Takes and gives one batch, as an Arrow stream."""
        batch = pa.ipc.open_stream(parts[0]).read_next_batch()
        try:
            result = self.by_name(self.instance.call(batch))
        except Reject as error:
            raise Mistake(f"a batch step can't reject rows ({error}); add a column for `validate` to test") from None
        check_added_names(result, self.adds)
        added = pa.RecordBatch.from_pydict({name: added_array(result, name, count) for name in self.adds})
        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, added.schema) as writer:
            writer.write_batch(added)
        return [DONE, stream.getvalue()]

    def by_name(self, result: Any) -> Any:
        """Makes a dict of the other forms that a result may have."""
        if isinstance(result, (pa.RecordBatch, pa.Table)):
            columns = zip(result.schema.names, result.columns, strict=True)
            return {name: values for name, values in columns if name in self.adds}
        if isinstance(result, (pa.Array, pa.ChunkedArray)) and len(self.adds) == 1:
            return dict.fromkeys(self.adds, result)
        return result


def added_array(result: dict[str, Any], name: str, count: int) -> Any:
    if name not in result:
        raise Mistake(f"the function gave no column `{name}`")
    values = result[name]
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if not isinstance(values, pa.Array):
        values = pa.array(values)
    if pa.types.is_timestamp(values.type) and values.type.tz is None:
        raise Mistake(f"the timestamps of `{name}` have no time zone")
    if len(values) != count:
        raise Mistake(f"the function gave {len(values)} values of `{name}` for {count} rows")
    return values
