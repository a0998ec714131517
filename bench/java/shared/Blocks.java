package bench;

import java.io.Closeable;
import java.io.IOException;
import java.io.RandomAccessFile;
import tools.jackson.core.JsonParser;
import tools.jackson.core.ObjectReadContext;
import tools.jackson.core.json.JsonFactory;

/**
 * Parses a file of JSON lines straight from its bytes. Readers take blocks in turn, so that their watermarks advance
 * together and few windows are open. A block owns the lines that start in it.
 */
final class Blocks implements Closeable {
  private static final int BLOCK = 1 << 18;
  private static final int LONGEST_LINE = 1024;
  /** Interned names let a switch on them match by identity. */
  private static final JsonFactory JSON =
      JsonFactory.builder().enable(JsonFactory.Feature.INTERN_PROPERTY_NAMES).build();
  private final byte[] bytes = new byte[BLOCK + LONGEST_LINE];
  private final RandomAccessFile file;

  Blocks(String path) throws IOException {
    file = new RandomAccessFile(path, "r");
  }

  /** Returns null past the end of the file. */
  JsonParser open(long block) throws IOException {
    long offset = block * BLOCK;
    int size = (int) Math.max(0, Math.min(bytes.length, file.length() - offset));
    if (size == 0) {
      return null;
    }
    file.seek(offset);
    file.readFully(bytes, 0, size);
    int start = offset == 0 ? 0 : nextLine(0, size);
    return JSON.createParser(ObjectReadContext.empty(), bytes, start, nextLine(BLOCK, size) - start);
  }

  private int nextLine(int from, int size) {
    while (from < size && bytes[from] != '\n') {
      from++;
    }
    return Math.min(from + 1, size);
  }

  @Override
  public void close() throws IOException {
    file.close();
  }
}
