package http

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/thalweg-io/thalweg/internal/format"
)

const (
	maxBody, maxHeaders = 16 << 20, 32 << 10
	// maxBuffered bounds the bodies that have arrived, in whole or in part, and are not emitted yet.
	maxBuffered    = 64 << 20
	maxConnections = 4096

	headerTimeout, bodyTimeout, idleTimeout = 5 * time.Second, 30 * time.Second, time.Minute
	answerTimeout                           = 5 * time.Second
	// closeTimeout is how long the last answers have to leave.
	closeTimeout = 500 * time.Millisecond
)

var (
	errTaken = errors.New("another program or job is listening there")
	errBusy  = errors.New("the job is not keeping up")
)

// receipt is the body of every answer.
type receipt struct {
	Accepted int    `json:"accepted"`
	Rejected int    `json:"rejected"`
	Error    string `json:"error,omitempty"`
}

// request passes from its handler to the task, which fills in the rest before it closes emitted.
type request struct {
	origin string
	body   []byte
	// reserved is its share of maxBuffered.
	reserved int64
	context  context.Context
	emitted  chan struct{}

	receipt
	// epoch is nil if there is no commit to wait for.
	epoch *epoch
}

type server struct {
	http.Server
	keys     *Source
	secured  *tls.Config
	layout   *format.Layout
	wake     func()
	listener net.Listener
	// queue has room for a request from each connection that may be open.
	queue    chan *request
	buffered atomic.Int64
	closed   chan struct{}
}

func newServer(keys *Source, secured *tls.Config, layout *format.Layout, wake func()) *server {
	s := &server{
		keys: keys, secured: secured, layout: layout, wake: wake,
		queue: make(chan *request, maxConnections), closed: make(chan struct{}),
	}
	s.Server = http.Server{
		Handler: s, MaxHeaderBytes: maxHeaders, ReadHeaderTimeout: headerTimeout, ReadTimeout: bodyTimeout, IdleTimeout: idleTimeout,
		// Strangers must not be able to fill the agent's log.
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	return s
}

func (s *server) listen() error {
	listener, err := net.Listen("tcp", s.keys.Listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen on %s: %w", s.keys.Listen, errTaken)
	} else if err != nil {
		return err
	}
	if s.listener = netutil.LimitListener(listener, cap(s.queue)); s.secured != nil {
		s.listener = tls.NewListener(s.listener, s.secured)
	}
	go func() { _ = s.Serve(s.listener) }()
	return nil
}

func (s *server) close() {
	// Shutdown alone would miss a listener that Serve has not begun with.
	if close(s.closed); s.listener != nil {
		s.listener.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = s.Shutdown(ctx)
	_ = s.Close()
}

// next returns a request whose client is still there, or nil.
func (s *server) next() *request {
	for len(s.queue) > 0 {
		r := <-s.queue
		if r.context.Err() == nil {
			return r
		}
		s.buffered.Add(-r.reserved)
	}
	return nil
}

func (s *server) finish(r *request) {
	s.buffered.Add(-r.reserved)
	r.body = nil
	close(r.emitted)
}

func (s *server) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	status, answer := s.admit(in)
	if status == http.StatusOK {
		status, answer = s.take(w, in)
	}
	header := w.Header()
	switch header.Set("Content-Type", "application/json"); status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	case http.StatusMethodNotAllowed:
		header.Set("Allow", "POST, PUT")
	case http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
	control := http.NewResponseController(w)
	if status != http.StatusOK {
		// A stranger gets neither an idle connection nor the time to trickle a body in.
		header.Set("Connection", "close")
		_ = control.SetReadDeadline(time.Now().Add(time.Second))
	}
	_ = control.SetWriteDeadline(time.Now().Add(answerTimeout))
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer)
}

var tooLarge = receipt{Error: fmt.Sprintf("the body is larger than %d MiB; send it in parts", maxBody>>20)}

// admit judges a request by its headers.
func (s *server) admit(in *http.Request) (int, receipt) {
	switch encoding := in.Header.Get("Content-Encoding"); {
	case s.keys.Token != nil && !bears(in, *s.keys.Token):
		return http.StatusUnauthorized, receipt{Error: "send the source's token as Authorization: Bearer TOKEN"}
	case s.keys.Token == nil && in.Header.Get("Origin") != "":
		// Any web page can have a browser post to loopback, and the browser then names the page.
		return http.StatusForbidden, receipt{Error: "a source without a token takes nothing from web pages"}
	case in.Method != http.MethodPost && in.Method != http.MethodPut:
		return http.StatusMethodNotAllowed, receipt{Error: "send records with POST"}
	case encoding != "" && encoding != "identity":
		return http.StatusUnsupportedMediaType, receipt{Error: "send the body without a Content-Encoding"}
	case in.ContentLength > maxBody:
		return http.StatusRequestEntityTooLarge, tooLarge
	}
	return http.StatusOK, receipt{}
}

// bears compares hashes, so that the time it takes tells nothing of the token, not even its length.
func bears(in *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(in.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

// take queues a request's records, and waits for their commit.
func (s *server) take(w http.ResponseWriter, in *http.Request) (int, receipt) {
	r := &request{origin: "request from " + in.RemoteAddr, context: in.Context(), emitted: make(chan struct{})}
	err := s.receive(r, http.MaxBytesReader(w, in.Body, maxBody), in.ContentLength)
	if err == nil {
		select {
		case s.queue <- r:
			s.wake()
		default:
			err = errBusy
		}
	}
	if err != nil {
		s.buffered.Add(-r.reserved)
	}
	switch {
	case errors.Is(err, errBusy):
		return http.StatusServiceUnavailable, receipt{Error: err.Error() + "; send the request again"}
	case errors.As(err, new(*http.MaxBytesError)):
		return http.StatusRequestEntityTooLarge, tooLarge
	case err != nil:
		return http.StatusRequestTimeout, receipt{Error: "the body did not arrive whole"}
	case !s.await(r, r.emitted) || r.epoch != nil && !s.await(r, r.epoch.committed):
		return http.StatusServiceUnavailable, receipt{Error: "the source closed before it saw the commit; send the request again"}
	case r.Error != "":
		return http.StatusBadRequest, r.receipt
	}
	return http.StatusOK, r.receipt
}

func (s *server) await(r *request, event <-chan struct{}) bool {
	select {
	case <-event:
	case <-s.closed:
	case <-r.context.Done():
	}
	// A moved source hears of its last commit just before it closes.
	select {
	case <-event:
		return true
	default:
		return false
	}
}

// receive reserves memory as the body arrives, so that a length that is only announced holds little of it.
func (s *server) receive(r *request, body io.Reader, length int64) error {
	const firstRoom = 64 << 10
	if length < 0 {
		length = maxBody
	}
	for {
		if len(r.body) == cap(r.body) {
			// One more byte than the length lets a read see the end.
			room := min(max(4*r.reserved, firstRoom), length+1)
			total := s.buffered.Add(room - r.reserved)
			if r.reserved = room; total > maxBuffered {
				return errBusy
			}
			r.body = append(make([]byte, 0, room), r.body...)
		}
		n, err := body.Read(r.body[len(r.body):cap(r.body)])
		if r.body = r.body[:len(r.body)+n]; errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	if s.layout.Format() == "json" {
		r.body = asLines(r.body)
	}
	return nil
}

// asLines turns a body that is one JSON array, or one object over several lines, into an object a line.
func asLines(body []byte) []byte {
	text := bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	isArray := bytes.HasPrefix(text, []byte("["))
	if !isArray && bytes.IndexByte(text, '\n') < 0 || !json.Valid(text) {
		return body
	}
	// One at a time, since a list of tiny elements would take a hundred times the body's memory.
	// Whether an element makes a tuple is for the line's parser to say.
	asSent := json.DefaultOptionsV1()
	var lines bytes.Buffer
	elements := jsontext.NewDecoder(bytes.NewReader(text), asSent)
	compact := jsontext.NewEncoder(&lines, asSent, jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false))
	if isArray {
		_, _ = elements.ReadToken()
	}
	for element, err := elements.ReadValue(); err == nil; element, err = elements.ReadValue() {
		_ = compact.WriteValue(element)
	}
	return lines.Bytes()
}
