// Package postgres is the sink that inserts or upserts rows into a table, exactly once. The transaction that writes
// some of the output also moves a marker from its start to its end, and does nothing if the marker is elsewhere.
// Values travel only as the data of COPY, and names reach SQL only as the server's own catalog quotes them.
package postgres

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Sink holds the keys.
type Sink struct {
	URL      string   `key:"url" doc:"The database, as postgres://user:password@host:5432/name." required:"true"`
	Password string   `key:"password" doc:"The password, if url has none." secret:"true"`
	Table    string   `key:"table" doc:"The table, as name or schema.name; it must exist." required:"true"`
	Columns  []string `key:"columns" doc:"The fields to write, each to the column of its name; all if absent."`
	Key      []string `key:"key" doc:"The columns of a unique index; a row then replaces the one with its key."`
	Delivery string   `key:"delivery" doc:"exactly-once, the default, or at-least-once, which does not wait for the commit."`
}

const deletedField = "_deleted"

// Needs implements connector.SinkConfig.
func (c *Sink) Needs() tuple.Needs {
	needs := tuple.Needs{}.With(c.Key...).With(c.Columns...)
	if len(c.Columns) == 0 {
		needs = needs.With(tuple.Record)
	}
	if len(c.Key) > 0 {
		// Asked by name, top also withdraws each key that is pushed out, so the table may be keyed by rank or by key.
		needs = needs.WithOptional(deletedField)
	}
	return needs
}

// Bind implements connector.SinkConfig.
func (c *Sink) Bind(in tuple.Stream, use connector.Use) (*connector.SinkPlan, error) {
	if err := cmp.Or(connector.CheckDelivery(c.Delivery), c.check(in)); err != nil {
		return nil, err
	}
	var server *address
	if !job.IsSecret(c.URL) {
		var err error
		if server, err = parseAddress(c.URL, c.Password); err != nil {
			return nil, job.Blame("url", err)
		}
	}
	marked := c.Delivery != connector.AtLeastOnce
	return &connector.SinkPlan{
		Single: true, Batches: true, ExactlyOnce: marked, Ordered: len(c.Key) > 0,
		// The URL may change, as it does after a failover: the marker tells whether it is still the same database.
		Signature: fmt.Sprintf("postgres 1 marked=%t %s", marked, c.Table),
		Open: func(env connector.SinkEnv) (connector.Sink, error) {
			config, err := server.config(env.Host.Files)
			if err != nil {
				return nil, err
			}
			return newWriter(env, newEncoder(c, in, env.Reject), newSession(env, config, c.Table, marked), use.Tries), nil
		},
	}, nil
}

func deletes(in tuple.Stream) bool {
	at := in.Schema.Index(deletedField)
	// In any other stream, a field of that name is data, and must not be able to delete.
	return in.Revised && at >= 0 && in.Schema[at].Written
}

func (c *Sink) check(in tuple.Stream) error {
	switch {
	case c.Table == "":
		return &job.KeyError{Key: "table", Cause: "it is empty", Fix: "name the table"}
	case deletes(in) && len(c.Key) == 0 && !slices.Contains(c.Columns, deletedField):
		return &job.KeyError{Cause: "its input revises and deletes rows, which inserts alone cannot do",
			Fix: "set key, or list " + deletedField + " in columns to keep a log of the changes"}
	}
	if err := checkFields(in, c.Columns); err != nil {
		return job.Blame("columns", err)
	}
	return job.Blame("key", checkFields(in, c.Key))
}

func checkFields(in tuple.Stream, names []string) error {
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return &job.KeyError{Cause: fmt.Sprintf("%q is listed twice", name), Fix: "remove one"}
		} else if in.Schema.Index(name) < 0 || !in.Open && !slices.Contains(in.Fields, name) {
			return &job.KeyError{Cause: fmt.Sprintf("there is no field %q", name), Fix: job.Suggest(name, in.Fields)}
		}
	}
	return nil
}
