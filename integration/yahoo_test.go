package integration

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/thalweg-io/thalweg/integration/lab"
)

func TestTheYahooExample(t *testing.T) {
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "ad-events", "campaign-views"))
	must(t, err)
	t.Cleanup(broker.Close)
	campaigns, err := filepath.Abs("../examples/yahoo/campaigns.csv")
	must(t, err)
	env := []string{"BROKERS=" + broker.ListenAddrs()[0], "CAMPAIGNS=" + campaigns, "RATE=100"}

	binary, err := lab.Binary()
	must(t, err)
	run := func(name string, flags ...string) {
		log := filepath.Join(t.TempDir(), "log")
		process, err := lab.StartProcess(log, env, append([]string{binary, "run", "../examples/yahoo/" + name}, flags...)...)
		must(t, err)
		t.Cleanup(func() {
			if process.Kill(); t.Failed() {
				t.Logf("--- %s\n%s", name, lab.Tail(log, 20))
			}
		})
	}
	connect := func(topic string) *kgo.Client {
		client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.ConsumeTopics(topic),
			kgo.DefaultProduceTopic(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		must(t, err)
		t.Cleanup(client.Close)
		return client
	}
	events, results := connect("ad-events"), connect("campaign-views")
	read := func(client *kgo.Client) (lines []string) {
		fetches := client.PollFetches(patient(t))
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { lines = append(lines, string(r.Value)) })
		return lines
	}

	// These views are long past, so the feeder's first events close their windows.
	var views []*kgo.Record
	for ad := range 1000 {
		for half := range 2 {
			views = append(views, kgo.SliceRecord(fmt.Appendf(nil,
				`{"ad_id":"ad-%d","event_type":"view","event_time":%d}`, ad, 1717232400000+500*half)))
		}
	}
	must(t, events.ProduceSync(t.Context(), views...).FirstErr())
	run("events.yaml")
	run("job.yaml", "--data-dir", t.TempDir())

	type count struct {
		Campaign string `json:"campaign_id"`
		Start    string `json:"window_start"`
		Views    int
	}
	seen := map[string]bool{}
	for len(seen) < 100 {
		for _, row := range decodeLines[count](t, read(results)) {
			if row.Start != "2024-06-01T09:00:00Z" {
				continue
			} else if seen[row.Campaign] || row.Views != 20 {
				t.Fatalf("each campaign has 20 views, once; got %+v", row)
			}
			seen[row.Campaign] = true
		}
	}
}
