package bench;

import java.io.IOException;
import tools.jackson.core.JsonParser;

/** Reads a file of JSON lines, a block at a time. */
@SuppressWarnings("deprecation")
abstract class BlockSource<T> extends Cursor<T> {
  private static final long serialVersionUID = 1;
  private final String path;

  BlockSource(String path) {
    this.path = path;
  }

  abstract void emit(JsonParser block, SourceContext<T> out);

  @Override
  public void run(SourceContext<T> out) throws IOException {
    try (Blocks blocks = new Blocks(path)) {
      while (!cancelled) {
        try (JsonParser block = blocks.open(position * subtasks() + subtask())) {
          if (block == null) {
            return;
          }
          synchronized (out.getCheckpointLock()) {
            emit(block, out);
            position++;
          }
        }
      }
    }
  }
}
