package bench;

import java.io.File;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.shade.org.apache.zookeeper.server.NIOServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;

/**
 * All of Storm in one JVM, with one worker. Its tuning guide suggests a single worker for speed, since no tuple is
 * serialized. It also keeps to loopback, whereas separate daemons and workers listen on every interface.
 */
public final class Worker extends Control {
  /** The current topology's spout completes this once all of its input is acked. */
  static volatile CompletableFuture<Void> finished;
  /** The spout waits for this, so that the harness can leave the worker's start out of its figure. */
  static volatile boolean started;
  private final LocalCluster cluster;
  private int submitted;

  private Worker(String dir) throws Exception {
    File data = new File(dir, "zookeeper");
    NIOServerCnxnFactory zookeeper = new NIOServerCnxnFactory();
    zookeeper.configure(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    zookeeper.startup(new ZooKeeperServer(data, data, 2000));
    cluster = new LocalCluster.Builder().withSupervisors(1).withDaemonConf(Map.of(
        Config.STORM_ZOOKEEPER_SERVERS, List.of("127.0.0.1"),
        Config.STORM_ZOOKEEPER_PORT, zookeeper.getLocalPort(),
        Config.STORM_LOCAL_HOSTNAME, "127.0.0.1",
        "storm.metricstore.class", "org.apache.storm.metricstore.NoOpMetricStore",
        "nimbus.monitor.freq.secs", 1,
        "supervisor.monitor.frequency.secs", 1)).build();
  }

  public static void main(String[] args) throws Exception {
    Arguments arguments = new Arguments(args);
    new Worker(arguments.text("dir")).serve((int) arguments.number("control"));
  }

  @Override
  void submit(Arguments job) throws Exception {
    Config config = new Config();
    config.setNumWorkers(1);
    config.setNumAckers(1);
    // A sentence makes twelve acker messages. No queue may fill, or a last part of a batch is never flushed.
    config.setMaxSpoutPending(5000);
    config.put(Config.TOPOLOGY_EXECUTOR_RECEIVE_BUFFER_SIZE, 1 << 16);
    config.setMessageTimeoutSecs(300);
    config.setStatsSampleRate(0.001);
    // The run whose rows are checked is not timed, and its slow socket does fill queues.
    config.put(Config.TOPOLOGY_PRODUCER_BATCH_SIZE, job.number("port") == 0 ? 500 : 1);
    config.put(Config.TOPOLOGY_BATCH_FLUSH_INTERVAL_MILLIS, 10);
    config.put(Config.TOPOLOGY_DISABLE_LOADAWARE_MESSAGING, true);
    // An executor with nothing to do sleeps at once, since spinning would count against it.
    config.put(Config.TOPOLOGY_SPOUT_WAIT_PROGRESSIVE_LEVEL2_COUNT, 0);
    config.put(Config.TOPOLOGY_BOLT_WAIT_PROGRESSIVE_LEVEL2_COUNT, 0);
    config.put(Config.TOPOLOGY_BACKPRESSURE_WAIT_PROGRESSIVE_LEVEL2_COUNT, 0);
    started = false;
    finished = new CompletableFuture<>();
    Spout.opened = new CompletableFuture<>();
    cluster.submitTopology("bench" + ++submitted, config, switch (job.text("kind")) {
      case "words" -> WordCount.build(job);
      case "top-n" -> TopN.build(job);
      default -> throw new IllegalArgumentException("no job of kind " + job.text("kind"));
    });
    Spout.opened.join();
  }

  @Override
  void await() {
    started = true;
    finished.join();
  }

  @Override
  void remove() throws Exception {
    KillOptions now = new KillOptions();
    now.set_wait_secs(0);
    cluster.killTopologyWithOpts("bench" + submitted, now);
    Spout.closed.join();
  }
}
