package nats

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/broker"
	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestSourceConforms(t *testing.T) {
	t.Parallel()
	conformance.Source(t, func(t *testing.T) conformance.Input {
		r := start(t, jetstream.StreamConfig{})
		relay := r.relay()
		return conformance.Input{Config: &Source{Connection: r.keys, Subject: "events.ids.*"}, Interrupt: relay.Interrupt,
			Send: func(from, to int64) {
				for id := from; id < to; id++ {
					if r.send("events.ids.a", string(conformance.Lines(id, id+1))); id%7 == 0 {
						r.send("events.other", "not JSON")
					}
				}
			}}
	})
}

func lines(r *rig) *Source {
	return &Source{Connection: r.keys, Format: "lines"}
}

func requireRows(t *testing.T, s *brokertest.Source, want ...string) {
	t.Helper()
	if s.UntilRows(len(want)); !slices.Equal(s.Rows, want) {
		t.Fatalf("got %q, want %q", s.Rows, want)
	}
}

func TestRejectsNameTheirSequence(t *testing.T) {
	t.Parallel()
	r := start(t, jetstream.StreamConfig{})
	r.send("events.a", `{"id":1}`, "", "broken", `{"id":4}`)
	s := brokertest.OpenSource(t, &Source{Connection: r.keys}, brokertest.Shards(), "id", tuple.Origin, tuple.Line)
	if requireRows(t, s, "1 EVENTS 1", "4 EVENTS 4"); len(s.Rejects) != 1 || s.Rejects[0].Origin != "EVENTS" || s.Rejects[0].Line != 3 {
		t.Errorf("the rejects are %+v", s.Rejects)
	}
}

func TestLatestGoesOnAcrossRestartsOfTheServer(t *testing.T) {
	t.Parallel()
	r, shards := start(t, jetstream.StreamConfig{}), brokertest.Shards()
	r.send("events.a", "old")
	open := func() *brokertest.Source {
		keys := lines(r)
		keys.Start = "latest"
		return brokertest.OpenSource(t, keys, shards, "line")
	}
	s := open()
	s.Until("the first cursor", func() bool { return s.Source.(*reader).cursor.Next > 0 })
	for round := range 3 {
		s.Save()
		r.server.Shutdown()
		s.Until("a cause", func() bool { return s.WaitsFor("cannot read the NATS stream EVENTS") })
		must(t, s.Close())
		r.server.WaitForShutdown()
		r.launch()
		r.create(jetstream.StreamConfig{Description: fmt.Sprint("update ", round)})
		r.send("events.a", fmt.Sprint(round))
		s = open()
		requireRows(t, s, fmt.Sprint(round))
	}
}

func TestLostMessagesPauseUnlessSkipped(t *testing.T) {
	t.Parallel()
	for cause, lose := range map[string]func(*rig){
		"sequences 2 to 3 expired": func(r *rig) { r.send("events.a", "lost", "lost") },
		"made again": func(r *rig) {
			must(t, r.js.DeleteStream(t.Context(), "EVENTS"))
			r.create(jetstream.StreamConfig{})
		},
	} {
		r, shards := start(t, jetstream.StreamConfig{MaxMsgs: 1}), brokertest.Shards()
		r.send("events.a", "read")
		s := brokertest.OpenSource(t, lines(r), shards, "line")
		requireRows(t, s, "read")
		s.Save()
		must(t, s.Close())
		lose(r)
		r.send("events.a", "kept")
		brokertest.Mentions(t, brokertest.OpenSource(t, lines(r), shards, "line").Failure(), "EVENTS", cause, "skip_lost: true")
		keys := lines(r)
		keys.SkipLost = true
		s = brokertest.OpenSource(t, keys, shards, "line")
		if requireRows(t, s, "kept"); len(s.Rejects) != 1 || !strings.Contains(s.Rejects[0].Cause, cause) {
			t.Errorf("the rejects are %+v", s.Rejects)
		}
	}
}

func TestAStreamThatWasCutBackPausesTheJob(t *testing.T) {
	t.Parallel()
	r, shards := start(t, jetstream.StreamConfig{}), brokertest.Shards()
	r.send("events.a", "read")
	s := brokertest.OpenSource(t, lines(r), shards, "line")
	requireRows(t, s, "read")
	s.Source.(*reader).cursor.Next += 2
	s.Save()
	brokertest.Mentions(t, brokertest.OpenSource(t, lines(r), shards, "line").Failure(), "cut back to sequence 1")
}

func TestRetentionThatOvertakesARunningSourcePausesIt(t *testing.T) {
	t.Parallel()
	r := start(t, jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	r.send("events.a", "read")
	s := brokertest.OpenSource(t, lines(r), brokertest.Shards(), "line")
	requireRows(t, s, "read")
	// It is more than the feed holds while nobody reads.
	const count = 40
	r.send("events.a", slices.Repeat([]string{strings.Repeat("x", 900_000)}, count)...)
	must(t, r.stream.Purge(t.Context(), jetstream.WithPurgeKeep(1)))
	brokertest.Mentions(t, s.Failure(), fmt.Sprintf("to %d expired", count))
}

func TestOtherSubjectsExpiringIsNoLoss(t *testing.T) {
	t.Parallel()
	r := start(t, jetstream.StreamConfig{})
	keys := lines(r)
	keys.Subject = "events.rare"
	r.send("events.common", "a", "b", "c")
	s := brokertest.OpenSource(t, keys, brokertest.Shards(), "line")
	s.Until("the cursor to pass them", func() bool { return s.Source.(*reader).cursor.Next == 4 })
	must(t, r.stream.Purge(t.Context()))
	r.send("events.common", "d")
	r.send("events.rare", "e")
	requireRows(t, s, "e")
}

func TestASilentStreamFallsIdleAndABacklogShows(t *testing.T) {
	t.Parallel()
	r := start(t, jetstream.StreamConfig{})
	r.send("events.a", `{"t":1}`, `{"t":2}`, `{"t":3}`)
	timing := &format.Time{Field: "t", Format: "unix", MaxDelay: new(job.Duration(0)), Idle: new(job.Duration(50 * time.Millisecond))}
	keys := &Source{Connection: r.keys, Time: timing}
	s := brokertest.OpenSource(t, keys, brokertest.Shards(), tuple.EventTime)
	brokertest.Await(t, "one row", func() bool { s.Progress, _ = s.Read(1); return len(s.Rows) > 0 })
	if s.Progress.Backlog != 2 || s.Progress.Watermark != 1e6 {
		t.Errorf("after one row of three: %+v", s.Progress)
	}
	s.Until("silence", func() bool { return s.Progress.Idle && s.Progress.Watermark == 3e6 && s.Progress.Backlog == 0 })
}

func TestAWorkQueueIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	r := start(t, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	r.send("events.a", "kept")
	brokertest.Mentions(t, brokertest.OpenSource(t, lines(r), brokertest.Shards(), "line").Failure(), "limits retention")
	if got := r.values(nil); len(got) != 1 {
		t.Errorf("the stream has %q", got)
	}
}

// trusting sets up a server that takes one user's JWT, and returns that user's .creds file.
func trusting(t *testing.T, options *server.Options) (credentials string) {
	pair := func(key nkeys.KeyPair, err error) (nkeys.KeyPair, string) {
		must(t, err)
		public, _ := key.PublicKey()
		return key, public
	}
	sign := func(claims jwt.Claims, key nkeys.KeyPair) string {
		token, err := claims.Encode(key)
		must(t, err)
		return token
	}
	operator, operatorID := pair(nkeys.CreateOperator())
	_, systemID := pair(nkeys.CreateAccount())
	account, accountID := pair(nkeys.CreateAccount())
	user, userID := pair(nkeys.CreateUser())
	claims, resolver := jwt.NewAccountClaims(accountID), &server.MemAccResolver{}
	claims.Limits.DiskStorage = jwt.NoLimit
	must(t, resolver.Store(accountID, sign(claims, operator)))
	must(t, resolver.Store(systemID, sign(jwt.NewAccountClaims(systemID), operator)))
	options.TrustedKeys, options.AccountResolver, options.SystemAccount = []string{operatorID}, resolver, systemID
	seed, _ := user.Seed()
	file, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	must(t, err)
	return string(file)
}

func TestTLSAndLogins(t *testing.T) {
	t.Parallel()
	config, ca := brokertest.Certificate()
	for _, login := range []func(*rig){
		func(r *rig) {
			r.options.Username, r.options.Password, r.keys.User, r.keys.Password = "u", "p", "u", "p"
		},
		func(r *rig) { r.options.Authorization, r.keys.Token = "t", "t" },
		func(r *rig) { r.keys.Credentials = trusting(t, &r.options) },
	} {
		r := &rig{t: t, options: server.Options{TLSConfig: config, TLSTimeout: 60, AuthTimeout: 60}, keys: Connection{TLS: &broker.TLS{CA: ca}}}
		login(r)
		r.launch()
		r.create(jetstream.StreamConfig{})
		r.send("events.a", "hello")
		requireRows(t, brokertest.OpenSource(t, lines(r), brokertest.Shards(), "line"), "hello")
		r.keys = Connection{URL: r.keys.URL, Stream: r.keys.Stream, TLS: r.keys.TLS}
		s := brokertest.OpenSource(t, lines(r), brokertest.Shards(), "line")
		s.Until("a refused login", func() bool { return s.WaitsFor("Authorization Violation") })
	}
}

func TestKeysAreChecked(t *testing.T) {
	good := Connection{URL: []string{"nats://u:p@a.test:1,b.test", job.StandIn("more")}, Stream: "EVENTS"}
	_, err := (&Source{Connection: good, Subject: "a.*.>"}).Bind(connector.Use{})
	must(t, err)
	for _, url := range []string{"", "nats://", ":4222", "http://a.test", "nats://u:%zz-hidden@a.test", "u:hidden@a.test"} {
		_, err := (&Source{URL: []string{url}, Stream: "EVENTS"}).Bind(connector.Use{})
		if brokertest.Mentions(t, err, "not a NATS URL"); strings.Contains(err.Error(), "hidden") {
			t.Errorf("the error shows a password: %v", err)
		}
	}
	for want, keys := range map[string]Sink{
		"not a subject":    {Connection: good, Subject: "a b\r\nPUB c"},
		"wildcard":         {Connection: good, Subject: "a.*"},
		"duplicate window": {Connection: good, Subject: "a", Output: broker.Output{Delivery: connector.ExactlyOnce}},
	} {
		_, err := keys.Bind(conformance.Stream, connector.Use{})
		brokertest.Mentions(t, err, want)
	}
}

func TestANewJobBeginsAtWhatAFullStreamStillHas(t *testing.T) {
	t.Parallel()
	for _, subject := range []string{"", "events.rare"} {
		r := start(t, jetstream.StreamConfig{MaxMsgs: 2})
		r.send("events.common", "a", "b")
		f, deliveries := startFeed(r, subject)
		// These push the first out after the stream was looked at, and before the consumer is pulled from.
		r.send("events.common", "c", "d")
		go func() { deliveries <- delivery{err: f.consume(f.consumer)} }()
		brokertest.Await(t, "the cursor to pass them", func() bool {
			d := <-deliveries
			must(t, d.err)
			return d.then.Next == 5
		})
	}
}

// lagging is a consumer on a replica that has not yet heard of the stream's last messages.
type lagging struct{ jetstream.Consumer }

func (lagging) Info(context.Context) (*jetstream.ConsumerInfo, error) {
	return &jetstream.ConsumerInfo{}, nil
}

func TestALaggingReplicaDoesNotMoveTheCursor(t *testing.T) {
	t.Parallel()
	for subject, want := range map[string]uint64{"": 1, "events.rare": 1, "events.absent": 3} {
		r := start(t, jetstream.StreamConfig{AllowDirect: true})
		f, _ := startFeed(r, subject)
		r.send("events.rare", "a", "b")
		must(t, f.probe(&probe{consumer: lagging{}, moved: time.Now()}))
		if f.cursor.Next != want {
			t.Errorf("with the subject %q and nothing read, the cursor is at %d", subject, f.cursor.Next)
		}
	}
}

// begunFeed has a session and a consumer, and is run step by step.
type begunFeed struct {
	*feed
	consumer jetstream.Consumer
}

func startFeed(r *rig, subject string) (begunFeed, chan delivery) {
	deliveries := make(chan delivery, 100)
	f := &feed{Source: &Source{Connection: r.keys, Subject: subject}, deliveries: deliveries,
		env: connector.SourceEnv{Context: r.t.Context(), Wake: func() {}}}
	var err error
	f.session, err = f.connect(r.t.Context())
	must(r.t, err)
	r.t.Cleanup(f.session.close)
	consumer, err := f.begin()
	must(r.t, err)
	return begunFeed{f, consumer}, deliveries
}

func TestAStreamThatKeepsLittleIsProbedOften(t *testing.T) {
	now := time.Now()
	holding := func(age time.Duration, config jetstream.StreamConfig) *jetstream.StreamInfo {
		return &jetstream.StreamInfo{Config: config, TimeStamp: now, State: jetstream.StreamState{Msgs: 1, FirstTime: now.Add(-age)}}
	}
	for info, want := range map[*jetstream.StreamInfo]time.Duration{
		holding(0, jetstream.StreamConfig{MaxMsgs: -1, MaxBytes: -1}):         longestProbePause,
		holding(time.Hour, jetstream.StreamConfig{MaxMsgs: 1000}):             longestProbePause,
		holding(200*time.Millisecond, jetstream.StreamConfig{MaxBytes: 1000}): 20 * time.Millisecond,
		holding(0, jetstream.StreamConfig{MaxAge: time.Second}):               100 * time.Millisecond,
		holding(0, jetstream.StreamConfig{MaxMsgs: 1}):                        shortestProbePause,
	} {
		if got := (&feed{Source: &Source{Subject: "rare"}}).probePause(info); got != want {
			t.Errorf("%+v: %s, and not %s", info, got, want)
		}
	}
}

// purging is a consumer whose stream loses its messages just before it is asked how many it has left.
type purging struct {
	jetstream.Consumer
	r *rig
}

func (p purging) Info(ctx context.Context) (*jetstream.ConsumerInfo, error) {
	return &jetstream.ConsumerInfo{}, p.r.stream.Purge(ctx)
}

func TestAMessageThatExpiresDuringAProbeIsALoss(t *testing.T) {
	t.Parallel()
	r := start(t, jetstream.StreamConfig{})
	f, _ := startFeed(r, "events.rare")
	r.send("events.rare", "unread")
	brokertest.Mentions(t, f.probe(&probe{consumer: purging{r: r}, moved: time.Now()}), "sequences 1 to 1 expired")
}
