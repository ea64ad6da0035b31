"""Messages of Confluent's own serializers, through librdkafka's mock broker and a small registry on loopback."""

import datetime as dt
import json
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from reading import read_rows


class RegistryHandler(BaseHTTPRequestHandler):
    def segments(self) -> list[str]:
        return [unquote(segment) for segment in urlsplit(self.path).path.split("/")[1:]]

    def answer(self, status: int, body: dict) -> None:
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def do_POST(self) -> None:
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if schema.get("schemaType") == "AVRO":
            del schema["schemaType"]
        subject = self.segments()[1]
        version = sum(known["subject"] == subject for known in self.server.schemas) + 1
        self.server.schemas.append(
            schema | {"subject": subject, "version": version, "id": len(self.server.schemas) + 1}
        )
        self.answer(200, self.server.schemas[-1])

    def do_GET(self) -> None:
        for schema in self.server.schemas:
            by_id = ["schemas", "ids", str(schema["id"])]
            by_version = ["subjects", schema["subject"], "versions", str(schema["version"])]
            if self.segments() in (by_id, by_version):
                return self.answer(200, schema)
        self.answer(404, {"error_code": 404, "message": "HTTP 404 Not Found"})

    def log_message(self, *_) -> None:
        pass


class Topic:
    def __init__(self, registry_url: str):
        self.registry_url = registry_url
        self.registry = SchemaRegistryClient({"url": registry_url})
        self.producer = Producer({"test.mock.num.brokers": 1, "enable.metrics.push": False})

    def send(self, serializer, value, key_serializer=None, key=None) -> None:
        if key_serializer:
            key = key_serializer(key, SerializationContext("orders", MessageField.KEY))
        value = serializer(value, SerializationContext("orders", MessageField.VALUE))
        self.producer.produce("orders", value, key, partition=0)

    def read(self, folder, value_format: str) -> list:
        assert self.producer.flush(30) == 0
        [broker] = self.producer.list_topics(timeout=30).brokers.values()
        options = {"use": "kafka", "brokers": f"{broker.host}:{broker.port}", "topics": "orders", "until": "end"}
        options |= {"format": value_format, "registry": self.registry_url, "key_column": "key"}
        return [(row["key"], row["json"]) for row in read_rows(folder, options, "kafka")]


@pytest.fixture
def topic():
    with ThreadingHTTPServer(("127.0.0.1", 0), RegistryHandler) as server:
        server.schemas = []
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield Topic(f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def record(name: str, **fields) -> str:
    return json.dumps({"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]})


def test_avro_with_references_and_a_new_version(tmp_path, topic):
    money = record("shop.Money", amount={"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2})
    topic.registry.register_schema("shop/money", Schema(money, "AVRO"))
    to_money = SchemaReference("shop.Money", "shop/money", 1)
    topic.registry.register_schema("line", Schema(record("shop.Line", price="Money"), "AVRO", [to_money]))
    references = [SchemaReference("shop.Line", "line", 1), to_money]
    first = record("shop.Order", lines={"type": "array", "items": "shop.Line"}, total=["null", "shop.Money"])
    second = record("shop.Order", at={"type": "long", "logicalType": "timestamp-micros"})

    def serializer(schema: str, references=()):
        return AvroSerializer(topic.registry, Schema(schema, "AVRO", list(references)))

    order = {"lines": [{"price": {"amount": Decimal("12345678901234567890.10")}}], "total": None}
    topic.send(serializer(first, references), order, serializer(record("Key", id="long")), {"id": 7})
    topic.send(
        serializer(second), {"at": dt.datetime(2026, 1, 31, tzinfo=dt.UTC)}, serializer('{"type": "string"}'), 'a"b'
    )
    topic.send(serializer('{"type": "bytes"}'), b"\x07\xc6", key="plain")
    topic.send(serializer(second), None, key="gone")
    assert topic.read(tmp_path, "avro") == [
        ('{"id":7}', order),
        ('a"b', {"at": "2026-01-31T00:00:00Z"}),
        ("plain", "B8Y="),
        ("gone", None),
    ]


def test_json_with_and_without_a_schema(tmp_path, topic):
    serializer = JSONSerializer('{"title": "Order", "type": "object"}', topic.registry)
    topic.send(serializer, {"id": 2**70}, serializer, {"id": 1})
    topic.send(lambda value, _: json.dumps(value), {"id": 2})
    [(key, first), second] = topic.read(tmp_path, "json")
    assert json.loads(key) == {"id": 1}
    assert first == {"id": 2**70}
    assert second == (None, {"id": 2})
