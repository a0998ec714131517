package bench;

import java.util.Arrays;
import java.util.stream.Collectors;

/** Writes the rows of a checked run. The harness knows each query's columns, so a row is a JSON array. */
final class Rows {
  private Rows() {}

  /** Takes an array of longs or of objects. No generated text needs escaping. */
  static String json(Object row) {
    if (row instanceof long[] numbers) {
      return Arrays.toString(numbers);
    }
    return Arrays.stream((Object[]) row)
        .map(value -> value instanceof String ? "\"" + value + "\"" : value.toString())
        .collect(Collectors.joining(",", "[", "]"));
  }

  static void wordCount(String word, long count, StringBuilder line) {
    line.append("{\"word\":\"").append(word).append("\",\"n\":").append(count).append('}');
  }

  static void paced(long key, long count, long seq, long due, StringBuilder line) {
    line.append("{\"key\":").append(key).append(",\"n\":").append(count)
        .append(",\"seq\":").append(seq).append(",\"due\":").append(due).append('}');
  }
}
