import functools
import json
from http.client import IncompleteRead
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen

import jsonmill


@jsonmill.step(adds={"country": "string"})
class CustomerCountry:
    """Asks an API for each customer's country, and remembers the answers."""

    def __init__(self, *, api: str, column: jsonmill.Column) -> None:
        self.api = api
        self.column = column
        self.cached_fetch = functools.lru_cache(maxsize=100_000)(self.fetch)

    def __call__(self, row: jsonmill.Row) -> jsonmill.Row:
        if row[self.column] is None:
            return {"country": None}
        customer = self.cached_fetch(str(row[self.column]))
        if customer is None:
            raise jsonmill.Reject("no such customer", code="no_match")
        return {"country": customer["country"]}

    def fetch(self, key: str) -> dict[str, str] | None:
        try:
            with urlopen(f"{self.api}/customers/{quote(key, safe='')}") as answer:
                return dict(json.load(answer))
        except HTTPError as error:
            if error.code == 404:
                return None
            if error.code == 429 or error.code >= 500:
                raise jsonmill.Retry(str(error)) from None
            raise
        except (OSError, IncompleteRead) as error:  # no connection, or a broken one
            raise jsonmill.Retry(str(error)) from None
