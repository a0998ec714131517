package migrate

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/thalweg-io/thalweg/internal/state"
)

// The disk waits this long for the rest of an epoch's deltas, so that it syncs once for all of them.
const gatherTime = 20 * time.Millisecond

const diskRetry = 500 * time.Millisecond

func (p *part) writeCopies() {
	for p.disk.Wait(p.ctx, forever) {
		for until := time.Now().Add(gatherTime); !p.gathered() && time.Now().Before(until); {
			p.disk.Wait(p.ctx, time.Until(until))
		}
		p.mu.Lock()
		// What has committed without this disk is tried again only to learn whether the disk has room by now.
		if len(p.unwritten) > 0 {
			p.refused = p.uncommitted(p.refused)
		}
		chunks := append(p.refused, p.unwritten...)
		p.unwritten, p.refused = nil, nil
		p.mu.Unlock()
		if p.write(chunks) != nil {
			pause(p.ctx, diskRetry)
		}
	}
}

func (p *part) uncommitted(chunks []state.Chunk) []state.Chunk {
	return slices.DeleteFunc(chunks, func(c state.Chunk) bool { return !c.Point.After(p.member.Job.Committed) })
}

// gathered reports whether a delta is waiting for each shard that this node keeps, or there is nothing to write.
func (p *part) gathered() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	kept := 0
	for id := range p.member.Job.Run.Placement.Shards {
		if p.member.Keeps(id) {
			kept++
		}
	}
	return len(p.unwritten) == 0 || len(p.unwritten) >= kept || p.ctx.Err() != nil
}

// checkRoom refuses a write that would take over a quarter of the free space. So the job that is filling a disk
// stops first, and leaves room for those that write less.
func (p *part) checkRoom(chunks []state.Chunk) error {
	var size uint64
	for _, c := range chunks {
		size += uint64(len(c.Data))
	}
	usage, err := disk.Usage(p.node.Dir)
	// A disk that cannot be measured is left to refuse the write itself.
	if err == nil && usage.Total > 0 && size > usage.Free/4 {
		return fmt.Errorf("%d KiB to write, and %d KiB free: %w", size>>10, usage.Free>>10, syscall.ENOSPC)
	}
	return nil
}

// write syncs chunks to the disk, and tells whoever waits for them.
func (p *part) write(chunks []state.Chunk) error {
	if len(chunks) == 0 {
		return nil
	}
	err := p.checkRoom(chunks)
	if err == nil {
		err = p.store.Append(chunks...)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.diskError = ""; err != nil {
		p.diskError, p.refused = err.Error(), append(p.uncommitted(p.refused), chunks...)
		p.disk.Ring()
	}
	p.changed.signal()
	p.duties.Ring()
	p.standbys.Ring()
	return err
}
