package tcp

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
)

func TestLinesOutliveABrokenConnection(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	var causes []error
	s := &sender{address: listener.Addr().String(), env: connector.SinkEnv{Context: ctx}, outage: connector.Outage{
		Context: ctx, Waiting: func(cause error) { causes = append(causes, cause) },
	}}
	if err := errors.Join(s.Write([]byte("1\n")), s.Sync()); err != nil {
		t.Fatal(err)
	}
	first, _ := listener.Accept()
	_, err = first.Read(make([]byte, 2))
	if err := errors.Join(err, first.Close(), s.Write([]byte("2\n")), s.Sync(), s.Close()); err != nil || len(causes) != 2 {
		t.Fatal(err, causes)
	}
	second, _ := listener.Accept()
	defer second.Close()
	if got, _ := io.ReadAll(second); !strings.HasSuffix(string(got), "2\n") {
		t.Errorf("the new connection got %q", got)
	}
}
