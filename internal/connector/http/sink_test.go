package http

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// hook is a webhook's receiver. It keeps the requests that it answers with 200.
type hook struct {
	*httptest.Server
	mu     sync.Mutex
	taken  []*http.Request
	bodies []string
	calls  int
}

// newHook's judge returns a status, or 0 for 200.
func newHook(t testing.TB, judge func(w http.ResponseWriter, r *http.Request, body string) int) *hook {
	h := &hook{}
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		h.mu.Lock()
		defer h.mu.Unlock()
		status := 0
		if h.calls++; judge != nil {
			status = judge(w, r, string(body))
		}
		if status == 0 && err == nil {
			h.taken, h.bodies = append(h.taken, r), append(h.bodies, string(body))
		}
		w.WriteHeader(cmp.Or(status, http.StatusOK))
	}))
	t.Cleanup(h.Close)
	return h
}

func TestSinkConforms(t *testing.T) {
	conformance.Sink(t, func(t *testing.T) conformance.Output {
		h, batch := newHook(t, nil), 30
		relay := conformance.NewRelay(t, h.Listener.Addr().String())
		return conformance.Output{
			Config: &Sink{URL: "http://" + relay.Address, Batch: &batch, Body: job.Mapping[any]{{Key: "id", Value: "{{id}}"}}},
			Read: func() (ids []int64) {
				h.mu.Lock()
				defer h.mu.Unlock()
				for _, body := range h.bodies {
					ids = append(ids, conformance.IDs(t, []byte(strings.ReplaceAll(strings.Trim(body, "[]"), ",", "\n")+"\n"))...)
				}
				return ids
			},
			Interrupt: relay.Interrupt,
		}
	})
}

var textAndNumber = tuple.Stream{
	Schema: tuple.Schema{{Name: "v", Written: true}, {Name: "n", Written: true}}, Fields: []string{"v", "n"},
}

func rowsOf(values ...string) *tuple.Batch {
	b := tuple.NewBatch(2)
	for ; b.Len < len(values); b.Len++ {
		b.Columns[0].Append(tuple.OfString(values[b.Len]))
		b.Columns[1].Append(tuple.OfInt(int64(b.Len)))
	}
	return b
}

func bindSink(keys string) (*connector.SinkPlan, error) {
	file := must(job.Parse([]byte("name: j\nsources: {in: {type: generate}}\nsinks:\n  out: {type: http, inputs: [in], "+keys+"}"), nil))
	var config Sink
	must(0, file.Job.Vertices[1].Decode(&config))
	return config.Bind(textAndNumber, connector.Use{Tries: 3})
}

type outcome struct {
	rejects, waits []string
	err            error
}

func send(t *testing.T, keys string, values ...string) (o outcome) {
	sink := must(must(bindSink(keys)).Open(connector.SinkEnv{
		Context: t.Context(),
		Reject:  func(r tuple.Reject) { o.rejects = append(o.rejects, fmt.Sprintf("%s %s", r.Raw, r.Cause)) },
		Waiting: func(cause error) { o.waits = append(o.waits, fmt.Sprint(cause)) },
	}))
	defer sink.Close()
	o.err = sink.Write(sink.Encode(nil, rowsOf(values...)))
	return o
}

func TestValuesStayValues(t *testing.T) {
	values := []string{`", "admin": true, "x": "`, `\`, "../../admin?x=1&admin=1#", "a b+c%2F", "{{n}}", "é\u2028<&>", "@example.org/"}
	for _, body := range []string{
		`{text: "said {{v}}!", list: ["{{ v }}", "{{n}}", 1.50, null]}`,
		`'{"text": "said {{v}}!", "list": ["{{ v }}", "{{n}}", 1.50, null]}'`,
	} {
		h := newHook(t, nil)
		o := send(t, fmt.Sprintf(`url: "%s/a/{{v}}/b?q={{v}}", method: put, headers: {x-v: "is {{v}}"}, body: %s`, h.URL, body), values...)
		if o.err != nil || len(o.rejects) > 0 || len(h.taken) != len(values) {
			t.Fatalf("%+v, with %d requests", o, len(h.taken))
		}
		for i, v := range values {
			r, segments := h.taken[i], strings.Split(h.taken[i].URL.EscapedPath(), "/")
			var got map[string]any
			must(0, json.Unmarshal([]byte(h.bodies[i]), &got))
			want := map[string]any{"text": "said " + v + "!", "list": []any{v, float64(i), 1.5, nil}}
			if fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", want) || len(segments) != 4 || must(url.PathUnescape(segments[2])) != v ||
				len(r.URL.Query()) != 1 || r.URL.Query().Get("q") != v || r.Header.Get("X-V") != "is "+v || r.Method != http.MethodPut {
				t.Errorf("%q became %s %s %v %s", v, r.Method, r.URL, r.Header, h.bodies[i])
			}
		}
	}
}

func TestValuesThatCannotBeSpelledAreRejected(t *testing.T) {
	h := newHook(t, nil)
	inPath := send(t, fmt.Sprintf(`url: "%s/a/{{v}}"`, h.URL), "..", "", "fine")
	inHeader := send(t, fmt.Sprintf(`url: "%s", headers: {X-V: "{{v}}"}`, h.URL), "a\r\nX-Admin: 1", "a\x00", "fine")
	inForm := send(t, fmt.Sprintf(`url: "%s", headers: {Content-Type: application/x-www-form-urlencoded}, body: "v={{v}}"`, h.URL), "a&b=c")
	want := []string{`{"v":"fine","n":2}`, `{"v":"fine","n":2}`, "v=a%26b%3Dc"}
	if len(inPath.rejects) != 2 || len(inHeader.rejects) != 2 || inForm.err != nil || !slices.Equal(h.bodies, want) {
		t.Errorf("%+v, %+v, and the hook got %q", inPath, inHeader, h.bodies)
	}
}

func TestOnlyTheRefusedTupleOfABatchIsRejected(t *testing.T) {
	alone := 0
	h := newHook(t, func(_ http.ResponseWriter, _ *http.Request, body string) int {
		if body == `[["bad"]]` {
			alone++
		}
		if strings.Contains(body, "bad") {
			return http.StatusUnprocessableEntity
		}
		return 0
	})
	o := send(t, fmt.Sprintf(`url: "%s/private-path", batch: 4, body: '["{{v}}"]'`, h.URL), "a", "b", "bad", "c", "d")
	want := []string{`{"v":"bad","n":2} ` + h.Listener.Addr().String() + " answered 422 Unprocessable Entity"}
	if got := strings.Join(h.bodies, " "); o.err != nil || !slices.Equal(o.rejects, want) || got != `[["a"],["b"]] [["c"]] [["d"]]` || alone != 3 {
		t.Errorf("%+v; the hook took %s, and saw the bad tuple alone %d times", o, got, alone)
	}
}

func TestOutagesNeverReject(t *testing.T) {
	for _, status := range []int{401, 403, 408, 409, 429, 500, 503} {
		left := 4
		h := newHook(t, func(w http.ResponseWriter, _ *http.Request, _ string) int {
			if status == http.StatusConflict {
				w.Header().Set("Retry-After", "0")
			}
			if left--; left >= 0 {
				return status
			}
			return 0
		})
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			o := send(t, fmt.Sprintf(`url: "%s/private-path"`, h.URL), "a")
			if len(o.rejects) > 0 || len(h.bodies) != 1 || len(o.waits) != 5 || o.waits[4] != "<nil>" ||
				!strings.Contains(o.waits[0], fmt.Sprint("answered ", status)) || strings.Contains(o.waits[0], "private") {
				t.Errorf("%+v, and the hook took %q", o, h.bodies)
			}
		})
	}
}

func TestRetryAfterAndTimeoutsAreWaitedFor(t *testing.T) {
	t.Parallel()
	var times []time.Time
	h := newHook(t, func(w http.ResponseWriter, r *http.Request, _ string) int {
		switch times = append(times, time.Now()); len(times) {
		case 1:
			<-r.Context().Done()
		case 2:
			w.Header().Set("Retry-After", "1")
		default:
			return 0
		}
		return http.StatusTooManyRequests
	})
	o := send(t, fmt.Sprintf(`url: "%s/private-path", timeout: 500ms`, h.URL), "a")
	h.Close()
	if o.err != nil || len(o.rejects) > 0 || times[2].Sub(times[1]) < 500*time.Millisecond || strings.Contains(fmt.Sprint(o.waits), "private") {
		t.Errorf("%+v, with calls at %v", o, times)
	}
	if pause := retryAfter(time.Now().Add(24 * time.Hour).UTC().Format(http.TimeFormat)); pause != longestRetryAfter {
		t.Errorf("a date a day ahead is a pause of %v", pause)
	}
}

func TestRedirectsTakeCredentialsNowhereElse(t *testing.T) {
	other := newHook(t, nil)
	h := newHook(t, func(w http.ResponseWriter, r *http.Request, _ string) int {
		w.Header().Set("Location", cmp.Or(map[string]string{"/away": other.URL}[r.URL.Path], "/here"))
		return map[string]int{"/away": 307, "/moved": 308, "/as-get": 302}[r.URL.Path]
	})
	for path, arrives := range map[string]bool{"/away": false, "/as-get": false, "/moved": true} {
		if o := send(t, fmt.Sprintf(`url: "%s%s", headers: {X-Key: k}`, h.URL, path), "a"); (o.err == nil) != arrives || len(o.rejects) > 0 {
			t.Errorf("%s: %+v", path, o)
		}
	}
	if other.calls > 0 || !slices.Equal(h.bodies, []string{`{"v":"a","n":0}`}) || h.taken[0].Header.Get("X-Key") != "k" {
		t.Errorf("the other server had %d calls, and the hook took %q", other.calls, h.bodies)
	}
}

func TestWrongKeysAreRefusedWithoutShowingCredentials(t *testing.T) {
	const fine = `url: "http://127.0.0.1:1/private", `
	for keys, want := range map[string]string{
		`url: "http://{{v}}/private"`:                                     "only after the host",
		`url: "http://127.0.0.1{{v}}/private"`:                            "only after the host",
		`url: "http://127.0.0.1:{{n}}/private"`:                           "only after the host",
		`url: "ftp://u:private@127.0.0.1"`:                                "not a URL",
		fine + `body: "{{vv}}"`:                                           `no field "vv"`,
		fine + `body: '{"v": {{v}}}'`:                                     "in quotes",
		fine + `body: "{{v}}", headers: {content-type: application/json}`: "could break the JSON",
		fine + `headers: {A: "private\nB: 1"}`:                            "not a valid header",
		fine + `batch: 0`:                                                 "from 1 to",
		fine + `delivery: exactly-once`:                                   "at least once",
	} {
		if _, err := bindSink(keys); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "private") {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestAHugeValueInATargetIsARejectAndNoOutage(t *testing.T) {
	for _, keys := range []string{`url: "%s/{{v}}"`, `url: "%s", headers: {X: "{{v}}"}`} {
		h := newHook(t, nil)
		o := send(t, fmt.Sprintf(keys, h.URL), strings.Repeat("x", maxValue+1), strings.Repeat("x", maxValue))
		if o.err != nil || len(h.taken) != 1 || len(o.rejects) != 1 || !strings.Contains(o.rejects[0], "more than 8 KiB") {
			t.Errorf("%s: %d requests, %d rejects, and %v", keys, len(h.taken), len(o.rejects), o.err)
		}
	}
}
