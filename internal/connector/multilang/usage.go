package multilang

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

// usage follows the processor time of a task's subprocesses, one after the other. Only Linux tells it.
type usage struct {
	mu      sync.Mutex
	current *process
	taken   time.Duration
}

func (u *usage) follow(p *process) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.current, u.taken = p, 0
}

// TakeCPU implements operator.Delegator.
func (u *usage) TakeCPU() time.Duration {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.current == nil || u.current.hasExited() {
		return 0
	}
	before := u.taken
	u.taken = max(before, familyTime(u.current.pid))
	return u.taken - before
}

// familyTime includes a process's descendants, since the first is often just a wrapper.
func familyTime(pid int) time.Duration {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, err := process.Stat()
	if err != nil {
		return 0
	}
	// Those that have ended count in their parent.
	stat.UTime += uint(stat.CUTime + stat.CSTime)
	total := time.Duration(stat.CPUTime() * float64(time.Second))
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			id, _ := strconv.Atoi(child)
			total += familyTime(id)
		}
	}
	return total
}
