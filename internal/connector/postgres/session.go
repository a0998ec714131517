package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/thalweg-io/thalweg/internal/connector"
)

const (
	// transactionLimit is how long a task, which may be frozen, can keep its successor from the marker.
	transactionLimit = 10 * time.Second
	markerVersion    = "1"
)

// session is a task's connection, and the statements that it runs. It relies on nothing that outlasts a
// transaction, so a pooler may stand between it and the server.
type session struct {
	connector.Identity
	marker    connector.Marker
	config    *pgconn.Config
	tableName string
	// marked is unset for at-least-once delivery, which has no marker.
	marked bool
	limit  time.Duration

	conn   *pgconn.PgConn
	table  table
	newest newest
	// batch holds the statements that the next round trip sends.
	batch *pgconn.Batch
}

func newSession(env connector.SinkEnv, config *pgconn.Config, tableName string, marked bool) *session {
	return &session{
		Identity: env.Identity, marker: env.Marker(), config: config, tableName: tableName, marked: marked, limit: transactionLimit,
	}
}

// queue adds a statement to the batch, with arguments that never become part of its text.
func (s *session) queue(sql string, args ...any) {
	values := make([][]byte, len(args))
	for i, arg := range args {
		values[i] = fmt.Append([]byte{}, arg)
	}
	if s.batch == nil {
		s.batch = &pgconn.Batch{}
	}
	s.batch.ExecParams(sql, values, nil, nil, nil)
}

// send runs the batch, and returns the rows of its last statement.
func (s *session) send(ctx context.Context) ([][][]byte, error) {
	batch := s.batch
	s.batch = nil
	results, err := s.conn.ExecBatch(ctx, batch).ReadAll()
	if err != nil {
		return nil, err
	}
	return results[len(results)-1].Rows, nil
}

func (s *session) own(name string) string { return s.table.schema + ".thalweg_" + name }

func (s *session) label() string { return "thalweg " + s.marker.Key }

func (s *session) begin() {
	s.queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	// A commit that the server could still lose would let the job drop output that it must keep.
	s.queue(`SELECT set_config('application_name', $1, true), set_config('statement_timeout', $2, true),
		set_config('idle_in_transaction_session_timeout', $2, true), set_config('lock_timeout', $3, true),
		set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)`,
		s.label(), s.limit.Milliseconds(), s.limit.Milliseconds()/5)
}

func (s *session) connect(ctx context.Context) (err error) {
	if s.conn != nil && !s.conn.IsClosed() {
		return nil
	}
	if s.conn, err = pgconn.ConnectConfig(ctx, s.config); err != nil || !s.marked {
		return err
	}
	// The server's own timeouts do not fire while it waits for the rest of a COPY, so a task that froze there would
	// hold the marker for good. Only this sink's own transactions bear its label.
	s.queue(`SELECT pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity WHERE application_name = $1
		AND usename = current_user AND xact_start < clock_timestamp() - $2 * interval '1 ms'`, s.label(), s.limit.Milliseconds())
	_, err = s.send(ctx)
	return err
}

// readTable reads the table's columns, and reports whether the sink's own tables are beside it.
func (s *session) readTable(ctx context.Context) (prepared bool, err error) {
	schema, name, qualified := strings.Cut(s.tableName, ".")
	if !qualified {
		schema, name = "", schema
	}
	s.queue(describeTable, schema, name)
	rows, err := s.send(ctx)
	if err != nil {
		return false, err
	} else if len(rows) == 0 {
		return false, connector.Pause(fmt.Errorf("there is no table %q; create it, or spell its name with the case that it has", s.tableName))
	}
	s.table = table{schema: string(rows[0][0]), name: string(rows[0][1])}
	for t := &s.table; len(t.names) < len(rows); {
		row := rows[len(t.names)]
		t.names, t.columns, t.types = append(t.names, string(row[2])), append(t.columns, string(row[3])), append(t.types, string(row[4]))
	}
	return string(rows[0][5]) == "t", nil
}

// describe is readTable, and makes the sink's own tables if need be.
func (s *session) describe(ctx context.Context) error {
	prepared, err := s.readTable(ctx)
	if err != nil || prepared || !s.marked {
		return err
	}
	s.begin()
	// IF NOT EXISTS alone fails if two sinks start together.
	s.queue("SELECT pg_advisory_xact_lock(hashtext('thalweg_markers'))")
	s.queue("CREATE TABLE IF NOT EXISTS " + s.own("markers") + ` (id text PRIMARY KEY, version integer NOT NULL,
		job text NOT NULL, vertex text NOT NULL, writer text NOT NULL, published bigint NOT NULL,
		updated timestamptz NOT NULL DEFAULT now())`)
	s.queue("CREATE TABLE IF NOT EXISTS " + s.own("refusals") + ` (id text, start bigint, cause text NOT NULL, PRIMARY KEY (id, start))`)
	s.queue("COMMIT")
	_, err = s.send(ctx)
	return err
}

// refusal is a row that the database would not take, known by where it starts in the sink's whole output.
type refusal struct {
	start int64
	cause string
}

// mark is how much output the database has, who last added to it, and the refusals in a range of it.
type mark struct {
	published int64
	writer    string
	refusals  []refusal
}

func (s *session) readMarker(ctx context.Context, from, to int64) (m mark, err error) {
	s.queue(fmt.Sprintf(`SELECT m.version, m.published, r.start, r.cause, m.writer FROM %s m
		LEFT JOIN %s r ON r.id = m.id AND r.start >= $2 AND r.start < $3 WHERE m.id = $1 ORDER BY r.start`,
		s.own("markers"), s.own("refusals")), s.marker.Key, from, to)
	rows, err := s.send(ctx)
	for _, row := range rows {
		if string(row[0]) != markerVersion {
			return m, connector.Pause(fmt.Errorf("its marker has format %s, and this release reads format %s", row[0], markerVersion))
		}
		m.published, _ = strconv.ParseInt(string(row[1]), 10, 64)
		m.writer = string(row[4])
		if start, err := strconv.ParseInt(string(row[2]), 10, 64); err == nil {
			m.refusals = append(m.refusals, refusal{start, string(row[3])})
		}
	}
	return m, err
}

var errOvertaken = errors.New("another task has moved the marker")

// claim begins a transaction that moves the marker. Its lock on the marker holds other tasks off until it ends.
func (s *session) claim(ctx context.Context, from, to, forget int64, endsPiece bool) error {
	if s.begin(); s.marked {
		if !endsPiece {
			// The server logs in order, so the commit that ends the piece makes this one safe too.
			s.queue("SET LOCAL synchronous_commit = off")
		}
		if from == 0 {
			s.queue("INSERT INTO "+s.own("markers")+" VALUES ($1, $2, $3, $4, '', 0) ON CONFLICT DO NOTHING",
				s.marker.Key, markerVersion, s.Job, s.Vertex)
		}
		s.queue(fmt.Sprintf(`WITH forgotten AS (DELETE FROM %s WHERE id = $1 AND start < $4)
			UPDATE %s SET published = $3, writer = $6, updated = now()
			WHERE id = $1 AND published = $2 AND version = $5 RETURNING 1`,
			s.own("refusals"), s.own("markers")), s.marker.Key, from, to, forget, markerVersion, s.marker.Writer)
	}
	rows, err := s.send(ctx)
	if err == nil && len(rows) == 0 {
		return errOvertaken
	}
	return err
}

// write ends a transaction with rows.
func (s *session) write(ctx context.Context, taken runs) error {
	for _, r := range taken {
		rows, anyDeletes := r.rows, false
		if r.Keys > 0 {
			rows, anyDeletes = s.newest.of(r)
		}
		statements, err := s.table.statements(r, anyDeletes)
		if err == nil && statements.before != "" {
			err = s.conn.Exec(ctx, statements.before).Close()
		}
		if converted := newBinaryRows(&s.table, r); converted != nil {
			if err = s.copyBinary(ctx, converted, statements.copy); err == nil {
				r.start, r.rows, rows = r.end()-len(converted.rest), converted.rest, converted.rest
			}
		}
		if err == nil && len(rows) > 0 {
			_, err = s.conn.CopyFrom(ctx, bytes.NewReader(rows), statements.copy)
		}
		if err == nil && statements.after != nil {
			err = s.conn.Exec(ctx, strings.Join(statements.after, ";")).Close()
		}
		if err != nil {
			return blameRun(err, r)
		}
	}
	// A deferred constraint refuses a row only now.
	return blameRows(s.conn.Exec(ctx, "COMMIT").Close())
}

// copyBinary looks at the columns again once COPY has locked them: in one of another type, its bytes would be garbage.
func (s *session) copyBinary(ctx context.Context, rows *binaryRows, statement string) error {
	assumed := s.table
	_, err := s.conn.CopyFrom(ctx, rows, statement+" (FORMAT binary)")
	if err == nil {
		_, err = s.readTable(ctx)
	}
	if err == nil && !reflect.DeepEqual(assumed, s.table) {
		return errors.New("the table was altered meanwhile")
	}
	return err
}

// refuse ends a transaction with the record of a row that is left out, for a task that publishes it again.
func (s *session) refuse(ctx context.Context, r refusal) error {
	if s.marked {
		s.queue("INSERT INTO "+s.own("refusals")+" VALUES ($1, $2, $3)", s.marker.Key, r.start, r.cause)
	}
	s.queue("COMMIT")
	_, err := s.send(ctx)
	return err
}

// rollBack keeps the connection, if that is still sound.
func (s *session) rollBack(ctx context.Context) {
	if s.conn.TxStatus() != 'I' && s.conn.Exec(ctx, "ROLLBACK").Close() != nil {
		s.close()
	}
}

// close leaves conn in place, so that whatever still uses it gets an error.
func (s *session) close() {
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.conn.Close(ctx)
		s.batch = nil
	}
}
