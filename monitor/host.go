package monitor

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"time"

	"github.com/shirou/gopsutil/v3/cpu"
	"github.com/shirou/gopsutil/v3/mem"
	"github.com/shirou/gopsutil/v3/process"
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

// HostSample is the load on the host, or on the cgroup if that is the tighter limit.
type HostSample struct {
	// CPU is the busy share, from 0 to 1, since the sample before.
	CPU float64
	// Quota is the cores that the cgroup allows, or 0 for no limit.
	Quota float64
	// MemoryUsed and MemoryLimit are in bytes.
	MemoryUsed, MemoryLimit uint64
	// ProcessCores is how many cores this process alone kept busy, and ProcessMemory its resident bytes.
	ProcessCores  float64
	ProcessMemory uint64
}

// Sampler takes host samples. It is for one goroutine.
type Sampler struct {
	process *process.Process
	last    cpuClocks
}

// cpuClocks holds running totals, in seconds.
type cpuClocks struct {
	at                      time.Time
	hostBusy, host, process float64
	group                   allowance
}

// NewSampler starts the period of the first sample.
func NewSampler() (*Sampler, error) {
	self, err := process.NewProcess(int32(os.Getpid()))
	if err != nil {
		return nil, fmt.Errorf("sample the host: %w", err)
	}
	s := &Sampler{process: self}
	s.last, err = s.clocks()
	return s, err
}

// Sample returns the load since the last call. The kernel counts in steps of 10 ms, so call it about once a second.
func (s *Sampler) Sample() (HostSample, error) {
	now, cpuErr := s.clocks()
	memory, memoryErr := memoryAllowance()
	own, ownErr := s.process.MemoryInfo()
	if err := errors.Join(cpuErr, memoryErr, ownErr); err != nil {
		return HostSample{}, fmt.Errorf("sample the host: %w", err)
	}
	last := s.last
	s.last = now
	elapsed := now.at.Sub(last.at).Seconds()
	ownCores := ratio(now.process-last.process, elapsed)
	busy := max(
		ratio(now.hostBusy-last.hostBusy, now.host-last.host),
		ratio(now.group.used-last.group.used, elapsed*now.group.limit),
		ratio(ownCores, float64(runtime.NumCPU())), // a process pinned to a few of the host's cores
	)
	return HostSample{
		CPU: min(busy, 1), MemoryUsed: uint64(max(memory.used, 0)), MemoryLimit: uint64(memory.limit),
		ProcessCores: ownCores, ProcessMemory: own.RSS, Quota: now.group.limit,
	}, nil
}

func (s *Sampler) clocks() (cpuClocks, error) {
	own, err := s.process.Times()
	if err != nil {
		return cpuClocks{}, err
	}
	now := cpuClocks{at: time.Now(), process: own.User + own.System, group: ownGroups.cpu()}
	// Without cgo, gopsutil has no host times on macOS. The process's own share then stands for the host's.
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
