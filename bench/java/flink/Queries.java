package bench;

import static java.time.Duration.ofMillis;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.api.java.tuple.Tuple;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.AllWindowFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import tools.jackson.core.JsonParser;

/** The Yahoo benchmark and the Nexmark queries. bench/queries.go says what each gives. */
@SuppressWarnings("deprecation")
final class Queries {
  private static final TypeInformation<long[]> NUMBERS = PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;
  private static final TypeInformation<Tuple2<Long, Long>> COUNT = Types.TUPLE(Types.LONG, Types.LONG);
  private static final TypeInformation<Tuple3<Long, String, Long>> NAMED =
      Types.TUPLE(Types.LONG, Types.STRING, Types.LONG);
  /** A person's id, name, city and state; or a seller's id and, last, an auction. */
  private static final TypeInformation<Tuple5<Long, String, String, String, Long>> PARTY =
      Types.TUPLE(Types.LONG, Types.STRING, Types.STRING, Types.STRING, Types.LONG);
  private static final TumblingEventTimeWindows TUMBLING = TumblingEventTimeWindows.of(ofMillis(Rules.WINDOW));

  private final Jobs job;

  private Queries(Jobs job) {
    this.job = job;
  }

  static void build(Jobs job) throws IOException {
    Queries queries = new Queries(job);
    DataStream<?> rows = switch (job.text("kind")) {
      case "yahoo" -> queries.campaignViews();
      case "nexmark-1" -> queries.bidsInEuros();
      case "nexmark-2" -> queries.scan(Rules::watchedBid, NUMBERS);
      case "nexmark-3" -> queries.localOffers();
      case "nexmark-5" -> queries.hotItems();
      case "nexmark-7" -> highest(queries.scan(Rules::priceFirst, NUMBERS), Rules.WINDOW);
      case "nexmark-8" -> queries.newSellers();
      case "nexmark-11" -> queries.sessions();
      default -> throw new IllegalArgumentException("no job of kind " + job.text("kind"));
    };
    Sinks.attach(job, rows, (row, line) -> line.append(Rows.json(
        row instanceof Tuple tuple ? IntStream.range(0, tuple.getArity()).mapToObj(tuple::getField).toArray() : row)));
  }

  private <T> DataStream<T> scan(Event.Picker<T> picker, TypeInformation<T> type) {
    return job.env.addSource(new Scan<>(job.text("input"), job.number("lag"), picker), type);
  }

  private DataStream<?> campaignViews() throws IOException {
    WindowFunction<Tuple2<String, Long>, Tuple3<String, Long, Long>, String, TimeWindow> label =
        (campaign, window, sum, out) -> out.collect(Tuple3.of(campaign, window.getStart(), sum.iterator().next().f1));
    return scan(Rules.viewedCampaign(job.text("table")), Types.STRING)
        .transform("combine", Types.TUPLE(Types.STRING, Types.LONG), new Panes.Counts<String>(Rules.WINDOW))
        .keyBy(count -> count.f0, Types.STRING)
        .window(TUMBLING)
        .reduce(Queries::sum, label, Types.TUPLE(Types.STRING, Types.LONG, Types.LONG));
  }

  private DataStream<?> bidsInEuros() {
    return scan(e -> {
      Object[] bid = Rules.inEuros(e);
      return bid == null ? null : Tuple4.of(bid[0], bid[1], bid[2], bid[3]);
    }, Types.TUPLE(Types.LONG, Types.LONG, Types.DOUBLE, Types.LONG));
  }

  private DataStream<?> localOffers() {
    return scan(e -> Rules.isLocal(e) ? Tuple5.of(e.id, e.name, e.city, e.state, 0L)
        : Rules.isLot(e) ? Tuple5.of(e.seller, "", "", "", e.id) : null, PARTY)
        .keyBy(party -> party.f0, Types.LONG)
        .flatMap(new Offers(), Types.TUPLE(Types.STRING, Types.STRING, Types.STRING, Types.LONG));
  }

  private DataStream<?> hotItems() {
    WindowFunction<Tuple2<Long, Long>, long[], Long, TimeWindow> label =
        (auction, window, sum, out) -> out.collect(new long[] {sum.iterator().next().f1, auction, window.getEnd()});
    return highest(scan(e -> e.kind == 'b' ? e.auction : null, Types.LONG)
        .transform("combine", COUNT, new Panes.Counts<Long>(Rules.SLIDE))
        .keyBy(count -> count.f0, Types.LONG)
        .window(SlidingEventTimeWindows.of(ofMillis(Rules.WINDOW), ofMillis(Rules.SLIDE)))
        .reduce(Queries::sum, label, NUMBERS), Rules.SLIDE);
  }

  private static DataStream<long[]> highest(DataStream<long[]> rows, long size) {
    AllWindowFunction<long[], long[], TimeWindow> choose = (window, candidates, out) -> {
      List<long[]> highest = new ArrayList<>();
      candidates.forEach(row -> Rules.keepHighest(highest, row));
      highest.forEach(out::collect);
    };
    return rows.transform("combine", NUMBERS, new Panes.Highest(size))
        .windowAll(TumblingEventTimeWindows.of(ofMillis(size)))
        .apply(choose, NUMBERS);
  }

  /** A window folds a person's name together with the number of auctions opened. */
  private DataStream<?> newSellers() {
    WindowFunction<Tuple3<Long, String, Long>, Tuple3<Long, String, Long>, Long, TimeWindow> both =
        (id, window, folded, out) -> {
          Tuple3<Long, String, Long> person = folded.iterator().next();
          if (!person.f1.isEmpty() && person.f2 > 0) {
            out.collect(Tuple3.of(id, person.f1, window.getStart()));
          }
        };
    return scan(e -> e.kind == 'p' ? Tuple3.of(e.id, e.name, 0L) : e.kind == 'a' ? Tuple3.of(e.seller, "", 1L) : null,
        NAMED)
        .keyBy(person -> person.f0, Types.LONG)
        .window(TUMBLING)
        .reduce((a, b) -> Tuple3.of(a.f0, a.f1.isEmpty() ? b.f1 : a.f1, a.f2 + b.f2), both, NAMED);
  }

  private DataStream<?> sessions() {
    WindowFunction<Tuple2<Long, Long>, long[], Long, TimeWindow> label = (bidder, window, sum, out) ->
        out.collect(new long[] {bidder, sum.iterator().next().f1, window.getStart(), window.getEnd()});
    return scan(e -> e.kind == 'b' ? Tuple2.of(e.bidder, 1L) : null, COUNT)
        .keyBy(count -> count.f0, Types.LONG)
        .window(EventTimeSessionWindows.withGap(ofMillis(Rules.WINDOW)))
        .reduce(Queries::sum, label, NUMBERS);
  }

  private static <K> Tuple2<K, Long> sum(Tuple2<K, Long> a, Tuple2<K, Long> b) {
    return Tuple2.of(a.f0, a.f1 + b.f1);
  }

  private static final class Scan<T> extends BlockSource<T> {
    private static final long serialVersionUID = 1;
    private final long lag;
    private final Event.Picker<T> picker;

    Scan(String path, long lag, Event.Picker<T> picker) {
      super(path);
      this.lag = lag;
      this.picker = picker;
    }

    @Override
    void emit(JsonParser block, SourceContext<T> out) {
      Event event = new Event();
      long read = 0;
      for (; event.next(block); read++) {
        T picked = picker.pick(event);
        if (picked != null) {
          out.collectWithTimestamp(picked, event.at);
        }
      }
      out.emitWatermark(new Watermark(event.at - lag));
      getRuntimeContext().getLongCounter("read").add(read);
    }
  }

  /** Keeps each person, and only those auctions that came before their seller. */
  private static final class Offers
      extends RichFlatMapFunction<Tuple5<Long, String, String, String, Long>, Tuple4<String, String, String, Long>> {
    private static final long serialVersionUID = 1;
    private transient ValueState<Tuple5<Long, String, String, String, Long>> person;
    private transient ListState<Long> early;

    @Override
    public void open(OpenContext context) {
      person = getRuntimeContext().getState(new ValueStateDescriptor<>("person", PARTY));
      early = getRuntimeContext().getListState(new ListStateDescriptor<>("early", Types.LONG));
    }

    @Override
    public void flatMap(Tuple5<Long, String, String, String, Long> party,
        Collector<Tuple4<String, String, String, Long>> out) throws Exception {
      if (!party.f1.isEmpty()) {
        person.update(party.copy());
        early.get().forEach(auction -> out.collect(Tuple4.of(party.f1, party.f2, party.f3, auction)));
        early.clear();
        return;
      }
      Tuple5<Long, String, String, String, Long> seller = person.value();
      if (seller == null) {
        early.add(party.f4);
      } else {
        out.collect(Tuple4.of(seller.f1, seller.f2, seller.f3, party.f4));
      }
    }
  }
}
