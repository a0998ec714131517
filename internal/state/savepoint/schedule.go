package savepoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"time"
)

// timeLayout sorts as text in the order of time.
const timeLayout = "20060102T150405.000Z"

func scheduledPrefix(job string) string { return url.QueryEscape(job) + ".scheduled." }

// Scheduled is the place within p for the savepoint that a job's schedule takes at a time.
func (p *Place) Scheduled(job string, at time.Time) *Place {
	return p.child(scheduledPrefix(job) + at.UTC().Format(timeLayout))
}

// PruneUpTo deletes all but the newest keep of a job's scheduled savepoints within p, and unfinished ones that a
// finished one has overtaken. One whose manifest is damaged, newer or another job's is neither counted nor touched,
// nor is one dated after the latest: a leader whose clock ran ahead wrote it, and it must not push truly newer ones out.
func (p *Place) PruneUpTo(ctx context.Context, job string, latest time.Time, keep int) (err error) {
	defer p.named(&err)
	if keep < 1 {
		return fmt.Errorf("a schedule must keep at least 1 savepoint, not %d", keep)
	}
	names, err := p.objects.list(ctx, p.url.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	slices.Sort(names)
	finished := 0
	for _, name := range slices.Backward(names) {
		stamp, ours := strings.CutPrefix(name, scheduledPrefix(job))
		if at, err := time.Parse(timeLayout, stamp); !ours || err != nil || at.After(latest) {
			continue
		}
		child, unwanted := p.child(name), false
		switch c, err := child.readManifest(ctx); {
		case errors.Is(err, ErrNotFound):
			unwanted = finished > 0
		case errors.Is(err, ErrDamaged), errors.Is(err, ErrNewerFormat):
		case err != nil:
			return err
		case c.Job == job:
			finished++
			unwanted = finished > keep
		}
		if unwanted {
			if err := child.delete(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// delete leaves any file that is no part of a savepoint.
func (p *Place) delete(ctx context.Context) error {
	names, err := p.objects.list(ctx, p.url.Path)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasSuffix(name, shardSuffix) && !strings.HasSuffix(name, partialSuffix)
	})
	for _, name := range slices.Insert(names, 0, manifestName) {
		if err := p.objects.remove(ctx, p.key(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	p.objects.removeFolder(p.url.Path)
	return nil
}
