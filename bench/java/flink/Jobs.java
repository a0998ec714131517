package bench;

import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Builds the job that its NAME=VALUE arguments describe. The JobManager runs this on each submission. */
public final class Jobs extends Arguments {
  private static final long serialVersionUID = 1;
  final transient StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();

  private Jobs(String[] args) {
    super(args);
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
      default -> Queries.build(job);
    }
    job.env.executeAsync(job.text("kind"));
  }
}
