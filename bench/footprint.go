package main

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"
)

const mebibyte = 1 << 20

// hold measures a job with much state and little traffic. Its runs are stretches of that job, one after another.
func hold(ctx context.Context, t *trial) error {
	s, err := t.launch(ctx, shape{workers: 3})
	if err != nil {
		return err
	}
	defer s.close()
	job := heldKeys(t.size(tenMillion))
	job.bufferTimeout = 100 * time.Millisecond
	st, err := startStream(ctx, s, job)
	if err != nil {
		return err
	}
	defer st.close()
	if err := st.settle(ctx); err != nil {
		return err
	}
	t.record("disk", diskUse(s.stateDir())/mebibyte)
	return repeat(t.runs, func() error {
		began := time.Now()
		cpu, err := cpuDuring(s, func() error {
			_, err := st.observe(ctx, pause(t.span(6*time.Second)))
			return err
		})
		if err != nil {
			return err
		}
		t.record("cores", cpu.Seconds()/time.Since(began).Seconds())
		t.record("disk", diskUse(s.stateDir())/mebibyte)
		return nil
	})
}

// diskUse adds up the sizes of the files under dir. One that is deleted meanwhile counts for nothing.
func diskUse(dir string) (size float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += float64(info.Size())
			}
		}
		return nil
	})
	return size
}

// coldStart times a new cluster of two workers from nothing to a job's first output, and notes its memory on the way.
func coldStart(ctx context.Context, t *trial) error {
	return repeat(t.runs, func() error {
		began := time.Now()
		s, err := t.launch(ctx, shape{workers: 2})
		if err != nil {
			return err
		}
		defer s.close()
		idle, err := usage(s)
		if err != nil {
			return err
		}
		st, err := startStream(ctx, s, job{keys: 10_000, rate: 5_000, shuffles: 1})
		if err != nil {
			return err
		}
		defer st.close()
		st.receiver.Locked(func() { t.record("start", st.ledger.first.Sub(began).Seconds()) })
		t.record("memory", idle.largest/mebibyte)
		return nil
	})
}
