package http

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
)

type event struct {
	V string `json:"v"`
	N int    `json:"n"`
}

func pages(count int) (values []string) {
	for i := range count {
		values = append(values, fmt.Sprintf("/articles/%d/comments?sort=newest", i))
	}
	return values
}

// The bare side encodes with encoding/json, and posts with net/http.
func BenchmarkSink(b *testing.B) {
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer receiver.Close()
	for _, batch := range []int{1, 100} {
		b.Run(fmt.Sprint("batch=", batch), func(b *testing.B) {
			values := pages(100 * batch)
			plan := must(bindSink(fmt.Sprintf("url: %q, batch: %d", receiver.URL, batch)))
			sink, rows := must(plan.Open(connector.SinkEnv{Context: b.Context()})), rowsOf(values...)
			defer sink.Close()
			client, events := &http.Client{Transport: &http.Transport{}, Timeout: defaultTimeout}, make([]event, len(values))
			for i, v := range values {
				events[i] = event{v, i}
			}
			var output []byte
			conformance.Race(b, len(values), func() {
				output = sink.Encode(output[:0], rows)
				must(0, sink.Write(output))
			}, func() {
				for at := 0; at < len(events); at += batch {
					var body any = events[at : at+batch]
					if batch == 1 {
						body = events[at]
					}
					answer := must(client.Post(receiver.URL, "application/json", bytes.NewReader(must(json.Marshal(body))))) //nolint:bodyclose // must hides it
					answer.Body.Close()
				}
			})
		})
	}
}

// The bare side serves with net/http, and decodes with encoding/json. Neither waits for a commit.
func BenchmarkSource(b *testing.B) {
	const clients, each = 8, 25
	bare := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer receipt
		for records := json.NewDecoder(r.Body); records.Decode(new(struct{ V string })) == nil; {
			answer.Accepted++
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer)
	}))
	defer bare.Close()
	for _, records := range []int{1, 100} {
		b.Run(fmt.Sprint("records=", records), func(b *testing.B) {
			var body []byte
			for i, v := range pages(records) {
				body = append(append(body, must(json.Marshal(event{v, i}))...), '\n')
			}
			client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
			load := func(url string) string {
				var sending sync.WaitGroup
				for range clients {
					sending.Go(func() {
						for range each {
							if answer := post(b.Context(), client, url, bytes.NewReader(body)); !strings.HasPrefix(answer, "200") {
								b.Error(answer)
							}
						}
					})
				}
				sending.Wait()
				return ""
			}
			r := openSource(b, &Source{}, false)
			conformance.Race(b, clients*each*records, func() { r.serve(func() string { return load(r.url) }) }, func() { load(bare.URL) })
		})
	}
}
