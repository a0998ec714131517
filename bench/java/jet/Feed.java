package bench;

import com.hazelcast.jet.core.AbstractProcessor;
import com.hazelcast.jet.core.BroadcastKey;
import com.hazelcast.jet.core.EventTimePolicy;
import com.hazelcast.jet.core.Watermark;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import tools.jackson.core.JsonParser;

/**
 * A cooperative source that stamps its own items, which spares Jet a vertex. Its place goes into each snapshot.
 * No row fails a member, so it is never restored.
 */
abstract class Feed<T> extends AbstractProcessor {
  /** How many steps are done. */
  long position;
  private final EventTimePolicy<? super T> policy;
  private final List<Object> pending = new ArrayList<>();
  private int sent;
  private long watermark = Long.MIN_VALUE;
  private int index;
  private int readers;

  Feed(EventTimePolicy<? super T> policy) {
    this.policy = policy;
  }

  /** Adds the next items, and returns false once there are no more. */
  abstract boolean fill() throws IOException;

  /** Readers take steps in turn. */
  long nextStep() {
    return position++ * readers + index;
  }

  boolean isEmpty() {
    return pending.isEmpty();
  }

  void add(T item, long time) {
    pending.add(policy.wrapFn().apply(item, time));
  }

  /** Jet asks for no more watermarks than its windows can use. */
  void advance(long time) {
    long frame = policy.watermarkThrottlingFrameSize();
    if (frame > 0 && time - time % frame > watermark) {
      watermark = time - time % frame;
      pending.add(new Watermark(watermark));
    }
  }

  @Override
  protected void init(Context context) {
    index = context.globalProcessorIndex();
    readers = context.totalParallelism();
  }

  @Override
  public boolean complete() {
    if (sent == pending.size()) {
      pending.clear();
      sent = 0;
      try {
        if (!fill()) {
          return true;
        }
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
    while (sent < pending.size() && tryEmit(pending.get(sent))) {
      sent++;
    }
    return false;
  }

  @Override
  public boolean saveToSnapshot() {
    return tryEmitToSnapshot(BroadcastKey.broadcastKey(index), new long[] {position, pending.size() - sent});
  }

  /** Reads JSON lines from the page cache, which does not block. */
  static final class Scan<T> extends Feed<T> {
    private final Blocks blocks;
    private final long lag;
    private final Event.Picker<T> picker;

    Scan(EventTimePolicy<? super T> policy, Arguments job, Event.Picker<T> picker) throws IOException {
      super(policy);
      blocks = new Blocks(job.text("input"));
      lag = job.number("lag");
      this.picker = picker;
    }

    /** Reads on until an event is picked, since Jet takes a source that offers nothing for idle, and sleeps. */
    @Override
    boolean fill() throws IOException {
      while (isEmpty()) {
        if (!readBlock()) {
          return false;
        }
      }
      return true;
    }

    private boolean readBlock() throws IOException {
      try (JsonParser block = blocks.open(nextStep())) {
        if (block == null) {
          return false;
        }
        Event event = new Event();
        long read = 0;
        for (; event.next(block); read++) {
          T picked = picker.pick(event);
          if (picked != null) {
            add(picked, event.at);
          }
        }
        advance(event.at - lag);
        Control.READ.add(read);
        return true;
      }
    }

    @Override
    public void close() throws IOException {
      blocks.close();
    }
  }

  /** Cycles prepared sentences from memory, and stamps them with their arrival. */
  static final class Sentences extends Feed<String> {
    private static final int BATCH = 1024;
    private final String[] sentences;
    private final long count;

    Sentences(EventTimePolicy<? super String> policy, Arguments job) {
      super(policy);
      sentences = Text.sentences(job.text("input"));
      count = job.number("count");
    }

    @Override
    boolean fill() {
      long first = nextStep() * BATCH;
      long end = Math.min(first + BATCH, count);
      long now = System.currentTimeMillis();
      advance(now);
      for (long i = first; i < end; i++) {
        add(sentences[(int) (i % sentences.length)], now);
      }
      Control.READ.add(Math.max(0, end - first));
      return first < end;
    }
  }

  /** Emits {seq, due}: a load of them flat out, and then on a schedule for ever, catching up after a stall. */
  static final class Schedule extends Feed<long[]> {
    private static final int BATCH = 1024;
    private final long load;
    private final long rate;
    private long origin;

    Schedule(EventTimePolicy<? super long[]> policy, Arguments job) {
      super(policy);
      load = job.number("load");
      rate = job.number("rate");
    }

    @Override
    boolean fill() {
      Instant clock = Instant.now();
      long now = clock.getEpochSecond() * 1_000_000 + clock.getNano() / 1000;
      for (long end = position + BATCH; position < end; position++) {
        if (position <= load) {
          origin = now;
        }
        long due = origin + Math.max(0, position - load) * 1_000_000 / rate;
        if (due > now) {
          break;
        }
        add(new long[] {position, due}, due / 1000);
      }
      return true;
    }
  }
}
