package bench;

import java.io.IOException;
import java.io.Serializable;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.sink.legacy.RichSinkFunction;

/** Ends a job: rows go to the harness's port as JSON lines or, without a port, are counted and dropped. */
@SuppressWarnings("deprecation")
final class Sinks {
  /** Appends a row's JSON to a line. */
  interface Format<T> extends Serializable {
    void append(T row, StringBuilder line);
  }

  private Sinks() {}

  static <T> void attach(Jobs job, DataStream<T> rows, Format<T> format) {
    int port = (int) job.number("port");
    rows.addSink(port == 0 ? new Discard<>() : new Lines<>(port, job.env.getBufferTimeout() == 0, format));
  }

  private static final class Discard<T> extends RichSinkFunction<T> {
    private static final long serialVersionUID = 1;
    private final LongCounter rows = new LongCounter();

    @Override
    public void open(OpenContext context) {
      getRuntimeContext().addAccumulator("rows", rows);
    }

    @Override
    public void invoke(T row, Context context) {
      rows.add(1L);
    }
  }

  /**
   * An at-least-once sink with no linger. If eager, the task writes each line itself. Otherwise a second thread
   * writes whatever has gathered since its last write, which saves a system call per row at high rates.
   */
  private static final class Lines<T> extends RichSinkFunction<T> implements CheckpointedFunction {
    private static final long serialVersionUID = 1;
    private static final int FULL = 1 << 16;
    private final int port;
    private final boolean eager;
    private final Format<T> format;
    private final StringBuilder pending = new StringBuilder();
    private transient Socket socket;
    private transient Thread writer;
    private transient IOException failure;

    Lines(int port, boolean eager, Format<T> format) {
      this.port = port;
      this.eager = eager;
      this.format = format;
    }

    @Override
    public void open(OpenContext context) throws IOException {
      socket = new Socket(InetAddress.getLoopbackAddress(), port);
      socket.setTcpNoDelay(true);
      writer = new Thread(() -> {
        while (!socket.isClosed()) {
          write();
          LockSupport.park();
        }
      });
      writer.start();
    }

    @Override
    public void invoke(T row, Context context) throws IOException {
      int before;
      synchronized (pending) {
        before = pending.length();
        format.append(row, pending);
        pending.append('\n');
      }
      if (eager || before > FULL) {
        finish();
      } else if (before == 0) {
        LockSupport.unpark(writer);
      }
    }

    private synchronized void write() {
      String lines;
      synchronized (pending) {
        lines = pending.toString();
        pending.setLength(0);
      }
      try {
        socket.getOutputStream().write(lines.getBytes(StandardCharsets.ISO_8859_1));
      } catch (IOException e) {
        failure = e;
      }
    }

    /** Writes all that is pending, and fails the task if any write has failed. */
    @Override
    public synchronized void finish() throws IOException {
      write();
      if (failure != null) {
        throw failure;
      }
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) throws IOException {
      finish();
    }

    @Override
    public void initializeState(FunctionInitializationContext context) {}

    @Override
    public void close() throws IOException {
      if (socket != null) {
        socket.close();
        LockSupport.unpark(writer);
      }
    }
  }
}
