package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// fetchRequest asks a node for the chunks that take some shards to a point. It sends those that it can.
// This one request fills a move's target, rebuilds a lost copy, mends a gap and feeds a savepoint.
type fetchRequest struct {
	Incarnation uint64
	Point       cluster.Point
	Shards      []wantedShard
	// Urgent requests, for which tasks are waiting, are not paced.
	Urgent bool
}

type wantedShard struct {
	ID   cluster.ShardID
	Have []cluster.Point
}

// A node that sends nothing for this long is given up on, and another is asked.
// Waiting tasks give it less time to take the call.
const (
	fetchPatience  = 20 * time.Second
	urgentPatience = 3 * time.Second
)

func (n *Node) serveFetch(ctx context.Context, conn net.Conn) error {
	frames := transport.NewFrames(conn, FrameLimit)
	var request fetchRequest
	if err := frames.Receive(&request); err != nil {
		return err
	}
	p, err := n.await(ctx, request.Incarnation, 0)
	if err != nil {
		return err
	}
	var s shipment
	var failed error
	size, began := 0, time.Now()
	send := func() {
		// Resting as long as the reading took leaves the core and the link to live traffic in between.
		if !request.Urgent && size >= shipmentBytes {
			pause(ctx, 2*time.Since(began))
		}
		failed = frames.Send(s)
		s.Chunks, size, began = nil, 0, time.Now()
	}
	for _, shard := range request.Shards {
		err := p.store.Read(shard.ID, request.Point, shard.Have, func(c state.Chunk) error {
			s.Chunks = append(s.Chunks, c)
			if size += len(c.Data) + 32; size >= shipmentBytes {
				send()
			}
			return failed
		})
		if failed != nil {
			return failed
		}
		if err != nil {
			p.lacks.Ring()
			p.duties.Ring()
		}
	}
	send()
	return errors.Join(failed, conn.Close())
}

func fetch(ctx context.Context, dial Dialer, node string, request fetchRequest, take func([]state.Chunk) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(fetchPatience, cancel)
	if request.Urgent {
		silence.Reset(urgentPatience)
	}
	defer silence.Stop()
	conn, frames, err := open(ctx, dial, node, transport.Fetch, request)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	silence.Reset(fetchPatience)
	for {
		var s shipment
		if err := frames.Receive(&s); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		silence.Reset(fetchPatience)
		if err := take(s.Chunks); err != nil {
			return err
		}
	}
}

// Load reads one shard at a committed point from whichever of its copies can give it.
func Load(ctx context.Context, dial Dialer, j *protocol.Job, id cluster.ShardID, point cluster.Point) (*state.Shard, error) {
	var causes []string
	for _, node := range j.Sources(id) {
		shard := state.NewShard()
		request := fetchRequest{Incarnation: j.Incarnation, Point: point, Shards: []wantedShard{{ID: id}}}
		err := fetch(ctx, dial, node, request, func(chunks []state.Chunk) error {
			for _, c := range chunks {
				if err := shard.Apply(c); err != nil {
					return err
				}
				shard.Commit(c.Point)
				shard.Tidy()
			}
			return nil
		})
		if shard.Point() == point {
			return shard, nil
		}
		if err == nil {
			err = fmt.Errorf("it does not have %s", point)
		}
		causes = append(causes, fmt.Sprintf("%s: %v", node, err))
	}
	return nil, fmt.Errorf("no copy can be read (%s)", strings.Join(causes, "; "))
}

// fetchLacking brings every shard that the node keeps to the committed point.
func (p *part) fetchLacking() {
	for tries := 0; p.ctx.Err() == nil; {
		member := p.view()
		requests := p.lacking(member, tries)
		for node, request := range requests {
			p.fetchFrom(node, member, request)
		}
		wait := forever
		if tries++; len(requests) == 0 {
			tries = 0
		} else {
			wait = min(time.Duration(tries-1)*20*time.Millisecond, time.Second)
		}
		p.lacks.Wait(p.ctx, wait)
	}
}

// lacking says what to ask of whom. Each further try goes to the next of a shard's sources.
func (p *part) lacking(member protocol.Member, tries int) map[string]fetchRequest {
	j, requests := member.Job, map[string]fetchRequest{}
	for id, owner := range j.Run.Placement.Shards {
		if !member.Lacks(id, p.store.Holds) {
			continue
		}
		sources := slices.DeleteFunc(j.Sources(id), func(node string) bool { return node == member.Node })
		if len(sources) == 0 {
			continue
		}
		source := sources[0]
		if tries%2 == 1 {
			source = sources[(tries/2+1)%len(sources)]
		}
		request := requests[source]
		request.Incarnation, request.Point = j.Incarnation, j.Committed
		request.Shards = append(request.Shards, wantedShard{id, p.store.Points(id)})
		request.Urgent = request.Urgent || owner == member.Node
		requests[source] = request
	}
	return requests
}

// fetchFrom fetches from one node, and breaks off once the record no longer counts on that node.
func (p *part) fetchFrom(node string, member protocol.Member, request fetchRequest) {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	id := request.Shards[0].ID
	wanted := member.Job.Want.Has(id, node)
	p.busy.Go(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		_ = p.changed.until(ctx, &p.mu, func() bool {
			j := p.member.Job
			return j.Attempt != member.Job.Attempt || wanted && !j.Want.Has(id, node) || !slices.Contains(j.Recipients(id), node)
		})
		cancel()
	})
	// What did not arrive is still lacking, and is asked for again.
	_ = fetch(ctx, p.node.Dial, node, request, p.write)
}
