package api

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

func TestTheServerTurnsAwayLongAndSlowHeaders(t *testing.T) {
	server := New(Config{Logger: slog.New(slog.DiscardHandler)}).Server()
	if min(server.ReadHeaderTimeout, server.ReadTimeout, server.WriteTimeout, server.IdleTimeout) <= 0 {
		t.Fatal("a slow client could stay for ever")
	}
	server.ReadHeaderTimeout /= 5
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	const start = "GET /healthz HTTP/1.1\r\nHost: a\r\n"
	for sent, want := range map[string]string{start + "X: " + strings.Repeat("x", 24<<10) + "\r\n\r\n": " 431 ", start: ""} {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = io.WriteString(conn, sent)
		answer, err := io.ReadAll(conn)
		if conn.Close(); errors.Is(err, os.ErrDeadlineExceeded) || !strings.Contains(string(answer), want) {
			t.Errorf("want %q and a closed connection, got %q, %v", want, answer, err)
		}
	}
}
