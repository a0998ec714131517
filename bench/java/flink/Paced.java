package bench;

import java.time.Instant;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;

/** Sends tuples on a schedule through keyed counters. A tuple is its seq, when it was due, and its key's count. */
@SuppressWarnings("deprecation")
final class Paced {
  private static final TypeInformation<Tuple3<Long, Long, Long>> TUPLE =
      Types.TUPLE(Types.LONG, Types.LONG, Types.LONG);

  private Paced() {}

  static void build(Jobs job) {
    long keys = job.number("keys");
    DataStream<Tuple3<Long, Long, Long>> tuples = job.env
        .addSource(new Schedule(job.number("load"), job.number("rate")), TUPLE)
        .setParallelism(1)
        .setMaxParallelism(1);
    for (long left = job.number("shuffles") - 1; left >= 0; left--) {
      long shift = left * job.number("shift");
      tuples = tuples.keyBy(tuple -> (tuple.f0 + shift) % keys, Types.LONG).map(new Counter(), TUPLE).name("counts");
    }
    Sinks.attach(job, tuples, (tuple, line) -> Rows.paced(tuple.f0 % keys, tuple.f2, tuple.f0, tuple.f1, line));
  }

  /** Emits load tuples flat out, then keeps to a schedule for ever, catching up after a stall. */
  private static final class Schedule extends Cursor<Tuple3<Long, Long, Long>> {
    private static final long serialVersionUID = 1;
    private final long load;
    private final long rate;

    Schedule(long load, long rate) {
      this.load = load;
      this.rate = rate;
    }

    @Override
    public void run(SourceContext<Tuple3<Long, Long, Long>> out) {
      while (!cancelled) {
        Instant clock = Instant.now();
        long now = clock.getEpochSecond() * 1_000_000 + clock.getNano() / 1000;
        long due = position <= load ? now : origin + (position - load) * 1_000_000 / rate;
        if (due > now) {
          LockSupport.parkNanos((due - now) * 1000);
          continue;
        }
        synchronized (out.getCheckpointLock()) {
          if (position == load) {
            origin = now;
          }
          out.collect(Tuple3.of(position++, due, 0L));
        }
      }
    }
  }

  private static final class Counter extends RichMapFunction<Tuple3<Long, Long, Long>, Tuple3<Long, Long, Long>> {
    private static final long serialVersionUID = 1;
    private transient ValueState<Long> count;

    @Override
    public void open(OpenContext context) {
      count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
    }

    @Override
    public Tuple3<Long, Long, Long> map(Tuple3<Long, Long, Long> tuple) throws Exception {
      Long before = count.value();
      tuple.f2 = before == null ? 1 : before + 1;
      count.update(tuple.f2);
      return tuple;
    }
  }
}
