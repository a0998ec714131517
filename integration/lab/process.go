package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// Process is a child whose output goes to a log file.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // how it ended; set before done closes

	frozen atomic.Bool
}

// StartProcess runs argv with env added to this process's environment, appending its output to the file at log.
func StartProcess(log string, env []string, argv ...string) (*Process, error) {
	return StartCommand(log, command(context.Background(), env, argv), syscall.SIGKILL)
}

// StartCommand is StartProcess for a command that the caller has prepared. It gets a signal if this process dies.
func StartCommand(log string, cmd *exec.Cmd, orphaned syscall.Signal) (*Process, error) {
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	dieWithParent(cmd, orphaned)
	p := &Process{cmd: cmd, done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = out, out
	started := make(chan error)
	go func() {
		// The kernel sends the parent-death signal when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			p.err = p.cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func command(ctx context.Context, env, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has not yet exited. A frozen one is running.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends sig, unless the process has already exited.
func (p *Process) Signal(sig syscall.Signal) error {
	if err := p.cmd.Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Kill is kill -9. It returns when the process is gone.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // a live child of ours cannot refuse it
	<-p.done
}

// Freeze stops the process where it is, leaving its connections open.
func (p *Process) Freeze() error {
	p.frozen.Store(true)
	return p.Signal(syscall.SIGSTOP)
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw() error {
	p.frozen.Store(false)
	return p.Signal(syscall.SIGCONT)
}

// Frozen reports whether the process is between Freeze and Thaw.
func (p *Process) Frozen() bool { return p.frozen.Load() }

// Terminate sends SIGTERM and waits for the exit, which must have status 0.
func (p *Process) Terminate(ctx context.Context) error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return p.Wait(ctx)
}

// Wait returns how the process ended: nil for status 0, otherwise an *exec.ExitError.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return fmt.Errorf("process %d is still running: %w", p.PID(), ctx.Err())
	}
}

// Usage is what a process has consumed.
type Usage struct {
	CPU time.Duration // user and system time since it started
	RSS uint64        // resident bytes now; zero once it has exited
}

// Usage samples the process.
func (p *Process) Usage() (Usage, error) {
	if !p.Running() {
		return Usage{CPU: p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()}, nil
	}
	handle := &process.Process{Pid: int32(p.PID())}
	times, err := handle.Times()
	if err != nil {
		return Usage{}, err
	}
	memory, err := handle.MemoryInfo()
	if err != nil {
		return Usage{}, err
	}
	return Usage{CPU: time.Duration((times.User + times.System) * float64(time.Second)), RSS: memory.RSS}, nil
}
