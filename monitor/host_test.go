package monitor

import (
	"testing"
	"testing/fstest"
)

func TestCgroupLimits(t *testing.T) {
	for name, c := range map[string]struct {
		files       map[string]string
		cpu, memory allowance
	}{
		"none": {},
		"version 2, limited by a parent": {map[string]string{
			"proc/self/cgroup":                 "0::/a/b\n",
			"sys/fs/cgroup/a/b/cpu.max":        "max 100000\n",
			"sys/fs/cgroup/a/b/memory.max":     "9000\n",
			"sys/fs/cgroup/a/cpu.max":          "25000 100000\n",
			"sys/fs/cgroup/a/cpu.stat":         "usage_usec 3000000\nuser_usec 1\nthrottled_usec 500000\n",
			"sys/fs/cgroup/a/memory.max":       "4000\n",
			"sys/fs/cgroup/a/memory.current":   "1500\n",
			"sys/fs/cgroup/a/memory.stat":      "anon 7\ninactive_file 500\n",
			"sys/fs/cgroup/other/memory.max":   "1\n",
			"sys/fs/cgroup/a/b/memory.current": "1\n",
		}, allowance{0.25, 3, 0.5}, allowance{4000, 1000, 0}},
		"version 1, in a container": {map[string]string{
			"proc/self/cgroup":                           "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n0::/\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":         "150000\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us":        "100000\n",
			"sys/fs/cgroup/cpu/cpu.stat":                 "nr_throttled 9\nthrottled_time 7000000000\n",
			"sys/fs/cgroup/cpuacct/cpuacct.usage":        "2000000000\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "4000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "1500\n",
		}, allowance{1.5, 2, 7}, allowance{4000, 1500, 0}},
		"version 1, without a quota": {files: map[string]string{
			"proc/self/cgroup":                    "1:cpu:/\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":  "-1\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
		}},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if groups := (cgroups{root}); groups.cpu() != c.cpu || groups.memory() != c.memory {
			t.Errorf("%s: cpu %v, memory %v", name, groups.cpu(), groups.memory())
		}
	}
}

func TestSamplerSeesThisProcessWork(t *testing.T) {
	sampler := must(NewSampler())
	var sample CPUSample
	eventually(t, "CPU use", func() bool {
		for range 100 {
			MemoryLimit()
		}
		sample = must(sampler.Sample())
		return sample.Process > 0
	})
	if sample.Busy > 1 || sample.Period <= 0 || MemoryLimit() == 0 || Cores() < 1 {
		t.Errorf("%+v on %d cores", sample, Cores())
	}
}
