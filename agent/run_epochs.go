package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/agent/leader"
	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/monitor"
)

// runWithEpochs runs a cluster of one: the same leader and node as an agent's, with a file in place of Raft
// and pipes in place of the mesh.
func runWithEpochs(ctx context.Context, o RunOptions, self cluster.Node, host connector.Host, result *RunResult) error {
	unlock, err := lockDataDir(o.DataDir)
	if err != nil {
		return err
	}
	defer unlock()
	log, err := openFileLog(filepath.Join(o.DataDir, "run.state"))
	if err != nil {
		return err
	}
	// Whatever was running when the last process ended stays still until it is asked for.
	for _, j := range log.State().Jobs {
		if !j.Phase.AtRest() || j.Goal == protocol.Running {
			rest := protocol.Command{Rest: &protocol.Rest{Phase: protocol.Paused, Cause: "its process ended"}}
			if err := log.Apply(ctx, *j.Stamp(rest, time.Now())); err != nil {
				return err
			}
		}
	}
	self.Boot = rand.Uint64()
	mesh := newPipes()
	node := migrate.NewNode(migrate.Config{
		Name: self.Name, Boot: self.Boot, Dir: filepath.Join(o.DataDir, "run.copies"), Host: host,
		Setting: connector.OneProcess, Cores: self.Cores, Dial: mesh.dial, Listen: mesh.listen, Rejected: o.Reject,
		MemoryLimit: int64(monitor.MemoryLimit()) / 10 * 7, UncommittedLimit: DefaultUncommittedLimit,
	})
	lead := leader.New(leader.Config{
		Name: self.Name, Log: log, Members: func() []cluster.Node { return []cluster.Node{self} },
		Dial: mesh.dial, Setting: connector.OneProcess, Files: host.Files,
	})
	running, stop := context.WithCancel(ctx)
	var busy sync.WaitGroup
	defer func() {
		// After a second Ctrl-C nothing is waited for: the epochs on disk are enough.
		if stop(); ctx.Err() == nil {
			busy.Wait()
		}
	}()
	busy.Go(func() { node.Run(running) })
	busy.Go(func() { lead.Run(running) })
	if j := log.State().Jobs[o.Job.Name]; j == nil || j.Phase != protocol.Finished || string(j.Run.Program.Spec) != string(o.Job.Encode()) {
		for err = leader.ErrNotLeading; errors.Is(err, leader.ErrNotLeading) && ctx.Err() == nil; time.Sleep(time.Millisecond) {
			_, err = lead.Submit(ctx, leader.Submission{Job: o.Job})
		}
		if err != nil {
			return err
		}
	}
	return awaitRest(ctx, o, log, lead, result)
}

func awaitRest(ctx context.Context, o RunOptions, log *fileLog, lead *leader.Leader, result *RunResult) error {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		j := log.State().Jobs[o.Job.Name]
		if result.Rejected = j.Rejected; j.Phase.AtRest() {
			if result.Interrupted = j.Phase != protocol.Finished; j.Cause != "" {
				return errors.New(j.Cause)
			}
			o.doubts.review(lead.Progress(j.Name).Flows, true)
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-log.failed:
			return err
		case <-log.changed:
		case <-o.Interrupt:
			o.Interrupt = nil
			if err := lead.SetGoal(ctx, j.Name, protocol.Stopped); err != nil {
				return err
			}
		case <-ticker.C:
			progress := lead.Progress(j.Name)
			o.report(progress.Flows, progress.Waiting)
		}
	}
}

// pipes is a mesh of one node.
type pipes map[transport.Service]*pipeListener

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func newPipes() pipes {
	p := pipes{}
	for _, s := range []transport.Service{transport.Control, transport.Data, transport.Copy, transport.Fetch, transport.Tap} {
		p[s] = &pipeListener{make(chan net.Conn), make(chan struct{})}
	}
	return p
}

func (p pipes) listen(s transport.Service) net.Listener { return p[s] }

func (p pipes) dial(ctx context.Context, _ string, s transport.Service) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p[s].conns <- far:
		return near, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { close(l.closed); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: localNode} }
