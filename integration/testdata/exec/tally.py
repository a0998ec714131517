"""Counts and sums each key's numbers, in state that the engine keeps."""

import json
import os
import sys


def send(**message):
    print(json.dumps(message), "end", sep="\n", flush=True)


messages = (json.loads(line) for line in sys.stdin if line != "end\n")
next(messages)
send(pid=os.getpid(), thalweg={"state": 1})
for m in messages:
    if m["stream"] == "__heartbeat":
        send(command="sync")
        continue
    (seq,), (n, total) = m["tuple"], m["state"] or (0, 0)
    send(command="emit", tuple=[seq, n + 1, total + seq], anchors=[m["id"]], need_task_ids=False)
    send(command="ack", id=m["id"], state=[n + 1, total + seq])
