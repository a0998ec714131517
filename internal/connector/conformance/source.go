package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Input is a source, and the system that it reads, which no other story uses.
type Input struct {
	Config connector.SourceConfig
	Host   connector.Host
	// Field holds a tuple's number, as a number or as text. It is id if empty.
	Field string
	// Send adds the tuples from one number up to another, and must not wait for the source to read them.
	// It is nil if the input holds Count tuples from the start.
	Send func(from, to int64)
	// Interrupt starts an outage, and returns what ends it. It is nil if there is no other system to fail.
	Interrupt func() (mend func())
	// Repeats lets a fault repeat tuples, and Forgets lets it lose those that were read and had not committed.
	// Either needs a Caveat in the plan.
	Repeats, Forgets bool
}

var sourceStories = []struct {
	name string
	tell func(*sourceRig)
}{
	{"undisturbed", func(r *sourceRig) {
		r.promise = Promise{}
		r.epoch()
	}},
	{"kill", func(r *sourceRig) {
		r.readSome()
		r.kill()
		r.epoch()
		r.readSome()
		r.seal()
		r.kill()
		// The last task never hears that its epoch committed.
		r.readSome()
		r.seal()
		r.commit()
		r.kill()
	}},
	{"freeze", func(r *sourceRig) {
		r.epoch()
		r.readSome()
		stale := r.freeze()
		r.send()
		r.glanceAt(r.tasks)
		r.seal()
		r.commit()
		r.acknowledge(r.tasks)
		r.send()
		r.glanceAt(stale)
		for _, task := range stale {
			task.seal(r.point.Epoch)
		}
		r.close(stale)
	}},
	{"move", func(r *sourceRig) {
		r.promise.MayVanish = nil
		r.epoch()
		r.move(1)
		r.move(1)
	}},
	{"rescale", func(r *sourceRig) {
		r.promise.MayVanish = nil
		for _, tasks := range []int{3, 2, 5, 1} {
			r.move(tasks)
		}
	}},
	{"outage", func(r *sourceRig) {
		if r.Interrupt == nil {
			r.t.Skip("there is no other system")
		}
		r.epoch()
		mend := sync.OnceFunc(r.Interrupt())
		defer mend()
		r.await(func() error {
			if r.read(r.tasks); r.tasks[0].waiting() == nil {
				return errors.New("the source does not say why it waits")
			}
			return nil
		})
		r.seal()
		r.commit()
		r.acknowledge(r.tasks)
		mend()
	}},
}

// Source runs the suite. It calls prepare once for each story.
func Source(t *testing.T, prepare func(*testing.T) Input) {
	for _, story := range sourceStories {
		t.Run(story.name, func(t *testing.T) { tellSource(t, prepare(t), story.tell) })
	}
}

func tellSource(t testing.TB, in Input, tell func(*sourceRig)) {
	r := &sourceRig{vertex: newVertex(t), Input: in, undone: map[int64]bool{}}
	r.Field = cmp.Or(r.Field, "id")
	if r.bind(); (in.Repeats || in.Forgets) && r.plan.Caveat == "" {
		t.Fatal("the source falls short of exactly-once, and its plan has no Caveat")
	}
	if in.Repeats {
		r.promise.MayRepeat = always
	}
	if in.Forgets {
		r.promise.MayVanish = func(id int64) bool { return r.undone[id] }
	}
	defer func() { r.close(r.opened) }()
	r.open(1)
	tell(r)
	r.finish()
}

type sourceRig struct {
	vertex
	Input
	promise       Promise
	plan          *connector.SourcePlan
	shards        []*state.Shard
	tasks, opened []*sourceTask
	sent          int64
	// got holds what was emitted and not undone. The first sealed of it is before a barrier, and safe has committed.
	got          []int64
	sealed, safe int
	undone       map[int64]bool
}

type sourceTask struct {
	status
	connector.Source
	shards       []*state.Shard
	ended, stale bool
}

func (r *sourceRig) bind() {
	var err error
	r.plan, err = r.Config.Bind(connector.Use{Pinned: true, Needs: tuple.Needs{r.Field: true}, Tries: 3})
	r.must(err)
}

func (r *sourceRig) open(tasks int) {
	r.shards, r.tasks = r.restore(r.plan.Shards), nil
	tasks = min(tasks, r.plan.Shards)
	for index := range tasks {
		task := &sourceTask{shards: make([]*state.Shard, len(r.shards)), ended: true}
		for i, shard := range r.shards {
			if i%tasks == index && shard.Watermark != tuple.EndOfTime {
				task.shards[i], task.ended = shard, false
			}
		}
		task.begin(r.t)
		if task.Source = (connector.Splitless{Finite: true}); !task.ended {
			var err error
			task.Source, err = r.plan.Open(connector.SourceEnv{
				Identity: r.identity, Context: task.ctx, Host: r.Host, Shards: slices.Clone(task.shards), Started: r.started,
				Emit: func(b *tuple.Batch) { r.emitted(task, b) }, Wake: func() {}, Waiting: task.setWaiting, Epochs: true,
				Reject: func(reject tuple.Reject) { r.t.Errorf("%q was rejected: %s", reject.Raw, reject.Cause) },
			})
			r.must(err)
		}
		r.tasks, r.opened = append(r.tasks, task), append(r.opened, task)
	}
}

func (r *sourceRig) emitted(task *sourceTask, b *tuple.Batch) {
	for row := range b.Len {
		cell := b.Columns[r.plan.Out.Schema.Index(r.Field)].Value(row)
		if id, isNumber := tuple.AsFloat(cell); !isNumber {
			r.t.Errorf("%s is %q, which is no number", r.Field, tuple.AppendText(nil, cell))
		} else if task.stale {
			r.undone[int64(id)] = true
		} else {
			r.got = append(r.got, int64(id))
		}
	}
}

func (r *sourceRig) send() {
	if r.Send != nil && r.sent < Count {
		r.Send(r.sent, r.sent+round)
	}
	r.sent = min(r.sent+round, Count)
}

// read gives each task one turn, with a limit that divides nothing evenly, and reports whether all have ended.
func (r *sourceRig) read(tasks []*sourceTask) (ended bool) {
	ended = true
	for _, task := range tasks {
		if !task.ended {
			progress, err := task.Read(23)
			if !task.stale {
				r.must(err)
			}
			task.ended = err != nil || progress.Watermark == tuple.EndOfTime
		}
		ended = ended && task.ended
	}
	return ended
}

// readSome sends more, and stops reading part of the way through it. It asks for no more than one tuple, since a
// source may hold the rest back until a commit.
func (r *sourceRig) readSome() {
	r.send()
	before := len(r.got)
	r.await(func() error {
		if r.read(r.tasks) || len(r.got) > before {
			return nil
		}
		return errors.Join(errors.New("the source emits nothing"), r.tasks[0].waiting())
	})
	r.read(r.tasks)
}

// glanceAt reads tasks that may have nothing to give.
func (r *sourceRig) glanceAt(tasks []*sourceTask) {
	for range 5 {
		if r.read(tasks) {
			return
		}
		time.Sleep(glance / 5)
	}
}

func (task *sourceTask) seal(epoch uint64) {
	task.Save()
	if source, listens := task.Source.(connector.Acknowledger); listens {
		source.Sealed(epoch)
	}
	for _, shard := range task.shards {
		if shard != nil && task.ended {
			shard.Watermark = tuple.EndOfTime
		}
	}
}

func (r *sourceRig) seal() {
	for _, task := range r.tasks {
		task.seal(r.point.Epoch + 1)
	}
	r.cut(r.shards)
	r.sealed = len(r.got)
}

func (r *sourceRig) commit() { r.committed, r.safe = len(r.deltas), r.sealed }

func (r *sourceRig) acknowledge(tasks []*sourceTask) {
	for _, task := range tasks {
		if source, listens := task.Source.(connector.Acknowledger); listens {
			source.Committed(uint64(r.committed))
		}
	}
}

func (r *sourceRig) epoch() {
	r.readSome()
	r.seal()
	r.commit()
	r.acknowledge(r.tasks)
}

func (r *sourceRig) close(tasks []*sourceTask) {
	for _, task := range tasks {
		if task.cancel(); task.Source != nil {
			closer := io.Closer(task.Source)
			task.Source = nil
			if err := closer.Close(); err != nil && !task.stale {
				r.t.Errorf("closing the source: %v", err)
			}
		}
	}
}

// freeze starts another attempt from the last commit, and returns the tasks of the old one, which are still open.
func (r *sourceRig) freeze() (stale []*sourceTask) {
	stale = r.tasks
	for _, task := range stale {
		task.stale = true
	}
	for _, id := range r.got[r.safe:] {
		r.undone[id] = true
	}
	r.got, r.sealed = r.got[:r.safe], r.safe
	r.rewind()
	// What a forgetful source has yet to emit lives in its plan.
	if !r.Forgets {
		r.bind()
	}
	r.open(len(stale))
	r.acknowledge(r.tasks)
	return stale
}

func (r *sourceRig) kill() {
	r.close(r.tasks)
	r.freeze()
}

// move opens the new tasks, and has them read, before the switch commits and the old ones close.
func (r *sourceRig) move(tasks int) {
	r.readSome()
	r.seal()
	old := r.tasks
	r.open(tasks)
	r.read(r.tasks)
	r.commit()
	r.acknowledge(slices.Concat(old, r.tasks))
	r.close(old)
}

// finish reads all that is left, and then a little more, in which a repeat would show.
func (r *sourceRig) finish() {
	for r.sent < Count {
		r.send()
	}
	complete := Promise{MayRepeat: always, MayVanish: r.promise.MayVanish}
	r.await(func() error {
		ended := false
		for before := -1; !ended && len(r.got) > before && len(r.got) < 100*Count; {
			before, ended = len(r.got), r.read(r.tasks)
		}
		r.seal()
		r.commit()
		r.acknowledge(r.tasks)
		if err := complete.Check(r.got, Count); !ended {
			if err == nil && r.plan.Out.Finite {
				return errors.New("the finite input does not end")
			}
			return errors.Join(err, r.stillWaiting())
		}
		return nil
	})
	r.glanceAt(r.tasks)
	r.must(r.promise.Check(r.got, Count))
}

func (r *sourceRig) stillWaiting() error {
	for _, task := range r.tasks {
		if cause := task.waiting(); cause != nil {
			return fmt.Errorf("the source says that it waits: %w", cause)
		}
	}
	return nil
}
