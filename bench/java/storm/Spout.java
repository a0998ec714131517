package bench;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.base.BaseRichSpout;

/** A finite source of tracked tuples. No row fails a worker, so a tuple that fails ends the run. */
abstract class Spout extends BaseRichSpout {
  private static final long serialVersionUID = 1;
  /** These complete when the latest topology runs, and when it has been shut down. */
  static volatile CompletableFuture<Void> opened;
  static volatile CompletableFuture<Void> closed;
  private transient SpoutOutputCollector out;
  private long emitted;
  private long acked;
  private boolean exhausted;

  /** Emits the next tuples, and returns false once there are no more. */
  abstract boolean advance() throws IOException;

  void emit(String stream, List<Object> tuple) {
    out.emit(stream, tuple, emitted++);
  }

  @Override
  public void open(Map<String, Object> config, TopologyContext context, SpoutOutputCollector collector) {
    out = collector;
    closed = new CompletableFuture<>();
  }

  @Override
  public void nextTuple() {
    if (!Worker.started) {
      opened.complete(null);
      return;
    }
    try {
      exhausted = exhausted || !advance();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    if (exhausted && acked == emitted) {
      Worker.finished.complete(null);
    }
  }

  @Override
  public void ack(Object id) {
    acked++;
  }

  @Override
  public void fail(Object id) {
    Worker.finished.completeExceptionally(new IllegalStateException("tuple " + id + " failed"));
  }

  @Override
  public void close() {
    closed.complete(null);
  }
}
