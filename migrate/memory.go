package migrate

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"
)

// watchMemory pauses the largest job when all of them together outgrow the limit, before the kernel ends the agent.
func (n *Node) watchMemory(ctx context.Context) {
	var collector collector
	for pause(ctx, 250*time.Millisecond) {
		var largest *part
		var most, total int64
		for _, p := range n.allParts() {
			size := p.memory()
			if total += size; size > most {
				largest, most = p, size
			}
		}
		collector.follow(total)
		if n.MemoryLimit > 0 && total > n.MemoryLimit {
			largest.giveUp(fmt.Sprintf("state has outgrown memory: this job holds %d MiB, and all jobs may hold %d MiB; "+
				"raise the agent's --memory or add nodes, then resume", most>>20, n.MemoryLimit>>20))
		}
	}
}

// collector keeps the garbage collector's headroom in proportion. By default the heap doubles between collections,
// but state costs nothing to scan, so with much of it that only wastes memory.
type collector struct{ percent int }

const headroom = 128 << 20

func (c *collector) follow(state int64) {
	percent := int(min(100, max(20, 100*headroom/max(state, 1)/20*20)))
	if percent != c.percent && os.Getenv("GOGC") == "" {
		c.percent = percent
		debug.SetGCPercent(percent)
	}
}
