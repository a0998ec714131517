package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/integration/lab"
)

// rowPatience bounds one row on one system, per run.
const rowPatience = 4 * time.Minute

type systemName string

const (
	onThalweg systemName = "thalweg"
	onFlink   systemName = "flink"
	onJet     systemName = "jet"
	onStorm   systemName = "storm"
)

// entrant is a system that can be measured.
type entrant struct {
	name    systemName
	title   string
	mark    peers // on the rows that it runs
	prepare func(ctx context.Context, cache string) (launcher, error)
}

// entrants are Thalweg, and then its peers.
var entrants = []entrant{
	{onThalweg, "Thalweg", alone, prepareThalweg},
	{onFlink, "Flink " + flinkVersion, withFlink, prepareFlink},
	{onJet, "Jet " + jetVersion, withJet, prepareJet},
	{onStorm, "Storm " + stormVersion, withStorm, prepareStorm},
}

// measures says whether this command runs a row on a system.
func (o options) measures(r row, e entrant) bool {
	switch {
	case o.only != "" && !slices.Contains(strings.Split(o.only, ","), string(e.name)), r.name == "book" && o.book == "":
		return false
	case e.name == onThalweg:
		return true
	case o.sampler && r.group != "throughput" && r.group != untunedGroup:
		return false
	}
	return r.peers&e.mark != 0 || e.name == onFlink && o.full && r.peers&flinkIfFull != 0
}

// sharing cuts rows into those that share a cluster. Each system runs all of one batch before the next system starts.
func (o options) sharing(rows []row) (batches [][]row) {
	for _, group := range byGroup(rows) {
		if name := group[0].group; !o.fresh && (name == untunedGroup || name == costGroup || o.quick) {
			batches = append(batches, group)
		} else {
			batches = slices.AppendSeq(batches, slices.Chunk(group, 1))
		}
	}
	return batches
}

// measureAll saves each result as it comes. A row that fails does not stop the others.
func measureAll(ctx context.Context, opts options, chosen []row, saved *results) error {
	launchers := map[systemName]launcher{}
	for _, e := range entrants {
		if slices.ContainsFunc(chosen, func(r row) bool { return opts.measures(r, e) }) {
			var err error
			if launchers[e.name], err = e.prepare(ctx, opts.cache); err != nil {
				return err
			}
		}
	}
	programs := harness.Pins{}
	defer programs.Release()
	if launchers[onThalweg] != nil {
		binary, _ := lab.Binary() // it was built above
		programs.Add(binary)
	}
	stamp := stampOf(ctx, opts)
	var failed []string
	for _, batch := range opts.sharing(chosen) {
		for _, e := range entrants {
			rows := slices.DeleteFunc(slices.Clone(batch), func(r row) bool { return !opts.measures(r, e) })
			base := trial{options: opts, system: e.name, launcher: launchers[e.name]}
			err := measureBatch(ctx, base, rows, func(r row, o outcome) error {
				if o.Run = stamp; o.Failure != "" {
					failed = append(failed, fmt.Sprint(r.name, " on ", e.name))
				}
				return saved.put(r, e.name, o)
			})
			if err != nil {
				return err
			}
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("failed or gave wrong answers: %s", strings.Join(failed, ", "))
	}
	return nil
}

// measureBatch runs rows on one system. Their folder is kept if one fails.
func measureBatch(ctx context.Context, base trial, rows []row, done func(row, outcome) error) error {
	if len(rows) == 0 {
		return nil
	}
	// The cache is on a real disk, which the temporary folder may not be.
	dir, err := os.MkdirTemp(base.cache, fmt.Sprintf("run-%s-%s-", base.system, rows[0].name))
	if err != nil {
		return err
	}
	keep := false
	base.lender = &lender{dir: dir}
	defer func() {
		if base.lender.close(); !keep {
			_ = os.RemoveAll(dir) // what stays is in a cache
		}
	}()
	for _, row := range rows {
		t, began := base, time.Now()
		t.name = fmt.Sprint(row.name, " on ", t.system)
		err := t.measure(ctx, row)
		if ctx.Err() != nil {
			return errors.New("interrupted; the rows that had finished are saved")
		}
		result := outcome{Samples: t.samples}
		if err != nil {
			log.Printf("%s: %v (its logs are in %s)", t.name, err, dir)
			result.Failure, keep = err.Error(), true
			base.lender.close() // it may still hold the job
		} else {
			log.Printf("%s: done in %.1f s", t.name, time.Since(began).Seconds())
		}
		if err := done(row, result); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) measure(ctx context.Context, row row) (err error) {
	if t.dir, err = os.MkdirTemp(t.lender.dir, row.name+"-"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(t.runs)*rowPatience)
	defer cancel()
	t.pinned = harness.Pins{}
	defer t.pinned.Release()
	if err := row.measure(ctx, t); err != nil {
		return err
	}
	return os.RemoveAll(t.dir)
}
