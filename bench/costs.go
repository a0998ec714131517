package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
)

// fewTuples is the small count, whose time is nearly all that of starting and ending.
const fewTuples = 1000

func costRows() (rows []row) {
	for _, c := range costCases {
		rows = append(rows, row{name: "cost-" + c.name, group: costGroup, measure: c.measure})
	}
	return rows
}

// costRun is a case in one shape, on its way through run or through a cluster.
type costRun struct {
	costCase
	*trial
	shape   costShape
	cluster *thalweg // nil for run
	address string   // of the harness's end of a sink
}

// measure records each figure under "shape/way/figure".
func (c costCase) measure(ctx context.Context, t *trial) error {
	s, _, err := t.borrow(ctx, shape{workers: 2})
	if err != nil {
		return err
	}
	r := costRun{costCase: c, trial: t}
	if strings.HasPrefix(c.sink, "type: http") {
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			_, _ = io.Copy(io.Discard, request.Body) // a broken request fails the sink
		}))
		defer server.Close()
		r.address = server.Listener.Addr().String()
	} else if strings.HasPrefix(c.sink, "type: tcp") {
		receiver, err := harness.Listen(func([]byte, int64) {})
		if err != nil {
			return err
		}
		defer receiver.Close()
		r.address = fmt.Sprint("127.0.0.1:", receiver.Port())
	}
	shapes := c.shapes()
	if t.sampler {
		shapes = shapes[:1]
	}
	for _, r.shape = range shapes {
		r.cluster = nil
		count, err := r.scaleUp(ctx, "run", chunkRows)
		if err == nil && !c.runOnly {
			r.cluster = s.(*thalweg)
			_, err = r.scaleUp(ctx, "cluster", count/2)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.shape.name, err)
		}
	}
	return nil
}

// scaleUp times a thousand tuples, and then ever more from count on, until they are enough or take long enough.
func (r costRun) scaleUp(ctx context.Context, way string, count int64) (int64, error) {
	few, err := r.spend(ctx, fewTuples)
	if err != nil {
		return 0, err
	}
	budget := r.costTime
	if r.shape.many {
		budget *= 4
	}
	for {
		if count = max(1, min(count, r.tuples)/chunkRows) * chunkRows; r.quick {
			count = 10 * fewTuples
		}
		many, err := r.spend(ctx, count)
		if err != nil {
			return 0, err
		}
		took := max(many.wall-few.wall, budget/30)
		if r.quick || took > budget/2 || count+chunkRows > r.tuples {
			name := r.shape.name + "/" + way + "/"
			r.record(name+"few", harness.Milliseconds(few.wall))
			r.record(name+"count", float64(count))
			r.record(name+"cost", float64(many.cpu)/float64(count))
			return count, nil
		}
		count = int64(float64(count) * float64(budget) / float64(took))
	}
}

func (r costRun) spend(ctx context.Context, count int64) (expense, error) {
	dir, err := os.MkdirTemp(inputDir(r.cache), "cost-") // the agents may touch nothing else
	if err != nil {
		return expense{}, err
	}
	defer os.RemoveAll(dir)
	text, std, err := r.job(dir, count)
	if err != nil {
		return expense{}, err
	}
	if r.cluster == nil {
		return r.runJob(ctx, text, std)
	}
	began := time.Now()
	cpu, err := cpuDuring(r.cluster, func() error {
		if err := r.cluster.cluster.Submit(ctx, text); err != nil {
			return err
		}
		return r.cluster.wait(ctx)
	})
	if err != nil {
		return expense{}, err
	}
	spent := expense{wall: time.Since(began), cpu: cpu}
	got, err := r.cluster.counts(ctx)
	if err == nil && (got.read != count || got.rows == 0) {
		err = fmt.Errorf("the job read %d tuples of %d, and gave %d rows", got.read, count, got.rows)
	}
	return spent, cmp.Or(err, r.cluster.remove(ctx))
}

// job writes the case's job for count tuples, and prepares its input in dir.
func (r costRun) job(dir string, count int64) (text string, std streams, err error) {
	var operators strings.Builder
	last := sourceVertex
	then := func(name, keys string) {
		if keys != "" {
			fmt.Fprintf(&operators, "  %s: {%s}\n", name, keys)
			last = name
		}
	}
	source := r.source
	switch {
	case r.file != "" && source != "":
		std.in, err = r.repeatedFile(count)
	case r.file != "":
		var glob string
		glob, err = r.linkedFiles(dir, count)
		source = fmt.Sprintf("type: file, path: %q, shared: true", glob)
	case source == "":
		source = "type: generate, count: $COUNT, " + timeKeys
		then("rows", fmt.Sprintf("type: map, inputs: [%s], set: {%s}, drop: [due]", sourceVertex, r.shape.set()))
	}
	then("other", r.before)
	then("tested", r.operator)
	if r.sink == "" {
		fields := strings.Fields(r.gives)
		if !r.replaces {
			fields = append(fields, r.shape.fields()...)
		}
		then("read", fmt.Sprintf("inputs: [%s], %s", last, reading(fields)))
	}
	self, selfErr := os.Executable()
	text = fmt.Sprintf("name: %s\nsources:\n  %s: {%s}\noperators:\n%ssinks:\n  %s: {inputs: [%s], %s}\n",
		jobName, sourceVertex, source, &operators, sinkVertex, last, cmp.Or(r.sink, sinkKeys(0)))
	known := strings.NewReplacer("$DIR", dir, "$ADDRESS", r.address, "$SELF", self, "$COUNT", fmt.Sprint(count))
	return known.Replace(text), std, cmp.Or(err, selfErr)
}

func (r costRun) repeatedFile(count int64) (io.Reader, error) {
	rows := min(count, chunkRows)
	path, err := costFile(r.cache, r.file, r.shape, rows)
	if err != nil {
		return nil, err
	}
	chunk, err := os.ReadFile(path)
	chunks := make([]io.Reader, count/rows)
	for i := range chunks {
		chunks[i] = bytes.NewReader(chunk)
	}
	return io.MultiReader(chunks...), err
}

// costLine is what a case cost in one shape.
type costLine struct {
	outcome
	row, shape string
}

func (l costLine) figure(way, name string) float64 {
	value, _ := l.median(l.shape + "/" + way + "/" + name)
	return value
}

func (l costLine) worst() float64 { return max(l.figure("run", "cost"), l.figure("cluster", "cost")) }

// costLines gives the costliest first, and last the cases that failed.
func (r *results) costLines(rows []row) (lines []costLine) {
	for _, c := range costCases {
		o, saved := r.Rows["cost-"+c.name][onThalweg]
		if !saved || !slices.ContainsFunc(rows, func(r row) bool { return r.name == "cost-"+c.name }) {
			continue
		}
		if o.Failure != "" {
			lines = append(lines, costLine{o, c.name, "**failed**"})
		}
		for _, shape := range c.shapes() {
			if line := (costLine{o, c.name, shape.name}); line.figure("run", "count") > 0 {
				lines = append(lines, line)
			}
		}
	}
	slices.SortStableFunc(lines, func(a, b costLine) int { return cmp.Compare(b.worst(), a.worst()) })
	return lines
}

func (r *results) costTable(rows []row) *sheet {
	s := &sheet{header: []string{
		"case", "tuples", "`run`, ns/tuple", "over", "1,000 in ms", "cluster, ns/tuple", "over", "1,000 in ms",
	}}
	for _, line := range r.costLines(rows) {
		cells := []string{line.row, line.shape}
		for _, way := range []string{"run", "cluster"} {
			if count := line.figure(way, "count"); count == 0 {
				cells = append(cells, "", "", "")
			} else {
				cells = append(cells, harness.Number(line.figure(way, "cost")), fmt.Sprintf("%gM", count/million),
					harness.Number(line.figure(way, "few")))
			}
		}
		line.Run.Runs = 1 // whatever -runs said
		s.add(cells, line.Run)
	}
	return s
}
