package bench;

import com.hazelcast.function.BiConsumerEx;
import com.hazelcast.function.SupplierEx;
import com.hazelcast.jet.core.Inbox;
import com.hazelcast.jet.core.Processor;
import com.hazelcast.jet.core.ProcessorMetaSupplier;
import com.hazelcast.jet.core.Watermark;
import com.hazelcast.jet.pipeline.Sink;
import com.hazelcast.jet.pipeline.SinkBuilder;
import com.hazelcast.jet.pipeline.Sinks;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.charset.StandardCharsets;

/** Ends a job: rows go to the harness's port as JSON lines or, without a port, are counted and dropped. */
final class Outlets {
  private Outlets() {}

  static <T> Sink<T> of(Arguments job, BiConsumerEx<T, StringBuilder> format) {
    int port = (int) job.number("port");
    if (port == 0) {
      SupplierEx<Processor> discard = Discard::new;
      return Sinks.fromProcessor("discard", ProcessorMetaSupplier.of(discard));
    }
    return SinkBuilder.sinkBuilder("lines", context -> new Lines(port))
        .<T>receiveFn((lines, row) -> {
          format.accept(row, lines.pending);
          lines.pending.append('\n');
        })
        .flushFn(Lines::flush)
        .destroyFn(lines -> lines.socket.close())
        .build();
  }

  private static final class Discard implements Processor {
    @Override
    public void process(int ordinal, Inbox inbox) {
      Control.ROWS.add(inbox.size());
      inbox.clear();
    }

    @Override
    public boolean tryProcessWatermark(Watermark watermark) {
      return true;
    }
  }

  /** Jet flushes after each batch of rows, so nothing lingers. */
  private static final class Lines {
    final StringBuilder pending = new StringBuilder();
    final Socket socket;

    Lines(int port) throws IOException {
      socket = new Socket(InetAddress.getLoopbackAddress(), port);
      socket.setTcpNoDelay(true);
    }

    void flush() throws IOException {
      socket.getOutputStream().write(pending.toString().getBytes(StandardCharsets.ISO_8859_1));
      pending.setLength(0);
    }
  }
}
