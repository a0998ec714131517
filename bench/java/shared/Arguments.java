package bench;

import java.io.Serializable;
import java.util.HashMap;

/** The NAME=VALUE words that describe a job. */
class Arguments implements Serializable {
  private static final long serialVersionUID = 1;
  private final HashMap<String, String> values = new HashMap<>();

  Arguments(String[] words) {
    for (String word : words) {
      String[] pair = word.split("=", 2);
      values.put(pair[0], pair[1]);
    }
  }

  String text(String name) {
    return values.get(name);
  }

  long number(String name) {
    return Long.parseLong(text(name));
  }
}
