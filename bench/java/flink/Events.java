package bench;

import java.time.Duration;
import java.time.Instant;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import tools.jackson.core.JsonParser;

/** Reads a file of JSON events, drops the pings, and counts and sums each user's events in 10 s windows. */
@SuppressWarnings("deprecation")
final class Events {
  /** User, count, total. */
  private static final TypeInformation<Tuple3<String, Long, Long>> SUMS =
      Types.TUPLE(Types.STRING, Types.LONG, Types.LONG);
  /** The same, and the window's start. */
  private static final TypeInformation<Tuple4<String, Long, Long, Long>> ROW =
      Types.TUPLE(Types.STRING, Types.LONG, Types.LONG, Types.LONG);

  private Events() {}

  static void build(Jobs job) {
    WindowFunction<Tuple3<String, Long, Long>, Tuple4<String, Long, Long, Long>, String, TimeWindow> label =
        (user, window, sums, out) -> {
          Tuple3<String, Long, Long> sum = sums.iterator().next();
          out.collect(Tuple4.of(user, sum.f1, sum.f2, window.getStart()));
        };
    DataStream<Tuple4<String, Long, Long, Long>> rows = job.env.addSource(new Reader(job.text("input")), SUMS)
        .keyBy(event -> event.f0, Types.STRING)
        .window(TumblingEventTimeWindows.of(Duration.ofSeconds(10)))
        .reduce((a, b) -> Tuple3.of(a.f0, a.f1 + b.f1, a.f2 + b.f2), label, ROW);
    Sinks.attach(job, rows, (row, line) -> line
        .append("{\"user\":\"").append(row.f0).append("\",\"n\":").append(row.f1).append(",\"total\":").append(row.f2)
        .append(",\"window_start\":\"").append(Instant.ofEpochMilli(row.f3)).append("\"}"));
  }

  private static final class Reader extends BlockSource<Tuple3<String, Long, Long>> {
    private static final long serialVersionUID = 1;

    Reader(String path) {
      super(path);
    }

    @Override
    void emit(JsonParser parser, SourceContext<Tuple3<String, Long, Long>> out) {
      Tuple3<String, Long, Long> event = Tuple3.of("", 1L, 0L);
      long time = 0;
      long read = 0;
      for (; parser.nextToken() != null; read++) {
        boolean ping = false;
        for (String field; (field = parser.nextName()) != null; ) {
          parser.nextToken();
          switch (field) {
            case "ts" -> time = parser.getLongValue();
            case "user" -> event.f0 = parser.getString();
            case "kind" -> ping = parser.getString().equals("ping");
            case "amount" -> event.f2 = parser.getLongValue();
            default -> parser.skipChildren();
          }
        }
        if (!ping) {
          out.collectWithTimestamp(event, time);
        }
      }
      out.emitWatermark(new Watermark(time - 1));
      getRuntimeContext().getLongCounter("read").add(read);
    }
  }
}
