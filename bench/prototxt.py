"""Reads prototxt without a schema, since the peers' environments have no protobuf."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[\w.+-]+|[{}<>\[\]]""")


@dataclass
class Message:
    values: dict[str, list[str]] = field(default_factory=dict)
    children: dict[str, list["Message"]] = field(default_factory=dict)

    def all(self, name: str) -> list[str]:
        return self.values.get(name, [])

    def get(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[0]

    def flag(self, name: str, default: bool = False) -> bool:
        return self.get(name, str(default)).lower() in ("true", "t", "1")

    def child(self, name: str) -> "Message":
        return self.children.get(name, [Message()])[0]


def parse(tokens: Iterator[str]) -> Message:
    message = Message()
    for name in tokens:
        if name in ("}", ">"):
            break
        value = next(tokens, "")
        if value in ("{", "<"):
            message.children.setdefault(name, []).append(parse(tokens))
        else:
            values = iter(tokens.__next__, "]") if value == "[" else iter([value])
            message.values.setdefault(name, []).extend(text.strip("\"'") for text in values)
    return message


def read(path: Path) -> Message:
    return parse(token for token in TOKEN.findall(path.read_text(encoding="utf-8-sig")) if not token.startswith("#"))


def training_layers(path: Path) -> list[Message]:
    def matches(rule: Message) -> bool:
        return rule.get("phase", "TRAIN") == "TRAIN" and not rule.all("stage")

    return [
        layer
        for layer in read(path).children.get("layer", [])
        if any(map(matches, layer.children.get("include", [Message()])))
        and not any(map(matches, layer.children.get("exclude", [])))
    ]
