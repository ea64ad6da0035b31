import functools
import json
from urllib.error import HTTPError, URLError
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
        except URLError as error:
            raise jsonmill.Retry(str(error)) from None
