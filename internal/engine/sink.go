package engine

import (
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// delivery takes a sink's output to its destination: at once, or after the commit.
type delivery struct {
	task *task
	sink connector.Sink
	// publisher is nil if output is written at once.
	publisher connector.Publisher
	pending
	encoded  []byte
	unsynced bool
	sealed   []sealedEpoch
	// begun is set once this task has published or synced, if only nothing.
	begun bool
}

// sealedEpoch is an epoch whose output, up to end, may be published once it commits. Its state has none before start.
type sealedEpoch struct {
	epoch      uint64
	start, end int64
}

func (t *task) openSink() error {
	e, err := t.takeEndpoint()
	if err != nil {
		return err
	}
	run, d := t.loop.owner, &delivery{task: t}
	if len(t.shards) > 0 {
		d.shard = t.shards[0]
	}
	if e.Closer == nil {
		sink, err := t.vertex.Sink.Open(connector.SinkEnv{
			Context: e.ctx, Host: run.Host, Transient: run.Keeper == nil, Shard: d.shard, Reject: e.reject,
			Identity: t.identity(), Waiting: e.waiting,
		})
		if err != nil {
			return err
		}
		e.Closer = sink
	}
	d.sink = e.Closer.(connector.Sink)
	if t.vertex.Sink.ExactlyOnce && run.Keeper != nil {
		d.publisher = d.sink.(connector.Publisher)
		if end := connector.SavedNumber(d.shard, connector.SealedNote, -1); end >= 0 {
			d.end = end
			d.sealed = []sealedEpoch{{d.shard.Point().Epoch, d.start(), d.end}}
		}
	}
	t.operator, t.sink = d, d
	// Output that no epoch of this job has sealed came from a savepoint.
	if d.end > 0 && d.shard.Point().Epoch == 0 {
		return d.checkRestored()
	}
	if run.Rewound && d.publisher != nil && connector.HasMarker(d.shard) {
		return d.passForgotten()
	}
	return nil
}

// passForgotten has new output follow that of forgotten epochs. At the same offsets it would be skipped as a repeat,
// though it need not be the same tuples.
func (d *delivery) passForgotten() error {
	published, err := d.publisher.Published()
	if err == nil && published > d.end {
		d.skipTo(published)
	}
	return err
}

// unpublished is how much output waits for a commit, before compression. The task need not be a sink's.
func (d *delivery) unpublished() int {
	if d == nil || d.publisher == nil {
		return 0
	}
	return int(d.end - d.start())
}

// owesRejects reports whether the task, which need not be a sink's, holds output that may yet be refused.
// Its rejects, and so the job, go on for one more epoch after such output is published.
func (d *delivery) owesRejects() bool {
	if d == nil {
		return false
	}
	_, refuses := d.publisher.(connector.Refuser)
	return refuses && (len(d.encoded) > 0 || d.start() < d.end)
}

// checkRestored refuses a destination that is not as the savepoint left it. Going on would write over
// what the saved job published later, or leave a hole.
func (d *delivery) checkRestored() error {
	published, err := d.publisher.Published()
	if err == nil && (published < d.start() || published > d.end) {
		err = connector.Fail(fmt.Errorf("its destination has %d bytes, and the savepoint was taken at %d; delete the job, "+
			"and submit it with another destination or with --drop-state %s, or cut a file to that length",
			published, d.end, d.task.vertex.Name))
	}
	return err
}

func (d *delivery) Process(b *tuple.Batch) {
	d.task.offer(b)
	d.encoded = d.sink.Encode(d.encoded, b)
	switch {
	case len(d.encoded) < pieceBytes:
	case d.publisher != nil:
		d.store()
	default:
		d.task.loop.wait(d.write)
	}
}

func (d *delivery) write() {
	if d.publisher == nil && len(d.encoded) > 0 {
		// Once the run has failed or been stopped, the tuples that reach here may have gaps.
		if d.task.loop.owner.ctx.Err() == nil {
			began := time.Now()
			if d.task.fail(d.sink.Write(d.encoded)); d.task.vertex.Sink.Batches {
				d.task.loop.pace.excuse(time.Since(began))
			}
		}
		d.encoded, d.unsynced = d.encoded[:0], true
	}
}

// takeUnsynced reports whether output that was written at once must be synced before a barrier is acknowledged.
func (d *delivery) takeUnsynced() bool {
	if d.publisher != nil || !d.unsynced && d.begun {
		return false
	}
	d.unsynced, d.begun = false, true
	return true
}

func (d *delivery) store() {
	if len(d.encoded) > 0 {
		d.add(d.encoded)
		d.encoded = d.encoded[:0]
	}
}

// seal ends an epoch's output.
func (d *delivery) seal(epoch uint64) {
	if d.publisher != nil {
		d.store()
		connector.SaveNumber(d.shard, connector.SealedNote, d.end)
		d.sealed = append(d.sealed, sealedEpoch{epoch, d.start(), d.end})
	}
}

// publish puts out what has committed, and lets go of it once the destination has synced it.
func (d *delivery) publish(committed uint64) {
	end := int64(-1)
	for ; len(d.sealed) > 0 && d.sealed[0].epoch <= committed; d.sealed = d.sealed[1:] {
		end = d.sealed[0].end
		if refuser, refuses := d.publisher.(connector.Refuser); refuses {
			refuser.Forget(d.sealed[0].start)
		}
	}
	var published []state.TableID
	var err error
	if end >= 0 {
		published, err = d.before(end, d.publisher.Publish)
	}
	if end == 0 && !d.begun {
		err = d.publisher.Publish(0, nil)
	} else if len(published) == 0 && err == nil {
		return
	}
	if d.begun = true; err == nil {
		err = d.sink.Sync()
	}
	if err != nil {
		d.task.fail(err)
		return
	}
	owed := d.owesRejects()
	for _, id := range published {
		d.shard.Drop(id)
	}
	if owed && !d.owesRejects() && d.task.watermark == tuple.EndOfTime {
		d.task.rejects.emit()
		d.task.rejects.end()
	}
}
