package monitor

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroups reads the control groups of this process, version 1 or 2, from a file system rooted at "/". Where there
// are none, it finds no limits.
type cgroups struct{ root fs.FS }

// allowance is the tightest limit on one resource, and what the group that has it uses. A limit of 0 is none.
type allowance struct {
	limit, used float64
	// throttled is the seconds for which a CPU quota has held the group back, added up over the cores.
	throttled float64
}

// cpu returns the limit in cores, and the CPU seconds used so far.
func (c cgroups) cpu() allowance {
	return c.tightest("cpu", func(dir string) allowance {
		if quota := c.number(dir, "cpu.max", 0); quota > 0 {
			stats := c.words(dir, "cpu.stat")
			return allowance{quota / c.number(dir, "cpu.max", 1), stat(stats, "usage_usec") / 1e6, stat(stats, "throttled_usec") / 1e6}
		}
		quota := c.number(dir, "cpu.cfs_quota_us", 0)
		if quota <= 0 {
			return allowance{}
		}
		// Version 1 counts use in a controller of its own, which has the same groups.
		accounts := strings.Replace(dir, "cgroup/cpu", "cgroup/cpuacct", 1)
		return allowance{
			quota / c.number(dir, "cpu.cfs_period_us", 0), c.number(accounts, "cpuacct.usage", 0) / 1e9,
			stat(c.words(dir, "cpu.stat"), "throttled_time") / 1e9,
		}
	})
}

// memory returns bytes. Cached files that the kernel would drop first do not count as used.
func (c cgroups) memory() allowance {
	return c.tightest("memory", func(dir string) allowance {
		if limit := c.number(dir, "memory.max", 0); limit > 0 {
			return allowance{limit: limit, used: c.number(dir, "memory.current", 0) - stat(c.words(dir, "memory.stat"), "inactive_file")}
		}
		used := c.number(dir, "memory.usage_in_bytes", 0) - stat(c.words(dir, "memory.stat"), "total_inactive_file")
		return allowance{limit: c.number(dir, "memory.limit_in_bytes", 0), used: used}
	})
}

// tightest reads this process's group and each one above it. In a container only the top ones may be visible.
func (c cgroups) tightest(controller string, read func(dir string) allowance) allowance {
	var best allowance
	for _, line := range c.words("proc/self", "cgroup") {
		parts := strings.SplitN(line, ":", 3)
		mount := "sys/fs/cgroup"
		if len(parts) < 3 {
			continue
		} else if slices.Contains(strings.Split(parts[1], ","), controller) {
			mount = path.Join(mount, controller)
		} else if parts[1] != "" {
			continue
		}
		for group := path.Join("/", parts[2]); ; group = path.Dir(group) {
			if found := read(path.Join(mount, group)); found.limit > 0 && (best.limit == 0 || found.limit < best.limit) {
				best = found
			}
			if group == "/" {
				break
			}
		}
	}
	return best
}

func (c cgroups) words(dir, file string) []string {
	text, _ := fs.ReadFile(c.root, path.Join(dir, file)) // a missing file is a missing limit
	return strings.Fields(string(text))
}

func (c cgroups) number(dir, file string, index int) float64 {
	return numberAt(c.words(dir, file), index)
}

// numberAt returns one word; 0 if it is absent or, like "max", not a number.
func numberAt(words []string, index int) (number float64) {
	if index < len(words) {
		number, _ = strconv.ParseFloat(words[index], 64)
	}
	return number
}

// stat returns the number after a key.
func stat(words []string, key string) float64 {
	if at := slices.Index(words, key); at >= 0 {
		return numberAt(words, at+1)
	}
	return 0
}
