package monitor

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
)

var ownGroups = cgroups{root: os.DirFS("/")}

// Cores returns how many cores this process can keep busy, under its affinity and its cgroup's quota, rounded up.
func Cores() int {
	if quota := ownGroups.cpu().limit; quota > 0 {
		return min(runtime.NumCPU(), int(math.Ceil(quota)))
	}
	return runtime.NumCPU()
}

// MemoryLimit returns the bytes of memory of the host, or of this process's cgroup if that is less; 0 if unknown.
func MemoryLimit() uint64 {
	memory, _ := memoryAllowance()
	return uint64(memory.limit)
}

func memoryAllowance() (allowance, error) {
	host, err := mem.VirtualMemory()
	if err != nil {
		return allowance{}, err
	}
	if group := ownGroups.memory(); group.limit > 0 && group.limit < float64(host.Total) {
		return group, nil
	}
	return allowance{limit: float64(host.Total), used: float64(host.Total - host.Available)}, nil
}

// CPUSample is the use of the processor over a period.
type CPUSample struct {
	Period time.Duration
	// Quota is the cores that the cgroup allows, or 0 if it allows all that there are.
	Quota float64
	// Busy is the share in use, from 0 to 1: of the quota if there is one, and otherwise of the host. Work outside
	// a quota's group matters only if it keeps this process waiting, and then shows in the node's speed.
	Busy float64
	// Process is the cores that this process kept busy, and Throttled those that the quota kept from its group.
	Process, Throttled float64
}

// Sampler takes samples of the CPU. It is for one goroutine.
type Sampler struct{ last cpuClocks }

// cpuClocks holds running totals, in seconds.
type cpuClocks struct {
	at                      time.Time
	hostBusy, host, process float64
	group                   allowance
}

// NewSampler starts the period of the first sample.
func NewSampler() (*Sampler, error) {
	now, err := readClocks()
	return &Sampler{now}, err
}

// Sample returns the use since the last call.
func (s *Sampler) Sample() (CPUSample, error) {
	now, err := readClocks()
	if err != nil {
		return CPUSample{}, err
	}
	last := s.last
	s.last = now
	period := now.at.Sub(last.at)
	sample := CPUSample{
		Period: period, Quota: now.group.limit, Busy: min(1, ratio(now.hostBusy-last.hostBusy, now.host-last.host)),
		Process: ratio(now.process-last.process, period.Seconds()),
	}
	// A group that has only just been given its quota has no totals to compare with.
	if sample.Quota > 0 && last.group.limit > 0 {
		sample.Busy = min(1, ratio(now.group.used-last.group.used, period.Seconds()*sample.Quota))
		sample.Throttled = ratio(now.group.throttled-last.group.throttled, period.Seconds())
	}
	return sample, nil
}

func readClocks() (cpuClocks, error) {
	var own syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &own); err != nil {
		return cpuClocks{}, fmt.Errorf("sample the host: %w", err)
	}
	now := cpuClocks{at: time.Now(), process: time.Duration(own.Utime.Nano() + own.Stime.Nano()).Seconds()}
	if now.group = ownGroups.cpu(); now.group.limit > 0 && now.group.limit < float64(runtime.NumCPU()) {
		return now, nil
	}
	now.group = allowance{}
	// Where the host's times cannot be read, the process's own use stands for the host's.
	if host, _ := cpu.Times(false); len(host) > 0 {
		now.hostBusy = host[0].User + host[0].Nice + host[0].System + host[0].Irq + host[0].Softirq + host[0].Steal
		now.host = now.hostBusy + host[0].Idle + host[0].Iowait
	}
	return now, nil
}

func ratio(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return max(part/whole, 0)
}
