package bench;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.PriorityQueue;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import tools.jackson.core.JsonParser;

/**
 * Ranks the words of the last 9 s, every 3 s: counts in slots, a ranking of each part, and a ranking of those.
 * The spout marks the end of each slot of event time, where a tick of the clock would make the answer vary.
 */
final class TopN {
  private static final int PARTS = 2;
  private static final int RANKS = 5;
  private static final int SLOTS = 3;
  private static final long SLOT = 3000;
  private static final Comparator<Entry> BEST_FIRST =
      Comparator.comparingLong(Entry::count).reversed().thenComparing(Entry::word);

  private record Entry(String word, long count) {}

  private TopN() {}

  static StormTopology build(Arguments job) {
    TopologyBuilder topology = new TopologyBuilder();
    topology.setSpout("in", new Words(job.text("input")));
    topology.setBolt("counts", new Count(), PARTS).fieldsGrouping("in", new Fields("word")).allGrouping("in", "ends");
    topology.setBolt("ranks", new Rank(job)).globalGrouping("counts");
    return topology.createTopology();
  }

  private static final class Words extends Spout {
    private static final long serialVersionUID = 1;
    private final String path;
    private long block;
    private long end;
    private transient Blocks blocks;

    Words(String path) {
      this.path = path;
    }

    @Override
    boolean advance() throws IOException {
      if (blocks == null) {
        blocks = new Blocks(path);
      }
      try (JsonParser parser = blocks.open(block++)) {
        if (parser == null) {
          endSlotsUntil(end + (SLOTS - 1) * SLOT);
          blocks.close();
          return false;
        }
        for (Event event = new Event(); event.next(parser); Control.READ.increment()) {
          if (end == 0) {
            end = event.at - event.at % SLOT + SLOT;
          }
          endSlotsUntil(event.at);
          emit("default", new Values(event.word));
        }
        return true;
      }
    }

    private void endSlotsUntil(long time) {
      for (; end <= time; end += SLOT) {
        emit("ends", new Values(end));
      }
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      declarer.declare(new Fields("word"));
      declarer.declareStream("ends", new Fields("end"));
    }
  }

  private static final class Count extends BaseBasicBolt {
    private static final long serialVersionUID = 1;
    private final HashMap<String, long[]> counts = new HashMap<>();
    private int slot;

    @Override
    public void execute(Tuple tuple, BasicOutputCollector out) {
      if (tuple.getValue(0) instanceof String word) {
        counts.computeIfAbsent(word, _ -> new long[SLOTS])[slot]++;
        return;
      }
      slot = (slot + 1) % SLOTS;
      PriorityQueue<Entry> best = new PriorityQueue<>(BEST_FIRST.reversed());
      counts.entrySet().removeIf(word -> {
        long sum = 0;
        for (long count : word.getValue()) {
          sum += count;
        }
        word.getValue()[slot] = 0;
        if (sum > 0 && (best.size() < RANKS || sum >= best.peek().count())) {
          best.add(new Entry(word.getKey(), sum));
          if (best.size() > RANKS) {
            best.remove();
          }
        }
        return sum == 0;
      });
      out.emit(new Values(tuple.getValue(0), best.toArray(Entry[]::new)));
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      declarer.declare(new Fields("end", "best"));
    }
  }

  private static final class Rank extends BaseBasicBolt {
    private static final long serialVersionUID = 1;
    private final HashMap<Long, List<Entry[]>> parts = new HashMap<>();
    private final Outlet outlet;

    Rank(Arguments job) {
      outlet = new Outlet(job);
    }

    @Override
    public void execute(Tuple tuple, BasicOutputCollector out) {
      Long end = tuple.getLong(0);
      List<Entry[]> arrived = parts.computeIfAbsent(end, _ -> new ArrayList<>());
      arrived.add((Entry[]) tuple.getValue(1));
      if (arrived.size() < PARTS) {
        return;
      }
      List<Entry> best = parts.remove(end).stream().flatMap(Arrays::stream).sorted(BEST_FIRST).limit(RANKS).toList();
      for (int i = 0; i < best.size(); i++) {
        Object[] row = {end, i + 1, best.get(i).word(), best.get(i).count()};
        outlet.write(() -> Rows.json(row));
      }
    }

    @Override
    public void cleanup() {
      outlet.close();
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
  }
}
