package lab

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestProcessLogsAndReportsItsExitStatus(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	p, err := StartProcess(log, []string{"WORD=last"}, "sh", "-c", "echo first; echo $WORD >&2; exit 3")
	if err != nil {
		t.Fatal(err)
	}
	var exit *exec.ExitError
	if err := p.Wait(t.Context()); !errors.As(err, &exit) || exit.ExitCode() != 3 {
		t.Fatalf("ended with %v, want status 3", err)
	}
	if tail := Tail(log, 1); tail != "last" {
		t.Fatalf("the log ends with %q", tail)
	}
}

func TestFrozenProcessIsNoContactAndCanBeKilled(t *testing.T) {
	p, err := StartProcess(filepath.Join(t.TempDir(), "log"), nil, "sleep", "60")
	if err != nil {
		t.Fatal(err)
	}
	defer p.Kill()
	var agents roster
	agents.enter(&Node{Process: p})
	if _, err := agents.contact(); err != nil {
		t.Fatal(err)
	}
	if err := p.Freeze(); err != nil {
		t.Fatal(err)
	}
	if _, err := agents.contact(); err == nil {
		t.Fatal("a client command would go to a frozen agent")
	}
	if p.Kill(); p.Running() {
		t.Fatal("it outlived Kill")
	}
}

func TestAwaitGivesTheLastComplaint(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	err := Await(ctx, "rain", func(context.Context) error { return errors.New("still dry") })
	if err == nil || !strings.Contains(err.Error(), "still dry") {
		t.Fatalf("got %v", err)
	}
}
