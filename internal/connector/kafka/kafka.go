// Package kafka reads and writes Kafka topics. The source keeps each partition's offset in the job's state, reads only
// committed messages, and never skips a lost one unasked. The sink publishes committed output in transactions,
// together with a marker of how far it has come.
package kafka

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/thalweg-io/thalweg/internal/connector/broker"
	"github.com/thalweg-io/thalweg/internal/job"
)

// Connection holds the keys that the source and the sink share.
type Connection struct {
	Brokers []string    `key:"brokers" doc:"Some of the brokers, each as host:port." required:"true"`
	Topic   string      `key:"topic" doc:"The topic." required:"true"`
	TLS     *broker.TLS `key:"tls" doc:"true, or a mapping of ca, cert, key and server_name."`
	SASL    *SASL       `key:"sasl" doc:"The login: mechanism, user and password."`
}

// SASL is a login.
type SASL struct {
	Mechanism string `key:"mechanism" doc:"plain, scram-sha-256 or scram-sha-512." required:"true"`
	User      string `key:"user" doc:"The user's name." required:"true"`
	Password  string `key:"password" doc:"The user's password." required:"true" secret:"true"`
}

func (s *SASL) mechanism() sasl.Mechanism {
	switch strings.ToLower(s.Mechanism) {
	case "plain":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism()
	case "scram-sha-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism()
	case "scram-sha-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism()
	}
	return nil
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func checkTopic(key, name string) error {
	if topicName.MatchString(name) || job.IsSecret(name) {
		return nil
	}
	return &job.KeyError{Key: key, Cause: fmt.Sprintf("%q is not the name of a topic", name),
		Fix: "write one name of letters, digits, dots, hyphens and underscores"}
}

func (c *Connection) check() error {
	if c.SASL != nil && c.SASL.mechanism() == nil && !job.IsSecret(c.SASL.Mechanism) {
		return &job.KeyError{Key: "sasl.mechanism", Cause: fmt.Sprintf("there is no mechanism %q", c.SASL.Mechanism),
			Fix: "write plain, scram-sha-256 or scram-sha-512"}
	}
	if _, err := c.seeds(); err != nil {
		return err
	}
	return checkTopic("topic", c.Topic)
}

// seeds also splits at commas, as Kafka's own tools do. It leaves the library nothing to fill with a default.
func (c *Connection) seeds() (seeds []string, err error) {
	for address := range strings.SplitSeq(strings.Join(c.Brokers, ","), ",") {
		address = strings.TrimSpace(address)
		host, port, _ := net.SplitHostPort(address)
		_, err := strconv.ParseUint(port, 10, 16)
		if (err != nil || host == "" || strings.ContainsAny(host, "/@")) && !job.IsSecret(address) {
			return nil, &job.KeyError{Key: "brokers", Cause: fmt.Sprintf("broker %d is not an address", len(seeds)+1),
				Fix: "write host:port, with no scheme"}
		}
		seeds = append(seeds, address)
	}
	return seeds, nil
}

// dialer makes clients of one cluster.
type dialer []kgo.Opt

func (c *Connection) dialer() (dialer, error) {
	seeds, err := c.seeds()
	if err != nil {
		return nil, err
	}
	// The library retries only briefly, so that the job can say why it waits.
	d := dialer{
		kgo.SeedBrokers(seeds...), kgo.ClientID("thalweg"), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.RequestRetries(3), kgo.MaxDecompressBatchBytes(maxBatch),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries, 20)) * 50 * time.Millisecond }),
	}
	config, err := c.TLS.Config()
	if config != nil {
		d = append(d, kgo.DialTLSConfig(config))
	}
	if c.SASL != nil {
		d = append(d, kgo.SASL(c.SASL.mechanism()))
	}
	return d, err
}

func (d dialer) client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, d...)...)
}

// consumer also reads the ends of transactions, which take up offsets too. It never moves by itself.
func (d dialer) consumer(topic string, from map[int32]kgo.Offset, options ...kgo.Opt) (*kgo.Client, error) {
	return d.client(append(options,
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.KeepControlRecords(), kgo.FetchMaxBytes(8<<20), kgo.FetchMaxWait(500*time.Millisecond), kgo.DisableFetchSessions(),
	)...)
}
