package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// expense is what a command or a job used from its start to its end.
type expense struct {
	wall, cpu time.Duration
	memory    float64 // the most resident bytes seen
}

// streams are a command's input and output; nil is the null device.
type streams struct {
	in  io.Reader
	out io.Writer
}

// spend runs a command, which must exit with status 0. Its memory is sampled, since the peak that Linux reports for a
// child is never below its parent's.
func spend(ctx context.Context, std streams, argv ...string) (expense, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = std.in, std.out, &stderr
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return expense{}, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	var spent expense
	child, ticks := &process.Process{Pid: int32(cmd.Process.Pid)}, time.Tick(10*time.Millisecond)
	for {
		select {
		case <-ticks:
			if memory, err := child.MemoryInfo(); err == nil {
				spent.memory = max(spent.memory, float64(memory.RSS))
			}
		case err := <-ended:
			if err != nil {
				return spent, fmt.Errorf("%s: %w: %.2000s", strings.Join(argv, " "), err, stderr.String())
			}
			spent.wall, spent.cpu = time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return spent, nil
		}
	}
}

// runJob is thalweg run, which fails if the job has rejects.
func (t *trial) runJob(ctx context.Context, text string, std streams) (expense, error) {
	binary, err := lab.Binary()
	if err != nil {
		return expense{}, err
	}
	path := filepath.Join(t.dir, "job.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return expense{}, err
	}
	return spend(ctx, std, binary, "run", path)
}
