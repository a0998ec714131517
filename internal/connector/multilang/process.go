package multilang

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// grace is how long a subprocess gets to exit by itself, and its pipes to empty afterwards.
const grace = 500 * time.Millisecond

// wardenScript leads a subprocess's group. Its stdin ends however the agent does, and it then takes the whole group
// along. Linux's signal on a parent's death would reach only the first process, which is often just a wrapper.
const wardenScript = `trap '' HUP INT TERM; read -r _; rm -rf -- "$0"; kill -s KILL 0`

// process is one run of a subprocess.
type process struct {
	in  *inbox
	out *outbox
	log *journal
	// exited is closed once exit is set.
	exited chan struct{}
	exit   error
	pid    int

	dir     string
	warden  *exec.Cmd
	leash   io.Closer
	pipes   []*os.File
	running sync.WaitGroup
	killed  sync.Once
}

// start runs the program and sends it a handshake. notify is called, from any goroutine, when there is more to take.
func (p *Program) start(who identity, handshake map[string]any, notify func()) (_ *process, err error) {
	c := &process{log: newJournal(who), exited: make(chan struct{})}
	if c.dir, err = os.MkdirTemp("", "thalweg-exec-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.kill()
		}
	}()
	cmd, err := p.command(filepath.Join(c.dir, "files"))
	if err != nil {
		return nil, err
	}
	handshake["pidDir"] = c.dir
	greeting, err := json.Marshal(handshake)
	if err != nil {
		return nil, err
	}
	if err := withholdDescriptors(); err != nil {
		return nil, err
	}
	c.warden = exec.Command("/bin/sh", "-c", wardenScript, c.dir)
	c.warden.Env, c.warden.SysProcAttr = []string{"PATH=/usr/bin:/bin"}, &syscall.SysProcAttr{Setpgid: true}
	if c.leash, err = c.warden.StdinPipe(); err != nil {
		return nil, err
	}
	if err := c.warden.Start(); err != nil {
		return nil, fmt.Errorf("exec needs /bin/sh on the node: %w", err)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: c.warden.Process.Pid}
	if err := c.connect(cmd, notify); err != nil {
		return nil, err
	}
	c.out.send(append(greeting, terminator...))
	return c, nil
}

// withholdDescriptors keeps from subprocesses what the agent inherited, such as a lock or a socket of its starter.
// Go marks only the descriptors that it opens itself.
func withholdDescriptors() error {
	folder, err := os.Open("/dev/fd")
	if err != nil {
		return err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// command writes the files that came with the job into dir, which the program then starts in.
func (p *Program) command(dir string) (*exec.Cmd, error) {
	argv, err := p.argv()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: argv[0], Args: argv}
	path := cmp.Or(p.Env.Get("PATH"), os.Getenv("PATH"))
	cmd.Env = []string{"PATH=" + path}
	for _, variable := range p.Env {
		cmd.Env = append(cmd.Env, variable.Key+"="+variable.Value)
	}
	// A fork elsewhere would inherit a file that is being written, which then could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for _, file := range p.attachments {
		name, mode := filepath.Join(dir, file.Name), os.FileMode(0o600)
		if cmd.Dir = dir; file.Executable {
			mode = 0o700
		}
		if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, file.Content, mode)); err != nil {
			return nil, err
		}
	}
	if strings.Contains(cmd.Path, "/") {
		return cmd, nil
	}
	// exec.LookPath would search the agent's PATH, and not the program's.
	for _, folder := range filepath.SplitList(path) {
		if found, err := exec.LookPath(filepath.Join(folder, cmd.Path)); err == nil && filepath.IsAbs(found) {
			cmd.Path = found
			return cmd, nil
		}
	}
	return nil, fmt.Errorf("there is no program %q in PATH; install it on the node or, if it is among files, write ./%s", argv[0], argv[0])
}

// connect starts the command on pipes of our own, since Wait would close those of os/exec with output still unread.
func (c *process) connect(cmd *exec.Cmd, notify func()) error {
	var theirs [3]*os.File
	for i, pipe := range []func() (r, w *os.File, err error){os.Pipe, unwatchedPipe, os.Pipe} {
		r, w, err := pipe()
		if err != nil {
			return err
		}
		if i == 0 {
			r, w = w, r
		}
		c.pipes, theirs[i] = append(c.pipes, r), w
		defer w.Close()
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
	if err := cmd.Start(); err != nil {
		return err
	}
	c.out, c.in, c.pid = newOutbox(), newInbox(notify), cmd.Process.Pid
	c.running.Go(func() { c.out.pour(c.pipes[0]) })
	c.running.Go(func() { c.in.fill(c) })
	c.running.Go(func() { c.log.follow(c.pipes[2]) })
	c.running.Go(func() {
		c.exit = cmd.Wait()
		close(c.exited)
	})
	// One that has left the group is still ours to end.
	c.leash = leash{c.leash, cmd.Process}
	return nil
}

// unwatchedPipe is os.Pipe without Go's network poller, which would wake for each message, read or not.
func unwatchedPipe() (r, w *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var ends [2]int
	if err := syscall.Pipe(ends[:]); err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return os.NewFile(uintptr(ends[0]), "|0"), os.NewFile(uintptr(ends[1]), "|1"), nil
}

// Read reads the subprocess's output. That ends after its exit, even if a process it left behind holds the pipe open.
func (c *process) Read(p []byte) (int, error) {
	stdout := []unix.PollFd{{Fd: int32(c.pipes[1].Fd()), Events: unix.POLLIN}}
	for exited := false; ; {
		if ready, err := unix.Poll(stdout, int(grace.Milliseconds())); ready > 0 {
			return c.pipes[1].Read(p)
		} else if exited && err == nil {
			return 0, io.EOF
		}
		exited = c.hasExited()
	}
}

func (c *process) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

type leash struct {
	io.Closer
	held *os.Process
}

func (l leash) Close() error { return errors.Join(l.held.Kill(), l.Closer.Close()) }

// stop ends the subprocess's input, gives it a moment to exit, and returns how it ended.
func (c *process) stop() error {
	_ = c.pipes[0].Close()
	select {
	case <-c.exited:
	case <-time.After(grace):
	}
	c.kill()
	return c.exit
}

// kill ends the whole group, and removes its folder.
func (c *process) kill() { c.killed.Do(c.killOnce) }

func (c *process) killOnce() {
	if c.warden != nil && c.warden.Process != nil {
		// The group's id cannot have been reused, since its leader has not been waited for.
		_ = syscall.Kill(-c.warden.Process.Pid, syscall.SIGKILL)
		_ = c.leash.Close()
		_ = c.warden.Wait()
	}
	for _, pipe := range c.pipes {
		_ = pipe.SetDeadline(time.Now().Add(grace))
	}
	if c.in != nil {
		c.out.close()
		c.in.close()
	}
	c.running.Wait()
	for _, pipe := range c.pipes {
		_ = pipe.Close()
	}
	_ = os.RemoveAll(c.dir)
}

// end stops a subprocess whose conversation an error has ended, and describes that with its last words.
func (c *process) end(cause error) error {
	if errors.Is(cause, io.EOF) {
		cause = fmt.Errorf("it ended (%w)", cmp.Or(c.stop(), errFinished))
	} else {
		c.kill()
		// It may quote the subprocess's output.
		cause = errors.New(c.log.conceal(cause.Error()))
	}
	if words := c.log.lastWords(); words != "" {
		return fmt.Errorf("the subprocess failed: %w: %s", cause, words)
	}
	return fmt.Errorf("the subprocess failed: %w", cause)
}

var errFinished = errors.New("exit status 0")
