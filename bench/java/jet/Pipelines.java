package bench;

import static com.hazelcast.function.Functions.wholeItem;
import static com.hazelcast.jet.Traversers.traverseIterable;
import static com.hazelcast.jet.aggregate.AggregateOperations.counting;
import static com.hazelcast.jet.aggregate.AggregateOperations.reducing;
import static com.hazelcast.jet.datamodel.Tuple2.tuple2;
import static com.hazelcast.jet.datamodel.Tuple3.tuple3;
import static com.hazelcast.jet.pipeline.WindowDefinition.session;
import static com.hazelcast.jet.pipeline.WindowDefinition.sliding;
import static com.hazelcast.jet.pipeline.WindowDefinition.tumbling;

import com.hazelcast.function.FunctionEx;
import com.hazelcast.function.SupplierEx;
import com.hazelcast.jet.Traverser;
import com.hazelcast.jet.Traversers;
import com.hazelcast.jet.accumulator.LongAccumulator;
import com.hazelcast.jet.aggregate.AggregateOperation;
import com.hazelcast.jet.core.EventTimePolicy;
import com.hazelcast.jet.core.Processor;
import com.hazelcast.jet.core.ProcessorMetaSupplier;
import com.hazelcast.jet.core.ProcessorSupplier;
import com.hazelcast.jet.datamodel.Tuple2;
import com.hazelcast.jet.datamodel.Tuple3;
import com.hazelcast.jet.pipeline.Pipeline;
import com.hazelcast.jet.pipeline.Sources;
import com.hazelcast.jet.pipeline.StreamStage;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Map;

/**
 * Jet's jobs. All that crosses the network or enters a snapshot is of a type for which Hazelcast has its own
 * serializer. Jet combines windowed aggregates before the shuffle by itself.
 */
final class Pipelines {
  private final Pipeline pipeline = Pipeline.create();
  private final Arguments job;

  Pipelines(Arguments job) {
    this.job = job;
  }

  Pipeline build() throws IOException {
    switch (job.text("kind")) {
      case "words" -> printCounts(words().groupingKey(wholeItem()).rollingAggregate(counting()));
      case "word-windows" -> printCounts(words().groupingKey(wholeItem()).window(tumbling(1000)).aggregate(counting()));
      case "paced" -> paced(job);
      case "yahoo" -> print(campaignViews());
      case "nexmark-1" -> print(scan(job, Rules::inEuros));
      case "nexmark-2" -> print(scan(job, Rules::watchedBid));
      case "nexmark-3" -> print(localOffers());
      case "nexmark-5" -> print(hotItems());
      case "nexmark-7" -> print(highest(scan(job, Rules::priceFirst), Rules.WINDOW));
      case "nexmark-8" -> print(newSellers());
      case "nexmark-11" -> print(sessions());
      default -> throw new IllegalArgumentException("no job of kind " + job.text("kind"));
    }
    return pipeline;
  }

  private <T> StreamStage<T> read(boolean single, FunctionEx<EventTimePolicy<? super T>, Feed<T>> feed) {
    return pipeline.readFrom(Sources.<T>streamFromProcessorWithWatermarks("in", true, policy -> {
      SupplierEx<Processor> supplier = () -> feed.apply(policy);
      return single ? ProcessorMetaSupplier.forceTotalParallelismOne(ProcessorSupplier.of(supplier))
          : ProcessorMetaSupplier.of(supplier);
    })).withNativeTimestamps(0);
  }

  private <T> StreamStage<T> scan(Arguments job, Event.Picker<T> picker) {
    return read(false, policy -> new Feed.Scan<>(policy, job, picker));
  }

  private void print(StreamStage<?> rows) {
    rows.writeTo(Outlets.of(job, (row, line) -> line.append(Rows.json(row))));
  }

  private void printCounts(StreamStage<? extends Map.Entry<String, Long>> counts) {
    counts.writeTo(Outlets.<Map.Entry<String, Long>>of(job,
        (count, line) -> Rows.wordCount(count.getKey(), count.getValue(), line)));
  }

  private StreamStage<String> words() {
    Arguments job = this.job;
    return this.<String>read(false, policy -> new Feed.Sentences(policy, job)).flatMap(Words::new);
  }

  private void paced(Arguments job) {
    long keys = job.number("keys");
    this.<long[]>read(true, policy -> new Feed.Schedule(policy, job))
        .groupingKey(tuple -> tuple[0] % keys)
        .mapStateful(LongAccumulator::new, (count, key, tuple) -> new long[] {key, count.add(1).get(), tuple[0], tuple[1]})
        .writeTo(Outlets.<long[]>of(job, (row, line) -> Rows.paced(row[0], row[1], row[2], row[3], line)));
  }

  private StreamStage<?> campaignViews() throws IOException {
    return scan(job, Rules.viewedCampaign(job.text("table")))
        .groupingKey(wholeItem())
        .window(tumbling(Rules.WINDOW))
        .aggregate(counting())
        .map(views -> new Object[] {views.key(), views.start(), views.result()});
  }

  /** A key's state is its person's three strings, or until they come, its auctions. */
  private StreamStage<?> localOffers() {
    return this.<Tuple2<Long, Object>>scan(job, e -> Rules.isLocal(e) ? tuple2(e.id, new String[] {e.name, e.city, e.state})
        : Rules.isLot(e) ? tuple2(e.seller, e.id) : null)
        .groupingKey(Tuple2::f0)
        .flatMapStateful(() -> new ArrayList<Object>(1), (held, id, party) -> {
          if (party.f1() instanceof String[] person) {
            Object[] early = held.toArray();
            held.clear();
            held.add(person);
            return Traversers.traverseArray(early).map(auction -> offer(person, auction));
          }
          if (!held.isEmpty() && held.get(0) instanceof String[] person) {
            return Traversers.singleton(offer(person, party.f1()));
          }
          held.add(party.f1());
          return Traversers.<Object[]>empty();
        });
  }

  private static Object[] offer(String[] person, Object auction) {
    return new Object[] {person[0], person[1], person[2], auction};
  }

  private StreamStage<?> hotItems() {
    return highest(this.<Long>scan(job, e -> e.kind == 'b' ? e.auction : null)
        .groupingKey(wholeItem())
        .window(sliding(Rules.WINDOW, Rules.SLIDE))
        .aggregate(counting())
        .map(bids -> new long[] {bids.result(), bids.key(), bids.end()}), Rules.SLIDE);
  }

  private static StreamStage<long[]> highest(StreamStage<long[]> rows, long size) {
    return rows.window(tumbling(size))
        .aggregate(AggregateOperation.withCreate(() -> new ArrayList<long[]>())
            .<long[]>andAccumulate(Rules::keepHighest)
            .andCombine((highest, others) -> others.forEach(row -> Rules.keepHighest(highest, row)))
            .andExportFinish(highest -> new ArrayList<>(highest)))
        .flatMap(window -> traverseIterable(window.result()));
  }

  /** A window folds a person's name together with the number of auctions opened. */
  private StreamStage<?> newSellers() {
    return this.<Tuple3<Long, String, Long>>scan(job,
        e -> e.kind == 'p' ? tuple3(e.id, e.name, 0L) : e.kind == 'a' ? tuple3(e.seller, "", 1L) : null)
        .groupingKey(Tuple3::f0)
        .window(tumbling(Rules.WINDOW))
        .aggregate(reducing(tuple2("", 0L), (Tuple3<Long, String, Long> person) -> tuple2(person.f1(), person.f2()),
            (a, b) -> tuple2(a.f0().isEmpty() ? b.f0() : a.f0(), a.f1() + b.f1()), null))
        .map(person -> person.result().f0().isEmpty() || person.result().f1() == 0 ? null
            : new Object[] {person.key(), person.result().f0(), person.start()});
  }

  private StreamStage<?> sessions() {
    return this.<Long>scan(job, e -> e.kind == 'b' ? e.bidder : null)
        .groupingKey(wholeItem())
        .window(session(Rules.WINDOW))
        .aggregate(counting())
        .map(bids -> new long[] {bids.key(), bids.result(), bids.start(), bids.end()});
  }

  private static final class Words implements Traverser<String> {
    private final String sentence;
    private int start;

    Words(String sentence) {
      this.sentence = sentence;
    }

    @Override
    public String next() {
      if (start >= sentence.length()) {
        return null;
      }
      int from = start;
      start = Text.wordEnd(sentence, from) + 1;
      return sentence.substring(from, start - 1);
    }
  }
}
