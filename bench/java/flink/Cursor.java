package bench;

import java.util.List;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.functions.source.legacy.RichParallelSourceFunction;

/**
 * A source whose place is checkpointed. It is a source function because that has a thread of its own, which can
 * emit in a tight loop and sleep to the microsecond.
 */
@SuppressWarnings("deprecation")
abstract class Cursor<T> extends RichParallelSourceFunction<T> implements CheckpointedFunction {
  private static final long serialVersionUID = 1;

  /** How many steps are done. Changed only under the checkpoint lock, as is origin. */
  long position;
  /** When a paced source's schedule began, in Unix microseconds. */
  long origin;
  volatile boolean cancelled;
  private transient ListState<Long> state;

  int subtask() {
    return getRuntimeContext().getTaskInfo().getIndexOfThisSubtask();
  }

  int subtasks() {
    return getRuntimeContext().getTaskInfo().getNumberOfParallelSubtasks();
  }

  @Override
  public void cancel() {
    cancelled = true;
  }

  @Override
  public void snapshotState(FunctionSnapshotContext context) throws Exception {
    state.update(List.of(position, origin));
  }

  @Override
  public void initializeState(FunctionInitializationContext context) throws Exception {
    state = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("cursor", Types.LONG));
    var saved = state.get().iterator();
    if (saved.hasNext()) {
      position = saved.next();
      origin = saved.next();
    }
  }
}
