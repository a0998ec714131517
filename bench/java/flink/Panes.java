package bench;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.function.Consumer;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Combines a pane's records before the shuffle, as Flink SQL's local aggregation does. Its input is in order of time.
 * It holds nothing across a barrier, so it has no state.
 */
abstract class Panes<I, O> extends AbstractStreamOperator<O> implements OneInputStreamOperator<I, O> {
  private static final long serialVersionUID = 1;
  private final long size;
  private long end;

  Panes(long size) {
    this.size = size;
  }

  abstract void add(I value);

  abstract void drain(Consumer<O> out);

  @Override
  public void processElement(StreamRecord<I> record) {
    long time = record.getTimestamp();
    if (time >= end) {
      finish();
      end = time - time % size + size;
    }
    add(record.getValue());
  }

  @Override
  public void processWatermark(Watermark mark) throws Exception {
    if (mark.getTimestamp() >= end - 1) {
      finish();
    }
    super.processWatermark(mark);
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) {
    finish();
  }

  @Override
  public void finish() {
    drain(value -> output.collect(new StreamRecord<>(value, end - 1)));
  }

  static final class Counts<K> extends Panes<K, Tuple2<K, Long>> {
    private static final long serialVersionUID = 1;
    private final HashMap<K, long[]> counts = new HashMap<>();

    Counts(long size) {
      super(size);
    }

    @Override
    void add(K key) {
      counts.computeIfAbsent(key, _ -> new long[1])[0]++;
    }

    @Override
    void drain(Consumer<Tuple2<K, Long>> out) {
      counts.forEach((key, count) -> out.accept(Tuple2.of(key, count[0])));
      counts.clear();
    }
  }

  static final class Highest extends Panes<long[], long[]> {
    private static final long serialVersionUID = 1;
    private final ArrayList<long[]> rows = new ArrayList<>();

    Highest(long size) {
      super(size);
    }

    @Override
    void add(long[] row) {
      Rules.keepHighest(rows, row);
    }

    @Override
    void drain(Consumer<long[]> out) {
      rows.forEach(out);
      rows.clear();
    }
  }
}
