"""Notices a card that is used in two countries sooner than anyone could travel between them.

It speaks Storm's multilang protocol with Thalweg's extension for state, and needs only Python 3.15.
"""

import json
import os
import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypedDict


class Sighting(TypedDict):
    """A card's state: its latest payment."""

    country: str
    at: float


def messages() -> Iterator[dict[str, Any]]:
    for line in sys.stdin:
        if line != "end\n":
            yield json.loads(line)


def send(**message: object) -> None:
    print(json.dumps(message), "end", sep="\n", flush=True)


def process(message: dict[str, Any], within: float) -> Sighting:
    card, country, amount, written = message["tuple"]
    if not country:
        raise ValueError("the payment has no country")
    now = Sighting(country=country, at=datetime.fromisoformat(written).timestamp())
    last: Sighting = message["state"] or now
    apart = abs(now["at"] - last["at"])
    if last["country"] != country and apart < within:
        alert = [card, country, last["country"], amount, int(apart)]
        send(command="emit", tuple=alert, anchors=[message["id"]], need_task_ids=False)
    return now if now["at"] >= last["at"] else last


def main() -> None:
    incoming = messages()
    within = next(incoming)["conf"]["within_seconds"]
    send(pid=os.getpid(), thalweg={"state": 1})
    for message in incoming:
        if message["stream"] == "__heartbeat":
            send(command="sync")
        elif message["stream"] != "__tick":
            try:
                send(command="ack", id=message["id"], state=process(message, within))
            except (ValueError, AttributeError) as error:
                send(command="error", msg=str(error))
                send(command="fail", id=message["id"])


if __name__ == "__main__":
    main()
