"""Components written for Storm, on stock pystorm. The first argument names the one to run."""

import os
import sys

from pystorm import BatchingBolt, Bolt, ReliableSpout


class Split(Bolt):
    def process(self, tup):
        print("stray output", tup.values.line)
        for word in tup.values.line.split():
            if word == "poison":
                raise ValueError("cannot digest " + word)
            assert self.emit([word], need_task_ids=True)


class Count(BatchingBolt):
    ticks_between_batches = 3

    def group_key(self, tup):
        return tup.values.word

    def process_batch(self, key, tups):
        if key == "venom":
            raise ValueError("cannot count " + key)
        self.emit([key, len(tups)])


class Double(Bolt):
    def process(self, tup):
        self.emit([2 * tup.values[0], os.getpid()])


class Picky(Bolt):
    """Fails one number, and is careless with its token."""

    def process(self, tup):
        if tup.values.seq == int(os.environ["REFUSE"]):
            print("the token is", os.environ["TOKEN"], file=sys.stderr, flush=True)
            raise ValueError("refused with " + os.environ["TOKEN"])
        self.emit([tup.values.seq, len(os.environ["TOKEN"]), 0])


class Numbers(ReliableSpout):
    """Emits numbers under ids of both kinds, and ends once each has been acked."""

    def initialize(self, conf, context):
        self.left = list(range(conf["count"]))

    def next_tuple(self):
        if self.left:
            n = self.left.pop()
            self.emit([n], tup_id=n if n % 2 else f"id-{n}", need_task_ids=n % 3 == 0)
        elif not self.unacked_tuples:
            sys.exit(0)


globals()[sys.argv[1]]().run()
