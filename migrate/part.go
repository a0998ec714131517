package migrate

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/state/store"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// part is one node's part in one job. Its goroutines each keep one thing in line with the newest record:
// the runs and the report, the disk, the copies that are lacking, the standbys, and the folding.
type part struct {
	node   *Node
	ctx    context.Context
	cancel context.CancelFunc
	busy   sync.WaitGroup
	ended  chan struct{}
	// Each bell wakes the goroutine that looks after its namesake.
	duties, disk, lacks, standbys, folds Bell

	mu      sync.Mutex
	changed broadcast
	member  protocol.Member
	// store is nil until it is open, and never changes afterwards.
	store *store.Store

	runs     runs
	taps     engine.Taps
	replicas map[cluster.ShardID]*replica
	// switched is the newest Switch barrier heard of, and switchedAt when that was.
	switched   cluster.Point
	switchedAt time.Time

	// cuts holds this node's deltas of the epoch in flight, in case they must be sent again.
	cuts     []state.Chunk
	couriers map[string]*courier
	// unwritten waits for the disk, and refused is what the disk last failed to take.
	unwritten, refused []state.Chunk
	diskError          string

	problem  string
	exported *protocol.Outcome
	// exporting is the id of the last savepoint begun here.
	exporting uint64
	// reported is the last report, less its counters.
	reported   protocol.Report
	reportedAt time.Time
}

func newPart(ctx context.Context, n *Node, job *protocol.Job) *part {
	p := &part{
		node: n, ended: make(chan struct{}), member: protocol.Member{Node: n.Name, Boot: n.Boot, Job: job},
		duties: NewBell(), disk: NewBell(), lacks: NewBell(), standbys: NewBell(), folds: NewBell(),
		replicas: map[cluster.ShardID]*replica{}, couriers: map[string]*courier{},
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	return p
}

// Reports are sent when they change, and at this interval for the sake of their counters.
const reportInterval = time.Second

// run does the part's work until it is cancelled. If set, earlier is closed once the job's old folder is gone.
func (p *part) run(earlier <-chan struct{}) {
	defer close(p.ended)
	if earlier != nil {
		<-earlier
	}
	if p.openStore() {
		for _, work := range []func(){p.writeCopies, p.fetchLacking, p.keepStandbys, p.foldCopies} {
			p.busy.Go(work)
		}
		for p.attend(); p.duties.Wait(p.ctx, reportInterval); {
			p.attend()
		}
	}
	p.mu.Lock()
	p.stopRuns(nil)
	p.changed.signal()
	p.mu.Unlock()
	p.busy.Wait()
	if p.store != nil {
		_ = p.store.Close()
	}
}

func (p *part) openStore() bool {
	for {
		opened, err := store.Open(p.node.jobDir(p.view().Job.Incarnation))
		if err == nil {
			if damage := opened.Damage(); damage != nil {
				slog.Warn("some copies are damaged, and will be fetched again", "job", p.view().Job.Name, "cause", damage)
			}
			p.mu.Lock()
			defer p.mu.Unlock()
			p.store = opened
			p.changed.signal()
			return true
		}
		member := p.view()
		report := member.Report(nowhere, nowhere)
		report.Problem = "cannot open the job's copies: " + err.Error() + "; put that right, then resume"
		if p.node.report(report); !p.duties.Wait(p.ctx, reportInterval) {
			return false
		}
	}
}

func nowhere(cluster.ShardID, cluster.Point) bool { return false }

// view returns the member with the newest record, to be used without the lock.
func (p *part) view() protocol.Member {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.member
}

// cancelWhen ends a context once the record calls for that.
func (p *part) cancelWhen(ctx context.Context, cancel context.CancelFunc, over func(*protocol.Job) bool) {
	p.busy.Go(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		_ = p.changed.until(ctx, &p.mu, func() bool { return over(p.member.Job) })
		cancel()
	})
}

// learn takes a record from the leader. It must be quick.
func (p *part) learn(job *protocol.Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.member.Job
	if !p.member.Learn(job) {
		return
	}
	if job.Attempt != old.Attempt {
		p.problem, p.diskError, p.refused, p.runs.flows = "", "", nil, nil
	}
	if job.Switching() {
		p.hearSwitch(job.Barrier.Point)
	}
	p.redirectCuts(old)
	p.changed.signal()
	for _, bell := range []Bell{p.duties, p.lacks, p.standbys, p.folds} {
		bell.Ring()
	}
}

func (p *part) hearSwitch(point cluster.Point) {
	if point.After(p.switched) {
		p.switched, p.switchedAt = point, time.Now()
		p.changed.signal()
	}
}

// attend starts and stops what the record asks for, and reports.
func (p *part) attend() {
	p.mu.Lock()
	p.followRuns()
	p.followExport()
	// Deleting under the lock keeps it in step with the reports: none may claim a copy that is about to go.
	p.store.Keep(p.member.Keeps)
	report := p.member.Report(p.store.Holds, p.inMemory)
	report.DiskError, report.Problem, report.Exported = p.diskError, p.problem, p.exported
	report.Runs, report.Flows = p.reportRuns()
	news := report
	news.Flows, news.Runs = nil, slices.Clone(news.Runs)
	for i := range news.Runs {
		news.Runs[i].Loads = nil
	}
	due := p.member.Job.Phase == protocol.Running && time.Since(p.reportedAt) >= reportInterval ||
		!reflect.DeepEqual(news, p.reported)
	if due {
		p.reported, p.reportedAt = news, time.Now()
	}
	p.mu.Unlock()
	if due {
		p.node.report(report)
	}
}

func (p *part) repeatReport() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reported = protocol.Report{}
	p.duties.Ring()
}

func (p *part) memory() (size int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, run := range p.runs.active {
		if run.Run != nil {
			size += run.Status().Memory
		}
	}
	for r := range maps.Values(p.replicas) {
		if !r.lent {
			size += r.memory
		}
	}
	return size
}

// giveUp stops the job's tasks here, and has the leader pause it.
func (p *part) giveUp(problem string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.problem = problem
	for _, run := range p.runs.active {
		if run.Run != nil {
			run.Abandon()
		}
	}
	p.duties.Ring()
}

// foldCopies begins no fold under a savepoint, which needs its epoch, or during a move, which has copying enough.
func (p *part) foldCopies() {
	for p.folds.Wait(p.ctx, forever) {
		if job := p.view().Job; job.Export == nil && job.Move == nil {
			if err := p.store.Fold(p.ctx, job.Committed); err != nil && p.ctx.Err() == nil {
				slog.Warn("cannot fold copies", "job", job.Name, "cause", err)
				// The fold may have found damage, which only another copy can make good.
				p.lacks.Ring()
				pause(p.ctx, 5*time.Second)
			}
		}
	}
}
