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
	// Rate is the most bytes a second to send; 0, for a request that tasks are waiting on, is no limit.
	Rate int
}

// Copying is paced so that live traffic keeps the cores and the link. Commits may be waiting for a lost copy
// to be rebuilt; nothing waits for a move, a savepoint or a listing of rejects but its user.
const (
	rebuildRate = 400 << 20
	gentleRate  = 100 << 20
)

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
	size, due := 0, time.Now()
	pace := func(sent int) {
		if request.Rate == 0 {
			return
		}
		// Time that was spent otherwise is not made up for in a burst.
		if now := time.Now(); due.Before(now.Add(-time.Millisecond)) {
			due = now
		}
		if due = due.Add(time.Duration(sent) * time.Second / time.Duration(request.Rate)); time.Until(due) > time.Millisecond {
			pause(ctx, time.Until(due))
		}
	}
	send := func() {
		failed = s.send(frames, pace)
		s.Chunks, size = nil, 0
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
	if request.Rate == 0 {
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
		s, err := receiveShipment(frames, func() { silence.Reset(fetchPatience) })
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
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
		request := fetchRequest{Incarnation: j.Incarnation, Point: point, Shards: []wantedShard{{ID: id}}, Rate: gentleRate}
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
		request, begun := requests[source]
		if !begun {
			request = fetchRequest{Incarnation: j.Incarnation, Point: j.Committed, Rate: rebuildRate}
		}
		if owner == member.Node {
			request.Rate = 0
		} else if j.Move != nil {
			request.Rate = min(request.Rate, gentleRate)
		}
		request.Shards = append(request.Shards, wantedShard{id, p.store.Points(id)})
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
	p.cancelWhen(ctx, cancel, func(j *protocol.Job) bool {
		return j.Attempt != member.Job.Attempt || wanted && !j.Want.Has(id, node) || !slices.Contains(j.Recipients(id), node)
	})
	// What did not arrive is still lacking, and is asked for again.
	_ = fetch(ctx, p.node.Dial, node, request, p.write)
}
