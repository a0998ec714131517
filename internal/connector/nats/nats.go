// Package nats reads and writes NATS JetStream streams. The source keeps its sequence in the job's state, so it can
// read again after a failure, and never skips an expired message unasked. The sink delivers at least once.
package nats

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/thalweg-io/thalweg/internal/connector/broker"
	"github.com/thalweg-io/thalweg/internal/job"
)

// Connection holds the keys that the source and the sink share.
type Connection struct {
	URL         []string    `key:"url" doc:"One or more servers, each as nats://host:port or tls://host:port." required:"true"`
	Stream      string      `key:"stream" doc:"The JetStream stream." required:"true"`
	TLS         *broker.TLS `key:"tls" doc:"true, or a mapping of ca, cert, key and server_name."`
	User        string      `key:"user" doc:"The user's name."`
	Password    string      `key:"password" doc:"The user's password." secret:"true"`
	Token       string      `key:"token" doc:"A token to log in with." secret:"true"`
	Credentials string      `key:"credentials" doc:"The text of a .creds file: a user's JWT and seed." secret:"true"`
}

// answerTimeout is how long a server may take over a connection, a request or the next acknowledgement.
const answerTimeout = 5 * time.Second

var errNoAnswer = errors.New("the server does not answer")

func (c *Connection) check() error {
	if _, err := c.servers(); err != nil {
		return err
	}
	if c.Stream == "" || strings.ContainsAny(c.Stream, ".*>/\\ \t\r\n") && !job.IsSecret(c.Stream) {
		return &job.KeyError{Key: "stream", Cause: fmt.Sprintf("%q is not the name of a stream", c.Stream),
			Fix: "write a name with no dot, space, slash or wildcard; a subject goes in subject"}
	}
	if (c.User == "") != (c.Password == "") {
		return &job.KeyError{Key: "user", Cause: "user and password go together", Fix: "give both"}
	}
	return nil
}

// servers leaves the library no host to fill with a default. Its error does not repeat a URL, which may hold a password.
func (c *Connection) servers() (string, error) {
	list := strings.Join(c.URL, ",")
	for i, server := range strings.Split(list, ",") {
		if server = strings.TrimSpace(server); job.IsSecret(server) {
			continue
		} else if !strings.Contains(server, "://") && !strings.Contains(server, "@") {
			// A login needs its scheme, by which it is found and redacted.
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
			return "", &job.KeyError{Key: "url", Cause: fmt.Sprintf("server %d is not a NATS URL", i+1),
				Fix: "write nats://host:port"}
		}
	}
	return list, nil
}

func checkSubject(subject string, wildcards bool) error {
	tokens := strings.Split(subject, ".")
	switch rest := slices.Index(tokens, ">"); {
	case slices.Contains(tokens, "") || strings.ContainsAny(subject, " \t\r\n") || rest >= 0 && rest < len(tokens)-1:
		return &job.KeyError{Key: "subject", Cause: fmt.Sprintf("%q is not a subject", subject),
			Fix: "write words joined by dots"}
	case !wildcards && (rest >= 0 || slices.Contains(tokens, "*")):
		return &job.KeyError{Key: "subject", Cause: "a sink's subject cannot have a wildcard", Fix: "name one subject"}
	}
	return nil
}

// options fails on keys that no waiting would mend.
func (c *Connection) options() ([]nats.Option, error) {
	options := []nats.Option{nats.Name("thalweg"), nats.NoReconnect(), nats.SkipHostLookup(), nats.Timeout(answerTimeout),
		nats.FlusherTimeout(answerTimeout), nats.UserInfo(c.User, c.Password), nats.Token(c.Token)}
	if c.Credentials != "" {
		if !strings.Contains(c.Credentials, "-----BEGIN") {
			return nil, errors.New("credentials holds no JWT; " +
				"give the text of the .creds file, as with {secret: NAME}, and not its name")
		}
		options = append(options, nats.UserCredentialBytes([]byte(c.Credentials)))
	}
	config, err := c.TLS.Config()
	if config != nil {
		options = append(options, nats.Secure(config))
	}
	return options, err
}

// session is one connection. It does not reconnect, so nothing can go missing in it unnoticed.
type session struct {
	conn *nats.Conn
	// ctx ends with the connection, and ending it cuts the connection.
	ctx context.Context
	end context.CancelCauseFunc
	// complaint is the last error that the server sent unasked, such as a missing permission.
	complaint atomic.Pointer[error]
}

func (c *Connection) connect(ctx context.Context) (*session, error) {
	servers, err := c.servers()
	options, optionsErr := c.options()
	if err = errors.Join(err, optionsErr); err != nil {
		return nil, err
	}
	s := &session{}
	s.ctx, s.end = context.WithCancelCause(ctx)
	dialer := &dialer{ctx: s.ctx}
	s.conn, err = nats.Connect(servers, append(options, nats.SetCustomDialer(dialer),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { s.complaint.Store(&err) }),
		nats.ClosedHandler(func(*nats.Conn) { s.end(errors.New("the server closed the connection")) }))...)
	if errors.Is(err, nats.ErrNoServers) && dialer.err != nil {
		err = dialer.err
	}
	if err != nil {
		s.end(err)
		return nil, err
	}
	return s, nil
}

// dialer ties connections to a context, and keeps the cause that the library would drop.
type dialer struct {
	ctx context.Context
	err error
}

func (d *dialer) Dial(network, address string) (conn net.Conn, err error) {
	if conn, d.err = (&net.Dialer{Timeout: answerTimeout}).DialContext(d.ctx, network, address); d.err == nil {
		context.AfterFunc(d.ctx, func() { conn.Close() })
	}
	return conn, d.err
}

func (s *session) close() {
	s.end(nil)
	s.conn.Close()
}

// explain words the errors whose own text would not lead to their cause.
func (s *session) explain(err error) error {
	switch complaint := s.complaint.Load(); {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return errors.New("there is no such stream; create it, or correct its name")
	case !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) && !errors.Is(err, errNoAnswer):
		return err
	case complaint != nil:
		return *complaint
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	}
	return errNoAnswer
}

// ask bounds a request.
func ask[T any](s *session, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(s.ctx, answerTimeout)
	defer cancel()
	return request(ctx)
}
