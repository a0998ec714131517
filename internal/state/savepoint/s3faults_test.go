package savepoint

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// scriptedS3 holds one object, and answers writes with the statuses that it is given. A real server seldom gives them.
type scriptedS3 struct {
	// answers are for the first writes. With 500 the object is stored all the same.
	answers     chan int
	object      atomic.Pointer[[]byte]
	connections atomic.Int32
	unlistable  bool
}

func (s *scriptedS3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fail := func(status int, code string) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "<Error><Code>"+code+"</Code></Error>")
	}
	body, _ := io.ReadAll(r.Body)
	switch there := s.object.Load(); {
	case r.Method == http.MethodGet && there != nil:
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(*there))
	case r.Method == http.MethodGet && s.unlistable:
		fail(http.StatusForbidden, "AccessDenied")
	case r.Method == http.MethodGet:
		fail(http.StatusNotFound, "NoSuchKey")
	case r.Method != http.MethodPut || r.Header.Get("If-None-Match") != "*":
		fail(http.StatusBadRequest, "NotOneConditionalWrite")
	case there != nil:
		fail(http.StatusPreconditionFailed, "PreconditionFailed")
	default:
		// Without TLS the body is signed in chunks, each after a line of its own.
		body = bytes.Split(body, []byte("\r\n"))[1]
		switch <-s.answers {
		case http.StatusConflict:
			fail(http.StatusConflict, "ConditionalRequestConflict")
		case http.StatusPreconditionFailed:
			s.object.Store(new([]byte("another's")))
			fail(http.StatusPreconditionFailed, "PreconditionFailed")
		case http.StatusInternalServerError:
			s.object.Store(&body)
			fail(http.StatusInternalServerError, "InternalError")
		default:
			s.object.Store(&body)
		}
	}
}

func (s *scriptedS3) start(t *testing.T, answers ...int) *Place {
	s.answers = make(chan int, len(answers))
	for _, status := range answers {
		s.answers <- status
	}
	close(s.answers)
	server := httptest.NewUnstartedServer(s)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_REGION": "test", "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret",
	} {
		t.Setenv(name, value)
	}
	p, err := Open("s3://bucket/prefix", nil)
	must(t, err)
	return p
}

func TestTheManifestOutlastsS3sPassingFaults(t *testing.T) {
	for _, status := range []int{http.StatusConflict, http.StatusInternalServerError} {
		p := new(scriptedS3).start(t, status)
		must(t, p.Finish(t.Context(), Manifest{Job: "ours"}))
		if m, err := p.Manifest(t.Context()); err != nil || m.Job != "ours" {
			t.Errorf("after %d: %+v, %v", status, m, err)
		}
	}
	p := new(scriptedS3).start(t, http.StatusConflict, http.StatusPreconditionFailed)
	wantError(t, p.Finish(t.Context(), Manifest{}), ErrExists)
}

func TestALargeManifestIsStillOneConditionalWrite(t *testing.T) {
	must(t, new(scriptedS3).start(t).objects.put(t.Context(), manifestName, make([]byte, 17<<20), false))
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	err := (&scriptedS3{unlistable: true}).start(t).Vacant(t.Context())
	if err == nil || !strings.Contains(err.Error(), "s3:ListBucket") {
		t.Errorf("got %v", err)
	}
}

func TestPlacesShareTheirConnections(t *testing.T) {
	const places = 20
	var s scriptedS3
	p := s.start(t)
	for range places {
		must(t, reopen(t, p).Vacant(t.Context()))
	}
	if s.connections.Load() == places {
		t.Error("each has its own")
	}
}
