package bench;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Builds the job that its NAME=VALUE arguments describe. The JobManager runs this on each submission. */
public final class Jobs {
  private final Map<String, String> arguments = new HashMap<>();
  final StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();

  private Jobs(String[] args) {
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      arguments.put(pair[0], pair[1]);
    }
  }

  String text(String name) {
    return arguments.get(name);
  }

  long number(String name) {
    return Long.parseLong(text(name));
  }

  public static void main(String[] args) throws Exception {
    Jobs job = new Jobs(args);
    job.env.setParallelism((int) job.number("parallelism"));
    job.env.setBufferTimeout(job.number("buffer-timeout"));
    switch (job.text("kind")) {
      case "words" -> WordCount.everyWord(job);
      case "word-windows" -> WordCount.inWindows(job);
      case "events" -> Events.build(job);
      case "paced" -> Paced.build(job);
      default -> throw new IllegalArgumentException("no job of kind " + job.text("kind"));
    }
    job.env.executeAsync(job.text("kind"));
  }
}
