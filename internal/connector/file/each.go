package file

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// eachNodes is how many nodes a source can read on, since each has a shard of its own.
const eachNodes = 256

// homeNote names the node whose files a shard's offsets are in.
const homeNote = "home"

// placeFields say where a tuple was read.
var placeFields = []string{"_node", "_domain", "_path"}

// bindEach wraps the plan of the same source on one node. That uses only shard 0, which each node is given its own for.
func (c *Source) bindEach(use connector.Use) (*connector.SourcePlan, error) {
	switch {
	case len(c.Each) == 0:
		return nil, &job.KeyError{Key: "each", Cause: "it names no label", Fix: "write {role: web} for agents with --label role=web"}
	case c.Shared || use.Pinned:
		return nil, &job.KeyError{Key: "each", Cause: "the files are on each of several nodes", Fix: "remove shared and node"}
	}
	local, later := *c, use.Needs
	local.Each, local.Shared = nil, true
	if use.Ordered, use.Needs = true, later.Without(placeFields...); later.Has("_path") {
		use.Needs[tuple.Origin] = true
	}
	one, err := local.Bind(use)
	if err != nil {
		return nil, err
	}
	plan := &connector.SourcePlan{Out: one.Out, Shards: eachNodes, Serial: true, Signature: "each " + one.Signature}
	labels := map[string]string{}
	for _, label := range c.Each {
		labels[label.Key] = label.Value
	}
	if use.Setting == connector.Cluster {
		plan.Each, plan.Serial = labels, false
	}
	plan.Out.Fields, plan.Out.Schema = slices.Concat(one.Out.Fields, placeFields), slices.Clone(one.Out.Schema)
	var added []int
	for i, name := range placeFields {
		if slices.Contains(one.Out.Fields, name) {
			return nil, &job.KeyError{Key: "fields." + name, Cause: "each adds this field itself", Fix: "remove it"}
		}
		if later.Has(name) {
			plan.Out.Schema, added = append(plan.Out.Schema, tuple.Field{Name: name, Kind: tuple.String, Written: true}), append(added, i)
		}
	}
	plan.Open = func(env connector.SourceEnv) (connector.Source, error) {
		t := &homebound{env: env, added: added, origin: one.Out.Schema.Index(tuple.Origin), finite: one.Out.Finite}
		return t, t.open(one, plan.Each)
	}
	return plan, nil
}

// homebound is the task that reads one node's files, and keeps the shards of absent nodes as they are.
type homebound struct {
	connector.Source
	env          connector.SourceEnv
	node, domain string
	finite       bool
	// awaits is set if finite input cannot end in this run, since some of it is on an absent node.
	awaits bool

	// added lists the place fields that are needed, and origin is the column that has the path, or -1.
	added   []int
	origin  int
	places  [3]tuple.Column
	origins tuple.Column
	text    []byte
	batch   tuple.Batch
}

// open opens the node's own files. labels is nil in a single process, which reads as if it had them.
func (t *homebound) open(one *connector.SourcePlan, labels map[string]string) (err error) {
	self := t.env.Host.Node
	t.node, t.domain, t.Source = cmp.Or(self.Name, "local"), cmp.Or(self.Domain, "local"), connector.Splitless{Finite: t.finite}
	home := 0
	if labels != nil {
		if home = slices.Index(t.env.Homes, self.Name); !self.Labelled(labels) {
			home = -1
		}
		t.noteAbsent(home, labels)
	}
	if home < 0 || t.env.Shards[home] == nil {
		return nil
	}
	env := t.env
	env.Shards = make([]*state.Shard, one.Shards)
	env.Shards[0], env.Emit, env.Reject = t.claim(t.env.Shards[home]), t.emit, t.reject
	t.Source, err = one.Open(env)
	return err
}

// claim empties a shard that was a node's that has left the cluster.
func (t *homebound) claim(shard *state.Shard) *state.Shard {
	if before := shard.Note(homeNote); before != nil && string(before) != t.node {
		shard.Drop(state.TableID{})
		shard.Drop(cursors)
	}
	shard.SetNote(homeNote, []byte(t.node))
	return shard
}

func (t *homebound) noteAbsent(home int, labels map[string]string) {
	var absent []string
	for i, node := range t.env.Homes {
		if i != home && node != "" && t.env.Shards[i] != nil {
			absent = append(absent, node)
		}
	}
	switch {
	case absent != nil && t.finite:
		t.awaits = true
		t.env.Waiting(fmt.Errorf("%s cannot end before it has read the files on %s", t.env.Vertex, strings.Join(absent, ", ")))
	case home < 0:
		t.awaits = t.finite && len(t.env.Homes) == 0
		var wanted []string
		for name, value := range labels {
			wanted = append(wanted, name+"="+value)
		}
		slices.Sort(wanted)
		t.env.Waiting(fmt.Errorf("%s has no node to read on; start an agent with --label %s", t.env.Vertex, strings.Join(wanted, " --label ")))
	}
}

func (t *homebound) Read(limit int) (connector.Progress, error) {
	progress, err := t.Source.Read(limit)
	if t.awaits {
		if progress.Watermark == tuple.EndOfTime {
			progress.Next = time.Now().Add(time.Hour)
		}
		progress.Watermark = tuple.StartOfTime
	}
	return progress, err
}

// emit adds the place fields to a batch, whose rows are all of one file, and names the node in their origin.
func (t *homebound) emit(b *tuple.Batch) {
	if b.Len == 0 {
		return
	}
	t.batch.Len, t.batch.Columns = b.Len, append(t.batch.Columns[:0], b.Columns...)
	t.text = append(append(append(t.text[:0], t.domain...), t.node...), ':')
	domain, origin := len(t.domain), len(t.text)
	if t.origin >= 0 {
		t.text = append(t.text, b.Columns[t.origin].Bytes(0)...)
		t.batch.Columns[t.origin] = repeated(&t.origins, t.text[domain:], b.Len)
	}
	values := [...][]byte{t.text[domain : origin-1], t.text[:domain], t.text[origin:]}
	for _, i := range t.added {
		t.batch.Columns = append(t.batch.Columns, repeated(&t.places[i], values[i], b.Len))
	}
	t.env.Emit(&t.batch)
}

func repeated(column *tuple.Column, text []byte, rows int) tuple.Column {
	column.Reset()
	column.Repeat(tuple.OfText(text), rows)
	return *column
}

func (t *homebound) reject(r tuple.Reject) {
	r.Origin = t.node + ":" + r.Origin
	t.env.Reject(r)
}
