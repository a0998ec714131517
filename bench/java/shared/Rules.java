package bench;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;

/** The parts of the Yahoo and Nexmark queries that do not depend on the engine. Times are in milliseconds. */
final class Rules {
  static final long WINDOW = 10_000;
  static final long SLIDE = 2_000;

  private Rules() {}

  /** Gives the campaign of each view. Every task has the whole table, so the join takes no shuffle. */
  static Event.Picker<String> viewedCampaign(String table) throws IOException {
    HashMap<String, String> campaigns = new HashMap<>();
    for (String line : Files.readAllLines(Path.of(table))) {
      String[] cells = line.split(",");
      campaigns.put(cells[0], cells[1]);
    }
    return e -> e.kind == 'v' ? campaigns.get(e.ad()) : null;
  }

  static Object[] inEuros(Event e) {
    return e.kind == 'b' ? new Object[] {e.auction, e.bidder, e.price * 0.908, e.at} : null;
  }

  static long[] watchedBid(Event e) {
    return e.kind == 'b' && e.auction % 123 == 0 ? new long[] {e.auction, e.price} : null;
  }

  static boolean isLocal(Event e) {
    return e.kind == 'p' && (e.state.equals("OR") || e.state.equals("ID") || e.state.equals("CA"));
  }

  static boolean isLot(Event e) {
    return e.kind == 'a' && e.category == 10;
  }

  static long[] priceFirst(Event e) {
    return e.kind == 'b' ? new long[] {e.price, e.auction, e.bidder, e.at} : null;
  }

  /** Keeps the rows whose first number is the greatest so far. */
  static void keepHighest(List<long[]> highest, long[] row) {
    if (!highest.isEmpty() && row[0] > highest.get(0)[0]) {
      highest.clear();
    }
    if (highest.isEmpty() || row[0] == highest.get(0)[0]) {
      highest.add(row);
    }
  }
}
