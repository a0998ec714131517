package bench;

import com.hazelcast.config.Config;
import com.hazelcast.config.JoinConfig;
import com.hazelcast.config.NetworkConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.jet.Job;
import com.hazelcast.jet.config.JobConfig;
import com.hazelcast.jet.config.ProcessingGuarantee;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CancellationException;

/** One member of a Hazelcast cluster that knows only loopback, and that contacts nothing but the members named. */
public final class Member extends Control {
  private static final String LOOPBACK = "127.0.0.1";
  private final HazelcastInstance hazelcast;
  private Job job;

  private Member(Arguments arguments) {
    List<String> members = List.of(arguments.text("members").split(","));
    Config config = new Config()
        .setClusterName("bench")
        .setProperty("hazelcast.phone.home.enabled", "false")
        .setProperty("hazelcast.socket.bind.any", "false")
        .setProperty("hazelcast.local.localAddress", LOOPBACK)
        .setProperty("hazelcast.initial.min.cluster.size", Integer.toString(members.size()))
        .setProperty("hazelcast.wait.seconds.before.join", "0")
        .setProperty("hazelcast.io.thread.count", "1");
    NetworkConfig network = config.getNetworkConfig().setPort((int) arguments.number("port")).setPortAutoIncrement(false);
    network.getInterfaces().setEnabled(true).addInterface(LOOPBACK);
    JoinConfig join = network.getJoin();
    join.getMulticastConfig().setEnabled(false);
    join.getAutoDetectionConfig().setEnabled(false);
    join.getTcpIpConfig().setEnabled(true).setMembers(members);
    // The members share one machine, so its cores are divided among them.
    config.getJetConfig().setEnabled(true)
        .setCooperativeThreadCount(Math.max(1, Runtime.getRuntime().availableProcessors() / members.size()));
    hazelcast = Hazelcast.newHazelcastInstance(config);
  }

  public static void main(String[] args) throws IOException {
    Arguments arguments = new Arguments(args);
    new Member(arguments).serve((int) arguments.number("control"));
  }

  @Override
  void submit(Arguments arguments) throws IOException {
    job = hazelcast.getJet().newJob(new Pipelines(arguments).build(), new JobConfig()
        .setProcessingGuarantee(ProcessingGuarantee.EXACTLY_ONCE)
        .setSnapshotIntervalMillis(1000)
        .setAutoScaling(false));
  }

  @Override
  void await() {
    job.join();
  }

  @Override
  void remove() {
    if (job.getFuture().isDone()) {
      return;
    }
    job.cancel();
    try {
      job.join();
    } catch (CancellationException expected) {
      // That is how a cancelled job ends.
    }
  }
}
