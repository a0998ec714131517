// Package pgtest runs a real PostgreSQL server on loopback, for tests. It needs Debian's postgresql package.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// The server's one account, which is a superuser.
const User, Password = "tester", "pg-test-Zq83kd"

const (
	patience = 2 * time.Minute
	logLines = 40
)

// Server is stopped and removed when its test ends.
type Server struct {
	// Address is host:port, and URL has the account and the database too.
	Address, URL string

	t         testing.TB
	bin, dir  string
	owner     *syscall.Credential
	server    *lab.Process
	arguments []string
}

// Start makes a database cluster and serves it. Each setting is NAME=VALUE.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(programs) == 0 {
		t.Fatal("PostgreSQL is missing; install Debian's postgresql package")
	}
	s := &Server{t: t, bin: filepath.Dir(programs[len(programs)-1])}
	port, err := lab.ReservePort()
	s.must(err)
	t.Cleanup(port.Release)
	s.Address = fmt.Sprint("127.0.0.1:", port.Number)
	s.URL = s.URLAt(s.Address)
	// The folder of t.TempDir is closed to the account that the server runs as.
	s.dir, err = os.MkdirTemp("", "pgtest")
	s.must(err)
	t.Cleanup(func() {
		s.Stop()
		os.RemoveAll(s.dir)
	})
	s.must(os.WriteFile(filepath.Join(s.dir, "password"), []byte(Password), 0o644))
	if os.Geteuid() == 0 {
		s.leaveRoot()
	}
	initdb := s.launch("initdb", "-D", "data", "-U", User, "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
	if err := initdb.Wait(t.Context()); err != nil {
		t.Fatalf("initdb: %v\n%s", err, lab.Tail(s.log(), logLines))
	}
	s.arguments = []string{"-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(port.Number), "-k", "", "-c", "timezone=UTC"}
	for _, setting := range settings {
		s.arguments = append(s.arguments, "-c", setting)
	}
	s.Restart()
	return s
}

// URLAt is URL by way of another address, such as a relay's.
func (s *Server) URLAt(address string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/postgres?sslmode=disable", User, Password, address)
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// leaveRoot has the server run as the package's account, since it refuses to run as root.
func (s *Server) leaveRoot() {
	account, err := user.Lookup("postgres")
	s.must(err)
	uid, errUser := strconv.Atoi(account.Uid)
	gid, errGroup := strconv.Atoi(account.Gid)
	s.must(errors.Join(errUser, errGroup, os.Chown(s.dir, uid, gid)))
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func (s *Server) log() string { return filepath.Join(s.dir, "log") }

func (s *Server) launch(program string, arguments ...string) *lab.Process {
	s.t.Helper()
	cmd := exec.Command(filepath.Join(s.bin, program), arguments...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, []string{"LC_ALL=C"}, &syscall.SysProcAttr{Credential: s.owner}
	// After SIGKILL, its shared memory would stay behind.
	process, err := lab.StartCommand(s.log(), cmd, syscall.SIGQUIT)
	s.must(err)
	return process
}

// Stop ends the server as a crash would, so that it recovers from its log when it starts again.
func (s *Server) Stop() {
	if s.server != nil {
		_ = s.server.Signal(syscall.SIGQUIT)
		_ = s.server.Wait(context.Background())
		s.server = nil
	}
}

// Restart stops the server if it runs, starts it on the same port, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.server = s.launch("postgres", s.arguments...)
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if _, err := s.TryQuery("SELECT 1"); err == nil {
			return
		} else if !s.server.Running() || time.Now().After(deadline) {
			s.t.Fatalf("PostgreSQL did not start: %v\n%s", err, lab.Tail(s.log(), logLines))
		}
	}
}

// Query runs statements, and returns the rows of the last, with | between their cells and NULL for a null.
func (s *Server) Query(sql string) []string {
	s.t.Helper()
	rows, err := s.TryQuery(sql)
	s.must(err)
	return rows
}

// TryQuery is Query for a caller that handles the error.
func (s *Server) TryQuery(sql string) (rows []string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, s.URL)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		return nil, err
	}
	for _, row := range results[len(results)-1].Rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = string(cell); cell == nil {
				cells[i] = "NULL"
			}
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
	return rows, nil
}
