package conformance

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Output is a sink, and the system that it writes to, which no other story uses.
type Output struct {
	Config connector.SinkConfig
	Host   connector.Host
	// Read returns the id of every tuple that a reader of the system can see, in any order. It may lag.
	Read func() []int64
	// Interrupt starts an outage, and returns what ends it. It is nil if there is no other system to fail.
	Interrupt func() (mend func())
}

// Stream is what a sink is given: one field, id, an integer.
var Stream = tuple.Stream{Schema: tuple.Schema{{Name: "id", Kind: tuple.Int, Written: true}}, Fields: []string{"id"}}

var sinkStories = []struct {
	name string
	tell func(*sinkRig)
}{
	{"undisturbed", func(r *sinkRig) {
		r.promise = Promise{}
		r.epoch(0)
		r.epoch(round)
		r.feed(round)
		if r.seal(); r.holds {
			r.expect(round)
		}
		r.commit()
		r.publish(r.tasks[0], r.pending)
	}},
	{"without epochs", func(r *sinkRig) { r.promise, r.holds = Promise{}, false }},
	{"kill", func(r *sinkRig) {
		r.feed(round)
		r.seal()
		r.kill()
		r.epoch(round)
		// Each of these commits, and then dies with none, some or all of its output published.
		for published := range 3 {
			r.feed(round / 2)
			r.feed(round / 2)
			r.seal()
			r.commit()
			r.publish(r.tasks[0], r.pending[:max(len(r.pending)-2+published, 0)])
			r.feed(round / 2)
			r.kill()
		}
	}},
	{"freeze", func(r *sinkRig) {
		r.epoch(round)
		r.feed(round)
		r.seal()
		r.commit()
		stale, pieces, fed := r.tasks[0], slices.Clone(r.pending), r.fed
		unopened := r.restore(1)[0]
		r.freeze()
		r.epoch(round)
		r.wake(stale, pieces, fed)
		r.epoch(round)
		// This one froze before it had opened the sink.
		if late, err := r.openTask(unopened); err == nil {
			r.wake(late, pieces, fed)
		}
	}},
	{"move", func(r *sinkRig) {
		r.promise = Promise{}
		r.epoch(round)
		r.move(1)
		r.move(1)
	}},
	{"rescale", func(r *sinkRig) {
		if r.promise = (Promise{}); r.plan.Single {
			r.t.Skip("the sink always has one task")
		}
		for _, tasks := range []int{3, 2, 1} {
			r.move(tasks)
		}
	}},
	{"outage", func(r *sinkRig) {
		if r.Interrupt == nil {
			r.t.Skip("there is no other system")
		}
		r.epoch(round)
		r.expect(round)
		task, mend := r.tasks[0], sync.OnceFunc(r.Interrupt())
		defer mend()
		output, done := r.encode(task, r.fed, round), make(chan error, 1)
		go func() { done <- r.deliver(task, []piece{{r.end, output}}) }()
		r.await(func() error {
			if len(done) > 0 {
				r.t.Fatalf("the sink did not sit the outage out, and returned %v", <-done)
			} else if task.waiting() == nil {
				return errors.New("the sink does not say why it waits")
			}
			return nil
		})
		mend()
		r.must(<-done)
		r.fed, r.end = r.fed+round, r.end+int64(len(output))
	}},
}

// Sink runs the suite. It calls prepare once for each story. The sink's plan says what it promises.
func Sink(t *testing.T, prepare func(*testing.T) Output) {
	for _, story := range sinkStories {
		t.Run(story.name, func(t *testing.T) { tellSink(t, prepare(t), story.tell) })
	}
}

func tellSink(t testing.TB, out Output, tell func(*sinkRig)) {
	r := &sinkRig{vertex: newVertex(t), Output: out}
	defer func() { r.close(r.opened) }()
	r.open(1)
	if r.holds = r.plan.ExactlyOnce; !r.holds {
		r.promise.MayRepeat = always
	}
	tell(r)
	r.epoch(Count - r.fed)
	r.expect(Count)
	if cause := r.tasks[0].waiting(); cause != nil {
		t.Errorf("the sink still says that it waits: %v", cause)
	}
	if r.holds {
		if published, err := r.tasks[0].Sink.(connector.Publisher).Published(); published != r.end || err != nil {
			t.Errorf("%d bytes were published, and Published says %d, %v", r.end, published, err)
		}
	}
}

type piece struct {
	offset int64
	output []byte
}

// backlog is how far a sink's input and output have come, with the output that is kept to be published.
type backlog struct {
	fed, end int64
	pending  []piece
}

type sinkRig struct {
	vertex
	Output
	promise Promise
	plan    *connector.SinkPlan
	// holds is set if output waits for its commit.
	holds         bool
	shard         *state.Shard
	tasks, opened []*sinkTask
	backlog
	sealed, safe backlog
}

type sinkTask struct {
	status
	connector.Sink
}

func (r *sinkRig) open(tasks int) {
	var err error
	r.plan, err = r.Config.Bind(Stream, connector.Use{Pinned: true, Tries: 3})
	r.must(err)
	r.shard, r.tasks = r.restore(1)[0], nil
	for range tasks {
		task, err := r.openTask(r.shard)
		r.must(err)
		r.tasks = append(r.tasks, task)
	}
}

func (r *sinkRig) openTask(shard *state.Shard) (task *sinkTask, err error) {
	task = &sinkTask{}
	if task.begin(r.t); !r.plan.Single {
		shard = nil
	}
	task.Sink, err = r.plan.Open(connector.SinkEnv{
		Identity: r.identity, Context: task.ctx, Host: r.Host, Shard: shard, Waiting: task.setWaiting,
		Reject: func(reject tuple.Reject) { r.t.Errorf("%q was rejected: %s", reject.Raw, reject.Cause) },
	})
	if err == nil {
		r.opened = append(r.opened, task)
	}
	return task, err
}

func (r *sinkRig) encode(task *sinkTask, from, count int64) []byte {
	b := tuple.NewBatch(1)
	for b.Len = 0; b.Len < int(count); b.Len++ {
		b.Columns[0].Append(tuple.OfInt(from + int64(b.Len)))
	}
	return task.Encode(nil, b)
}

// feed shares more tuples among the tasks.
func (r *sinkRig) feed(count int64) {
	for i, task := range r.tasks {
		share := count / int64(len(r.tasks)-i)
		if share == 0 {
			continue
		}
		output := r.encode(task, r.fed, share)
		if r.fed, count = r.fed+share, count-share; r.holds {
			r.pending, r.end = append(slices.Clip(r.pending), piece{r.end, output}), r.end+int64(len(output))
		} else {
			r.must(task.Write(output))
		}
	}
}

func (r *sinkRig) seal() {
	for _, task := range r.tasks {
		if !r.holds {
			r.must(task.Sync())
		}
	}
	r.cut([]*state.Shard{r.shard})
	r.sealed = r.backlog
}

func (r *sinkRig) commit() { r.committed, r.safe = len(r.deltas), r.sealed }

func (r *sinkRig) deliver(task *sinkTask, pieces []piece) (err error) {
	for _, p := range pieces {
		if r.holds {
			err = task.Sink.(connector.Publisher).Publish(p.offset, p.output)
		} else {
			err = task.Write(p.output)
		}
		if err != nil {
			return err
		}
	}
	return task.Sync()
}

// publish puts out the first of the pending pieces. They stay in the committed state until the next epoch.
func (r *sinkRig) publish(task *sinkTask, pieces []piece) {
	if r.holds && r.end == 0 && r.committed > 0 {
		r.must(r.deliver(task, []piece{{}}))
	} else if len(pieces) > 0 {
		r.must(r.deliver(task, pieces))
		r.pending = r.pending[len(pieces):]
	}
}

func (r *sinkRig) epoch(count int64) {
	r.feed(count)
	r.seal()
	r.commit()
	r.publish(r.tasks[0], r.pending)
}

func (r *sinkRig) close(tasks []*sinkTask) {
	for _, task := range tasks {
		if task.cancel(); task.Sink != nil {
			_ = task.Close()
			task.Sink = nil
		}
	}
}

// freeze starts another attempt from the last commit, and leaves the old tasks open.
func (r *sinkRig) freeze() {
	r.rewind()
	r.backlog = r.safe
	r.open(len(r.tasks))
	r.publish(r.tasks[0], r.pending)
}

func (r *sinkRig) kill() {
	r.close(r.tasks)
	r.freeze()
}

// wake lets a task of an old attempt carry on. It may fail, or wait until it is stopped, but it must do no harm.
func (r *sinkRig) wake(stale *sinkTask, pieces []piece, fed int64) {
	if !r.holds {
		pieces = []piece{{output: r.encode(stale, fed, round)}}
	}
	defer time.AfterFunc(40*glance, stale.cancel).Stop()
	_ = r.deliver(stale, pieces)
	r.close([]*sinkTask{stale})
}

// move has the new tasks publish what the old ones sealed.
func (r *sinkRig) move(tasks int) {
	r.feed(round)
	r.seal()
	old := r.tasks
	r.open(tasks)
	r.commit()
	r.publish(r.tasks[0], r.pending)
	r.close(old)
}

// expect waits until the tuples below count can be seen, and checks that nothing else can.
func (r *sinkRig) expect(count int64) {
	var got []int64
	r.await(func() error {
		got = r.Read()
		// Only a loss can be mended by waiting.
		r.must(Promise{MayRepeat: r.promise.MayRepeat, MayVanish: always}.Check(got, count))
		if err := r.promise.Check(got, count); err != nil {
			return fmt.Errorf("after %d epochs: %w", r.committed, err)
		}
		return nil
	})
}
