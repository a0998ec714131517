package bench;

import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.function.Supplier;

/** Takes the rows of a last bolt, which saves a sink bolt's queue and acks. Without a port they are only counted. */
final class Outlet implements Serializable {
  private static final long serialVersionUID = 1;
  private final int port;
  private transient Socket socket;

  Outlet(Arguments job) {
    port = (int) job.number("port");
  }

  void write(Supplier<CharSequence> line) {
    Control.ROWS.increment();
    if (port == 0) {
      return;
    }
    try {
      if (socket == null) {
        socket = new Socket(InetAddress.getLoopbackAddress(), port);
      }
      socket.getOutputStream().write((line.get() + "\n").getBytes(StandardCharsets.ISO_8859_1));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  void close() {
    try {
      if (socket != null) {
        socket.close();
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
