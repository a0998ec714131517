package bench;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.atomic.LongAdder;

/** Lets the harness run jobs in this JVM, over HTTP on loopback, so that no client JVM has to start for each. */
abstract class Control {
  /** What this JVM's sources emitted and its sinks received since the harness last asked. */
  static final LongAdder READ = new LongAdder();
  static final LongAdder ROWS = new LongAdder();

  abstract void submit(Arguments job) throws Exception;

  /** Returns when the job has finished. */
  abstract void await() throws Exception;

  abstract void remove() throws Exception;

  void serve(int port) throws IOException {
    HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
    server.createContext("/", exchange -> {
      int status = 200;
      String answer;
      try {
        String body = new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8);
        answer = obey(exchange.getRequestURI().getPath(), body);
      } catch (Exception e) {
        e.printStackTrace();
        status = 500;
        answer = e.toString();
      }
      exchange.sendResponseHeaders(status, 0);
      exchange.getResponseBody().write(answer.getBytes(StandardCharsets.UTF_8));
      exchange.close();
    });
    server.start();
  }

  private String obey(String command, String body) throws Exception {
    switch (command) {
      case "/submit" -> submit(new Arguments(body.split("\n")));
      case "/wait" -> await();
      case "/remove" -> remove();
      case "/counts" -> {
        return "{\"read\":" + READ.sumThenReset() + ",\"rows\":" + ROWS.sumThenReset() + "}";
      }
      default -> throw new IllegalArgumentException("no command " + command);
    }
    return "{}";
  }
}
