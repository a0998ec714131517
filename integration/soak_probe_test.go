//go:build e2e && linux && amd64

package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// A probedRig runs the program in probed/, so that it can set its agents' clocks and read their gauges.
type probedRig struct {
	*rig
	probes map[*lab.Node]string
	skews  map[*lab.Node]time.Duration
}

// startProbedRig starts an agent for each skew.
func startProbedRig(t *testing.T, skews ...time.Duration) probedRig {
	// The binary is this test's own, so an agent that restarts late in a soak runs the same code as at first.
	binary := filepath.Join(t.TempDir(), "thalweg")
	must(t, lab.Build("integration/probed", binary))
	r := probedRig{
		rig:    newRig(t, lab.Config{Nodes: plain(len(skews)), Binary: binary}),
		probes: map[*lab.Node]string{}, skews: map[*lab.Node]time.Duration{},
	}
	for i, node := range r.Nodes {
		port, err := lab.ReservePort()
		must(t, err)
		t.Cleanup(port.Release)
		r.probes[node] = fmt.Sprint("127.0.0.1:", port.Number)
		r.startWithSkew(node, skews[i])
	}
	r.start(r.Nodes...)
	for i, node := range r.Nodes {
		r.requireSkew(node, skews[i])
	}
	return r
}

func (r probedRig) startWithSkew(node *lab.Node, skew time.Duration) {
	r.skews[node] = skew
	node.Env = []string{"PROBE_ADDR=" + r.probes[node], fmt.Sprint("PROBE_SKEW=", int64(skew.Seconds()))}
}

func (r probedRig) request(method, address, token string) (body []byte, header http.Header) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(patient(r.t), method, address, nil)
	must(r.t, err)
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	must(r.t, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	must(r.t, err)
	must(r.t, unless(response.StatusCode == http.StatusOK, "%s: %s: %s", address, response.Status, body))
	return body, response.Header
}

func (r probedRig) control(node *lab.Node, path string) []byte {
	r.t.Helper()
	body, _ := r.request(http.MethodPost, "http://"+r.probes[node]+path, "")
	return body
}

// setClock steps an agent's wall clock to the true time plus skew, where it stays through restarts.
func (r probedRig) setClock(node *lab.Node, skew time.Duration) {
	r.startWithSkew(node, skew)
	r.control(node, fmt.Sprint("/skew/", int64(skew.Seconds())))
	r.requireSkew(node, skew)
}

// requireSkew asks the product itself for the time.
func (r probedRig) requireSkew(node *lab.Node, skew time.Duration) {
	r.t.Helper()
	await(r.t, node.Name+" to serve", func() error { _, err := r.api(node).Nodes(patient(r.t)); return err })
	earliest := time.Now().Add(skew - time.Second)
	_, header := r.request(http.MethodGet, node.API+"/healthz", "")
	told, err := http.ParseTime(header.Get("Date"))
	must(r.t, err)
	if told.Before(earliest) || told.After(time.Now().Add(skew)) {
		r.t.Fatalf("%s says it is %s, which is not %s from now", node.Name, told, skew)
	}
}

func (r probedRig) plantLeak(node *lab.Node, bytes int) {
	r.control(node, fmt.Sprintf("/leak?bytes=%d&dir=%s", bytes, url.QueryEscape(node.DataDir)))
}

func (r probedRig) stacks(node *lab.Node) []byte {
	body, _ := r.request(http.MethodGet, node.API+"/debug/pprof/goroutine?debug=1", r.Token)
	return body
}

// A gauge is something that an agent must not use ever more of.
type gauge struct {
	name string
	// slack is by how much it may rise under load, and residue what jobs may leave behind once they are deleted.
	// Most of that is Raft's pooled connections and their buffers.
	slack, residue int64
}

const unbounded = 1 << 40

// Raft's file and the pages of code that has run do not shrink again, so those have only their trend judged.
var gauges = [...]gauge{
	{"heap KiB", 2 << 10, 9 << 10},
	{"resident KiB", 12 << 10, unbounded},
	{"goroutines", 10, 20},
	{"descriptors", 5, 25},
	{"disk KiB", 4 << 10, unbounded},
}

type reading [len(gauges)]int64

func (r probedRig) read(node *lab.Node) reading {
	r.t.Helper()
	var weight struct{ Heap, Goroutines int64 }
	must(r.t, json.Unmarshal(r.control(node, "/weigh"), &weight))
	usage, err := node.Usage()
	must(r.t, err)
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", node.PID()))
	must(r.t, err)
	return reading{weight.Heap >> 10, int64(usage.RSS >> 10), weight.Goroutines, int64(len(descriptors)), sizeOf(node.DataDir) >> 10}
}

// sizeOf passes over files that vanish as it looks.
func sizeOf(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}

// A series is readings at like moments, oldest first.
type series []reading

const leastReadings = 9

const least, median, upper, greatest = 0, 2, 3, 4

func (s series) quartile(which int) (result reading) {
	for i := range result {
		var values []int64
		for _, r := range s {
			values = append(values, r[i])
		}
		slices.Sort(values)
		result[i] = values[((len(values)-1)*which+3)/4]
	}
	return result
}

func (s series) third(which int) series { return s[len(s)*which/3 : len(s)*(which+1)/3] }

// growth names the gauges that rose. The first third is left for bounded logs to fill. Tasks come and go, so
// the last third's median is held against the upper quartile of the one before.
func (s series) growth(agents int) (risen []string) {
	if len(s) < leastReadings {
		return nil
	}
	before, after := s.third(1).quartile(upper), s.third(2).quartile(median)
	for i, g := range gauges {
		if after[i] > before[i]+g.slack*int64(agents) {
			risen = append(risen, fmt.Sprintf("%s rose from %d to %d", g.name, before[i], after[i]))
		}
	}
	return risen
}

func (s series) String() (text string) {
	if len(s) < leastReadings {
		return "  too few readings to judge\n"
	}
	for i, g := range gauges {
		text += fmt.Sprintf("  %-13s", g.name)
		for third := range 3 {
			part := s.third(third)
			text += fmt.Sprintf(" %7d (%6d to %6d)", part.quartile(median)[i], part.quartile(least)[i], part.quartile(greatest)[i])
		}
		text += "\n"
	}
	return text
}

// residue names the gauges of an idle agent that are above what they were before it had any job.
func (now reading) residue(fresh reading) (left []string) {
	for i, g := range gauges {
		if now[i] > fresh[i]+g.residue {
			left = append(left, fmt.Sprintf("%s is at %d, and was at %d", g.name, now[i], fresh[i]))
		}
	}
	return left
}

// The growth is planted in a real agent.
func TestFlatnessCatchesPlantedGrowth(t *testing.T) {
	t.Parallel()
	r := startProbedRig(t, 0)
	node := r.Nodes[0]
	watch := func(leaks int) (s series) {
		for range 9 {
			for range leaks {
				r.plantLeak(node, 1<<20)
			}
			s = append(s, r.read(node))
		}
		return s
	}
	flat := watch(0)
	if found := append(flat.growth(1), flat[8].residue(flat[3])...); found != nil {
		t.Errorf("an idle agent: %q", found)
	}
	leaky := watch(10)
	if risen := leaky.growth(1); len(risen) != len(gauges) {
		t.Errorf("of all that leaks, only %q\n%s", risen, leaky)
	}
	requireMention(t, fmt.Sprint(leaky[8].residue(flat[8])), "heap", "goroutines", "descriptors")
}
