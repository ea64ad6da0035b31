import jsonmill


@jsonmill.step(adds={"seen": "integer"}, in_order=True)
class Counter:
    """Counts the rows of each key, from run to run."""

    def __init__(self, *, by: jsonmill.Column) -> None:
        self.by = by
        self.state: dict[str, int] = {}  # a stored state then replaces it

    def __call__(self, row: jsonmill.Row) -> jsonmill.Row:
        key = str(row[self.by])
        self.state[key] = self.state.get(key, 0) + 1
        return {"seen": self.state[key]}
