package bench;

import java.util.HashMap;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** Counts words, with every word shuffled, acked and emitted. */
final class WordCount {
  private WordCount() {}

  static StormTopology build(Arguments job) {
    TopologyBuilder topology = new TopologyBuilder();
    topology.setSpout("in", new Sentences(job));
    topology.setBolt("words", new Split()).localOrShuffleGrouping("in");
    topology.setBolt("counts", new Count(job), 2).fieldsGrouping("words", new Fields("word"));
    return topology.createTopology();
  }

  private static final class Sentences extends Spout {
    private static final long serialVersionUID = 1;
    private final String path;
    private final long count;
    private long position;
    private transient String[] sentences;

    Sentences(Arguments job) {
      path = job.text("input");
      count = job.number("count");
    }

    @Override
    boolean advance() {
      if (sentences == null) {
        sentences = Text.sentences(path);
      }
      emit("default", new Values(sentences[(int) (position++ % sentences.length)]));
      Control.READ.increment();
      return position < count;
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      declarer.declare(new Fields("sentence"));
    }
  }

  private static final class Split extends BaseBasicBolt {
    private static final long serialVersionUID = 1;

    @Override
    public void execute(Tuple tuple, BasicOutputCollector out) {
      String sentence = tuple.getString(0);
      for (int start = 0, end; start < sentence.length(); start = end + 1) {
        end = Text.wordEnd(sentence, start);
        out.emit(new Values(sentence.substring(start, end)));
      }
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      declarer.declare(new Fields("word"));
    }
  }

  private static final class Count extends BaseBasicBolt {
    private static final long serialVersionUID = 1;
    private final HashMap<String, long[]> counts = new HashMap<>();
    private final Outlet outlet;

    Count(Arguments job) {
      outlet = new Outlet(job);
    }

    @Override
    public void execute(Tuple tuple, BasicOutputCollector out) {
      String word = tuple.getString(0);
      long count = ++counts.computeIfAbsent(word, _ -> new long[1])[0];
      outlet.write(() -> {
        StringBuilder line = new StringBuilder();
        Rows.wordCount(word, count, line);
        return line;
      });
    }

    @Override
    public void cleanup() {
      outlet.close();
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
  }
}
