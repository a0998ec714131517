package bench;

import java.time.Duration;
import java.util.HashMap;
import org.apache.flink.api.common.functions.ReduceFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;

/** Counts words: once with every word shuffled and emitted, once in windows behind a combiner. */
@SuppressWarnings("deprecation")
final class WordCount {
  private static final TypeInformation<Tuple2<String, Long>> COUNT = Types.TUPLE(Types.STRING, Types.LONG);
  private static final ReduceFunction<Tuple2<String, Long>> SUM = (a, b) -> Tuple2.of(a.f0, a.f1 + b.f1);

  private WordCount() {}

  static void everyWord(Jobs job) {
    DataStream<Tuple2<String, Long>> words = sentences(job, false).flatMap(WordCount::split, COUNT);
    print(job, words.keyBy(count -> count.f0, Types.STRING).reduce(SUM));
  }

  static void inWindows(Jobs job) {
    print(job, sentences(job, true)
        .transform("combine", COUNT, new Combiner())
        .keyBy(count -> count.f0, Types.STRING)
        .window(TumblingEventTimeWindows.of(Duration.ofSeconds(1)))
        .reduce(SUM));
  }

  private static DataStream<String> sentences(Jobs job, boolean timed) {
    return job.env.addSource(new Sentences(job.text("input"), job.number("count"), timed), Types.STRING);
  }

  private static void print(Jobs job, DataStream<Tuple2<String, Long>> counts) {
    Sinks.attach(job, counts, (count, line) -> Rows.wordCount(count.f0, count.f1, line));
  }

  private static void split(String sentence, Collector<Tuple2<String, Long>> out) {
    Tuple2<String, Long> word = Tuple2.of("", 1L);
    for (int start = 0, end; start < sentence.length(); start = end + 1) {
      end = Text.wordEnd(sentence, start);
      word.f0 = sentence.substring(start, end);
      out.collect(word);
    }
  }

  /** Cycles prepared sentences from memory. If timed, it stamps them with their arrival. */
  private static final class Sentences extends Cursor<String> {
    private static final long serialVersionUID = 1;
    private static final int BATCH = 256;
    private final String path;
    private final long count;
    private final boolean timed;

    Sentences(String path, long count, boolean timed) {
      this.path = path;
      this.count = count;
      this.timed = timed;
    }

    @Override
    public void run(SourceContext<String> out) {
      String[] sentences = Text.sentences(path);
      long second = 0;
      for (long first; !cancelled && (first = (position * subtasks() + subtask()) * BATCH) < count; ) {
        long now = System.currentTimeMillis();
        long end = Math.min(first + BATCH, count);
        synchronized (out.getCheckpointLock()) {
          if (timed && now / 1000 > second) {
            second = now / 1000;
            out.emitWatermark(new Watermark(second * 1000 - 1));
          }
          for (long i = first; i < end; i++) {
            String sentence = sentences[(int) (i % sentences.length)];
            if (timed) {
              out.collectWithTimestamp(sentence, now);
            } else {
              out.collect(sentence);
            }
          }
          position++;
        }
        getRuntimeContext().getLongCounter("read").add(end - first);
      }
    }
  }

  /** Splits and counts before the shuffle. It holds nothing across a watermark or a barrier, so it has no state. */
  private static final class Combiner extends AbstractStreamOperator<Tuple2<String, Long>>
      implements OneInputStreamOperator<String, Tuple2<String, Long>> {
    private static final long serialVersionUID = 1;
    private final HashMap<String, long[]> counts = new HashMap<>();
    private long timestamp;

    @Override
    public void processElement(StreamRecord<String> record) {
      timestamp = record.getTimestamp();
      String sentence = record.getValue();
      for (int start = 0, end; start < sentence.length(); start = end + 1) {
        end = Text.wordEnd(sentence, start);
        String word = sentence.substring(start, end);
        long[] count = counts.get(word);
        if (count == null) {
          counts.put(word, new long[] {1});
        } else {
          count[0]++;
        }
      }
    }

    @Override
    public void processWatermark(Watermark mark) throws Exception {
      flush();
      super.processWatermark(mark);
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) {
      flush();
    }

    private void flush() {
      counts.forEach((word, count) -> output.collect(new StreamRecord<>(Tuple2.of(word, count[0]), timestamp)));
      counts.clear();
    }
  }
}
