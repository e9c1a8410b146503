"""Prints, as JSON, schemas by number and messages that Apache Avro has written with them."""

import io
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import avro.io
import avro.schema


def record(name: str, **fields: Any) -> dict[str, Any]:
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": field, "type": kind} for field, kind in fields.items()],
    }


def logical(kind: str, name: str, **more: Any) -> dict[str, Any]:
    return {"type": kind, "logicalType": name, **more}


def connect(kind: str, name: str) -> dict[str, Any]:
    return {"type": kind, "connect.name": f"io.debezium.{name}"}


ROW = record(
    "Row", id="int", at=connect("long", "time.MicroTimestamp"), doc=connect("string", "data.Json")
)
SCHEMAS = {
    1: record("Sale", id="long", gone="string"),
    2: record(
        "Sale",
        note=["null", "string"],
        id="long",
        at=["null", logical("long", "timestamp-micros")],
        day=logical("int", "date"),
        opens=logical("int", "time-millis"),
        price=logical("bytes", "decimal", precision=30, scale=2),
        weight="float",
        ratio="double",
        paid="boolean",
        raw={"type": "fixed", "name": "Pair", "size": 2},
        size={"type": "enum", "name": "Size", "symbols": ["S", "L"]},
        tags={"type": "array", "items": "string"},
        more={"type": "map", "values": record("Link", next=["null", "Link"])},
    ),
    3: record("Key", id="int"),
    4: record("Envelope", before=["null", ROW], after=["null", "Row"], op="string"),
    6: record("Link", next=["null", "Link"]),
}
SALE = {
    "note": 'é "q"',
    "id": -(2**63),
    "at": datetime(2025, 5, 5, 9, 0, 1, 500000, tzinfo=UTC),
    "day": date(1969, 12, 31),
    "opens": time(8, 30),
    "price": Decimal("-12345678901234567890.10"),
    "weight": 0.1,
    "ratio": float("inf"),
    "paid": True,
    "raw": b"\x00\xff",
    "size": "L",
    "tags": ["a", "b"],
    "more": {"k": {"next": {"next": None}}},
}
MESSAGES = {
    "old": (1, {"id": 1, "gone": "x"}),
    "new": (2, SALE),
    "nulls": (2, SALE | {"id": 2, "note": None, "at": None}),
    "key": (3, {"id": 7}),
    "created": (4, {"after": {"id": 7, "at": 1746435600000000, "doc": '{"a": 1}'}, "op": "c"}),
}


def framed(number: int, value: Any) -> str:
    out = io.BytesIO()
    out.write(number.to_bytes(5, "big"))
    schema = avro.schema.parse(json.dumps(SCHEMAS[number]))
    avro.io.DatumWriter(schema).write(value, avro.io.BinaryEncoder(out))
    return out.getvalue().hex()


messages = {name: framed(*message) for name, message in MESSAGES.items()}
print(json.dumps({"schemas": SCHEMAS, "messages": messages}))
