package http

import (
	"bufio"
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func freeAddress(t testing.TB) string {
	port := must(lab.ReservePort())
	t.Cleanup(port.Release)
	return fmt.Sprint("127.0.0.1:", port.Number)
}

// post returns the answer's status and body, or the error.
func post(ctx context.Context, client *http.Client, url string, body io.Reader, headers ...string) string {
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, url, body))
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	answer, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return fmt.Sprintf("%d %s", answer.StatusCode, bytes.TrimSpace(text))
}

// The client gives up a request only on a 200, so any that was answered before its commit would show as a loss.
func TestSourceConforms(t *testing.T) {
	conformance.Source(t, func(t *testing.T) conformance.Input {
		address, client := freeAddress(t), &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		var sending sync.WaitGroup
		t.Cleanup(sending.Wait)
		return conformance.Input{Config: &Source{Listen: address}, Repeats: true, Send: func(from, to int64) {
			for ; from < to; from += 50 {
				lines := conformance.Lines(from, from+50)
				sending.Go(func() {
					ctx := t.Context()
					for ctx.Err() == nil && !strings.HasPrefix(post(ctx, client, "http://"+address, bytes.NewReader(lines)), "200") {
						time.Sleep(time.Millisecond)
					}
				})
			}
		}}
	})
}

// reading is a source's task, of which the test plays the engine.
type reading struct {
	*source
	url   string
	woken chan struct{}
	rows  []string
}

func openSource(t testing.TB, c *Source, epochs bool) *reading {
	r := &reading{woken: make(chan struct{}, 1)}
	c.Listen = freeAddress(t)
	plan := must(c.Bind(connector.Use{Needs: tuple.Needs{"v": true}}))
	r.url, r.source = "http://"+c.Listen, must(plan.Open(connector.SourceEnv{
		Context: t.Context(), Shards: []*state.Shard{state.NewShard()}, Epochs: epochs,
		Emit: func(b *tuple.Batch) {
			for row := range b.Len {
				if _, timed := t.(*testing.B); !timed {
					r.rows = append(r.rows, string(tuple.AppendText(nil, b.Columns[0].Value(row))))
				}
			}
		},
		Reject: func(reject tuple.Reject) { r.rows = append(r.rows, "rejected "+string(reject.Raw)) },
		Wake: func() {
			select {
			case r.woken <- struct{}{}:
			default:
			}
		},
	})).(*source)
	t.Cleanup(func() {
		if r.source != nil {
			r.Close()
		}
	})
	return r
}

// serve reads until a call returns.
func (r *reading) serve(call func() string) string {
	answer := make(chan string, 1)
	go func() { answer <- call() }()
	for {
		select {
		case text := <-answer:
			return text
		case <-r.woken:
			for must(r.Read(tuple.BatchRows)).Next.IsZero() {
			}
		}
	}
}

func TestARequestIsAnsweredOnlyByItsOwnCommit(t *testing.T) {
	r := openSource(t, &Source{}, true)
	var answers []chan string
	for epoch := range uint64(2) {
		answer := make(chan string, 1)
		go func() { answer <- post(t.Context(), http.DefaultClient, r.url, strings.NewReader(`{"v":1}`)) }()
		<-r.woken
		must(r.Read(1))
		r.Sealed(epoch + 1)
		answers = append(answers, answer)
	}
	r.Committed(1)
	r.Close()
	r.source = nil
	if first, second := <-answers[0], <-answers[1]; first != `200 {"accepted":1,"rejected":0}` || !strings.HasPrefix(second, "503") {
		t.Errorf("the committed request got %s, and the other %s", first, second)
	}
}

func TestBodiesAsClientsSendThem(t *testing.T) {
	for _, c := range []struct{ format, body, answer, rows string }{
		{"", "", `200 {"accepted":0,"rejected":0}`, ""},
		{"", "{\"v\":1}\r\n\r\n{\"v\":2}", `200 {"accepted":2,"rejected":0}`, "1,2"},
		{"", "\uFEFF{\n  \"v\": \"a b\"\n}\n", `200 {"accepted":1,"rejected":0}`, "a b"},
		{"", "[{\"v\":1},\n 7, {\"v\":12345678901234567890.10}]", `200 {"accepted":2,"rejected":1}`, "rejected 7,1,12345678901234567890.10"},
		{"", "{\"v\":1}\n{broken\n", `200 {"accepted":1,"rejected":1}`, "rejected {broken,1"},
		{"csv", "n;v\n1;007\n", `200 {"accepted":1,"rejected":0}`, "007"},
		{"csv", "a,b\n1,2\n", `400 {"accepted":0,"rejected":0,"error":`, ""},
	} {
		keys := &Source{}
		keys.Format = c.format
		r := openSource(t, keys, false)
		answer := r.serve(func() string { return post(t.Context(), http.DefaultClient, r.url, strings.NewReader(c.body)) })
		if rows := strings.Join(r.rows, ","); !strings.HasPrefix(answer, c.answer) || rows != c.rows {
			t.Errorf("%q: got %s and %q, want %s and %q", c.body, answer, rows, c.answer, c.rows)
		}
	}
}

// exchange sends raw text, and returns the status line of the answer.
func exchange(r *reading, text string) string {
	conn := must(net.Dial("tcp", r.server.keys.Listen))
	defer conn.Close()
	go func() { _, _ = io.WriteString(conn, text) }()
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return line
}

func TestRequestsThatAreTurnedAway(t *testing.T) {
	token := "s3cret"
	guarded, open := openSource(t, &Source{Token: &token}, false), openSource(t, &Source{}, false)
	const start, bearer, body = "POST / HTTP/1.1\r\nHost: a\r\n", "Authorization: Bearer s3cret\r\n", "Content-Length: 7\r\n\r\n{\"v\":1}"
	for _, c := range []struct {
		to           *reading
		text, status string
	}{
		{guarded, start + body, "401"},
		{guarded, start + "Authorization: Bearer s3cre\r\n" + body, "401"},
		{guarded, start + "Authorization: Basic s3cret\r\n" + body, "401"},
		{open, start + "Origin: https://example.org\r\n" + body, "403"},
		{open, "GET / HTTP/1.1\r\nHost: a\r\n\r\n", "405"},
		{guarded, start + bearer + "Content-Encoding: gzip\r\n" + body, "415"},
		{guarded, start + bearer + "Content-Length: 16777217\r\n\r\n", "413"},
		{guarded, start + bearer + "Transfer-Encoding: chunked\r\n\r\n1000001\r\n" + strings.Repeat("x", maxBody+1) + "\r\n", "413"},
		{guarded, start + "Long: " + strings.Repeat("x", maxHeaders+5000) + "\r\n" + body, "431"},
	} {
		if got := c.to.serve(func() string { return exchange(c.to, c.text) }); !strings.Contains(got, c.status) {
			t.Errorf("%.90q: got %q, want %s", c.text, got, c.status)
		}
	}
	got := guarded.serve(func() string { return exchange(guarded, start+bearer+body) })
	if !strings.Contains(got, "200") || len(guarded.rows) != 1 || len(open.rows) != 0 || guarded.server.buffered.Load() != 0 {
		t.Errorf("got %q, the rows %q and %q, and %d bytes held", got, guarded.rows, open.rows, guarded.server.buffered.Load())
	}
}

func TestSlowClientsAndAFullBufferHoldNobodyElseUp(t *testing.T) {
	keys := &Source{Listen: freeAddress(t)}
	s := newServer(keys, nil, must(keys.Layout("", nil, false)), func() {})
	s.ReadHeaderTimeout, s.ReadTimeout = 200*time.Millisecond, 200*time.Millisecond
	must(0, s.listen())
	defer s.close()
	r := &reading{source: &source{server: s}}
	if got := exchange(r, "POST / HTTP/1.1\r\nHo"); strings.Contains(got, "200") {
		t.Errorf("half a header got %q", got)
	}
	// On a slow machine, the time may run out before the header is read.
	if got := exchange(r, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 16000000\r\n\r\n{"); got != "" && !strings.Contains(got, "408") {
		t.Errorf("half a body got %q", got)
	}
	if s.next() != nil || s.buffered.Load() != 0 {
		t.Errorf("a part of a request was queued, or still holds %d bytes", s.buffered.Load())
	}
	s.buffered.Store(maxBuffered)
	answer := httptest.NewRecorder()
	s.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/", strings.NewReader("{}")))
	if answer.Code != http.StatusServiceUnavailable || answer.Header().Get("Retry-After") == "" || s.buffered.Load() != maxBuffered {
		t.Errorf("with the buffer full, got %d %v", answer.Code, answer.Header())
	}
}

func TestTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	pair := donor.TLS.Certificates[0]
	r := openSource(t, &Source{TLS: &Certificate{
		Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})),
	}}, false)
	for url, want := range map[string]bool{r.url: false, "https://" + r.server.keys.Listen: true} {
		got := r.serve(func() string { return post(t.Context(), donor.Client(), url, strings.NewReader(`{"v":1}`)) })
		if strings.HasPrefix(got, "200") != want {
			t.Errorf("%s: %s", url, got)
		}
	}
}

func TestUnsafeKeysAreRefused(t *testing.T) {
	token, empty := "s3cret", ""
	for want, keys := range map[string]Source{
		"set token":           {Listen: ":8080"},
		"set tls":             {Listen: "192.0.2.1:8080", Token: &token},
		"no request could":    {Listen: "127.0.0.1:8080", Token: &empty},
		"is not an address":   {Listen: "8080"},
		"as PEM text, not as": {Listen: ":8080", Token: &token, TLS: &Certificate{"cert.pem", "key.pem"}},
	} {
		if _, err := keys.Bind(connector.Use{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", keys, err, want)
		}
	}
	must((&Source{Listen: ":8080", Token: &token, Plaintext: true}).Bind(connector.Use{}))
}

func TestAnAddressInUseIsWaitedForOnlyWithEpochs(t *testing.T) {
	holder := must(net.Listen("tcp", freeAddress(t)))
	defer holder.Close()
	plan := must((&Source{Listen: holder.Addr().String()}).Bind(connector.Use{}))
	var cause error
	env := connector.SourceEnv{Shards: []*state.Shard{state.NewShard()}, Waiting: func(err error) { cause = err }}
	if _, err := plan.Open(env); err == nil {
		t.Error("a run without epochs opened on an address in use")
	}
	env.Epochs = true
	s := must(plan.Open(env)).(*source)
	defer s.Close()
	s.takenSince = s.takenSince.Add(-2 * handover)
	if must(s.Read(1)); cause == nil || !strings.Contains(cause.Error(), holder.Addr().String()) {
		t.Errorf("it waits for %v", cause)
	}
	holder.Close()
	if must(s.Read(1)); cause != nil {
		t.Errorf("it still waits for %v", cause)
	}
}

func TestElementsBecomeLinesAsTheyWereSpelt(t *testing.T) {
	const element = "{\"a\":1.0,\"a\":12345678901234567890,\"b\":\"<\\u0041\xff\u2028\"}"
	spread := strings.ReplaceAll(element, ",", ",\n ")
	for body, want := range map[string]string{"[" + spread + ", 2]": element + "\n2\n", spread: element + "\n", "[ ]": ""} {
		if lines := asLines([]byte(body)); string(lines) != want {
			t.Errorf("%q gave %q", body, lines)
		}
	}
}

func TestAnArrayOfTinyElementsIsNotHeldOneByOne(t *testing.T) {
	const count = 20_000
	body := []byte("[" + strings.Repeat("{},", count-1) + "{}]")
	var lines []byte
	if allocations := testing.AllocsPerRun(1, func() { lines = asLines(body) }); allocations >= count {
		t.Errorf("%d elements took %.0f allocations", count, allocations)
	}
	if string(lines) != strings.Repeat("{}\n", count) {
		t.Errorf("the lines begin %.20q", lines)
	}
}

func TestConnectionsPastTheCapWait(t *testing.T) {
	s := newServer(&Source{Listen: freeAddress(t)}, nil, nil, nil)
	s.queue, s.ReadHeaderTimeout, s.ReadTimeout = make(chan *request, 1), time.Hour, time.Hour
	if err := s.listen(); err != nil {
		t.Fatal(err)
	}
	defer s.close()
	silent, next := must(net.Dial("tcp", s.keys.Listen)), must(net.Dial("tcp", s.keys.Listen))
	defer next.Close()
	must(io.WriteString(next, "GET / HTTP/1.0\r\n\r\n"))
	answered := func(within time.Duration) bool {
		_ = next.SetReadDeadline(time.Now().Add(within))
		_, err := next.Read(make([]byte, 1))
		return err == nil
	}
	if answered(50 * time.Millisecond) {
		t.Error("one more was taken")
	}
	if silent.Close(); !answered(time.Minute) {
		t.Error("it was not taken once there was room")
	}
}
