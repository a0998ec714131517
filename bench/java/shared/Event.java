package bench;

import java.io.Serializable;
import tools.jackson.core.JsonParser;

/** The latest line of the Nexmark, Yahoo or TOP_N input. Fields that no query reads are never decoded. */
final class Event {
  /** Filters and projects in one step, inside the source: null drops the event. */
  interface Picker<T> extends Serializable {
    T pick(Event event);
  }

  /** The first letter of person, auction or bid, or of view, click or purchase. */
  char kind;
  long at;
  long id;
  long seller;
  long category;
  long auction;
  long bidder;
  long price;
  String name;
  String city;
  String state;
  String word;
  private final char[] ad = new char[64];
  private int adLength;

  String ad() {
    return new String(ad, 0, adLength);
  }

  boolean next(JsonParser parser) {
    if (parser.nextToken() == null) {
      return false;
    }
    for (String field; (field = parser.nextName()) != null; ) {
      parser.nextToken();
      switch (field) {
        case "kind", "event_type" -> kind = parser.getStringCharacters()[parser.getStringOffset()];
        case "at", "event_time" -> at = parser.getLongValue();
        case "id" -> id = parser.getLongValue();
        case "seller" -> seller = parser.getLongValue();
        case "category" -> category = parser.getLongValue();
        case "auction" -> auction = parser.getLongValue();
        case "bidder" -> bidder = parser.getLongValue();
        case "price" -> price = parser.getLongValue();
        case "name" -> name = parser.getString();
        case "city" -> city = parser.getString();
        case "state" -> state = parser.getString();
        case "word" -> word = parser.getString();
        case "ad_id" -> {
          adLength = parser.getStringLength();
          System.arraycopy(parser.getStringCharacters(), parser.getStringOffset(), ad, 0, adLength);
        }
        default -> parser.skipChildren();
      }
    }
    return true;
  }
}
