package bench;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** WordCount's prepared sentences, which a JVM reads once and its sources cycle from memory. */
final class Text {
  private static final Map<String, String[]> LOADED = new ConcurrentHashMap<>();

  private Text() {}

  static String[] sentences(String path) {
    return LOADED.computeIfAbsent(path, _ -> {
      try {
        return Files.readAllLines(Path.of(path)).toArray(String[]::new);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    });
  }

  static int wordEnd(String sentence, int start) {
    int space = sentence.indexOf(' ', start);
    return space < 0 ? sentence.length() : space;
  }
}
