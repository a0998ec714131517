//go:build e2e

package postgres

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/pgtest"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/connector/postgres"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSink(t *testing.T) {
	pg := pgtest.Start(t)
	for name, test := range map[string]func(*testing.T, *pgtest.Server){
		"conforms":                           testConformance,
		"hostile names and values stay data": testHostileInput,
		"only refused rows are rejected":     testRefusals,
		"large inserts equal small ones":     testLargeInserts,
		"upserts and deletes":                testUpserts,
		"a wrong table pauses the job":       testWrongTables,
		"a lost answer repeats nothing":      testLostAnswer,
		"no value can pause the job":         testValuesWithASyntax,
		"a connection lost in a rollback":    testLostRollback,
		"a task frozen in COPY is ended":     testFrozenCopy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, pg)
		})
	}
}

func testConformance(t *testing.T, pg *pgtest.Server) {
	for name, keys := range map[string]postgres.Sink{"insert": {}, "upsert": {Key: []string{"id"}}, "at least once": {Delivery: "at-least-once"}} {
		t.Run(name, func(t *testing.T) {
			conformance.Sink(t, func(t *testing.T) conformance.Output {
				relay := conformance.NewRelay(t, pg.Address)
				keys.URL, keys.Table = pg.URLAt(relay.Address), "t"+strings.ToLower(rand.Text())
				// An upsert would hide a repeat, so a trigger logs each row that is offered.
				pg.Query(fmt.Sprintf(`CREATE TABLE %[1]s (id bigint %[2]s); CREATE TABLE %[1]s_log (id bigint);
					CREATE FUNCTION %[1]s() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO %[1]s_log VALUES (NEW.id); RETURN NEW; END';
					CREATE TRIGGER log BEFORE INSERT ON %[1]s FOR EACH ROW EXECUTE FUNCTION %[1]s()`,
					keys.Table, strings.Repeat("PRIMARY KEY", len(keys.Key))))
				return conformance.Output{Config: &keys, Interrupt: relay.Interrupt, Read: func() (ids []int64) {
					for _, id := range pg.Query(fmt.Sprintf("SELECT id FROM %[1]s_log WHERE id IN (SELECT id FROM %[1]s)", keys.Table)) {
						ids = append(ids, must(strconv.ParseInt(id, 10, 64)))
					}
					return ids
				}}
			})
		})
	}
}

// task is an open sink whose input is lines of JSON.
type task struct {
	connector.Sink
	connector.Publisher
	connector.Refuser
	decoder *format.Decoder
	rejects []string
	waited  atomic.Value
}

// open gives tasks of one test and table the same identity. If revised is set, _deleted is as top gives it.
func open(t testing.TB, keys postgres.Sink, revised bool) *task {
	layout := must(format.Input{Format: "json"}.Layout("", keys.Needs(), false))
	in := layout.Out
	if in.Schema, in.Revised = slices.Clone(in.Schema), revised; revised {
		in.Schema[in.Schema.Index("_deleted")].Written = true
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	k := &task{decoder: layout.NewDecoder()}
	k.Sink = must(must(keys.Bind(in, connector.Use{Tries: 3})).Open(connector.SinkEnv{
		Job: "j", Vertex: "out", ID: fmt.Sprintf("%032x", tuple.Hash([]byte(t.Name()+keys.Table))),
		Context: ctx, Shard: state.NewShard(),
		Reject: func(r tuple.Reject) { k.rejects = append(k.rejects, fmt.Sprintf("%s %s", r.Raw, r.Cause)) },
		Waiting: func(cause error) {
			if cause != nil {
				k.waited.Store(cause.Error())
			}
		},
	}))
	k.Publisher, k.Refuser = k.Sink.(connector.Publisher), k.Sink.(connector.Refuser)
	t.Cleanup(func() {
		cancel()
		k.Close()
	})
	return k
}

func (k *task) piece(rows ...string) []byte {
	k.decoder.Batch.Reset()
	for _, row := range rows {
		must(0, k.decoder.Decode([]byte(row)))
	}
	return k.Encode(nil, &k.decoder.Batch)
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func testHostileInput(t *testing.T, pg *pgtest.Server) {
	const column, table = `x"); DROP TABLE victim; -- %s $1`, `odd"; DROP TABLE victim; --`
	quote := func(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
	name := `"Odd Schema".` + quote(table)
	pg.Query(fmt.Sprintf(`CREATE TABLE victim (); CREATE SCHEMA "Odd Schema"; CREATE TABLE %s (%s text PRIMARY KEY, "select" text DEFAULT 'unset')`,
		name, quote(column)))
	values := []string{`'); DROP TABLE victim; --`, `\N`, `\.`, "a\n\\.\nb\tc\r", "", `\x41\000`, "é€😀", `"$1`}
	for _, keys := range []postgres.Sink{{}, {Key: []string{column}}, {Columns: []string{column}}} {
		var rows, want []string
		for _, v := range values {
			rows, want = append(rows, string(must(json.Marshal(map[string]string{column: v})))), append(want, v+"|unset")
		}
		keys.URL, keys.Table = pg.URL, "Odd Schema."+table
		k := open(t, keys, false)
		must(0, k.Write(k.piece(rows...)))
		if got := pg.Query("SELECT * FROM " + name); !slices.Equal(got, want) || len(k.rejects) > 0 {
			t.Errorf("%+v: got %q and the rejects %q", keys, got, k.rejects)
		}
		pg.Query(`TRUNCATE "Odd Schema".thalweg_markers, ` + name)
	}
	pg.Query("CREATE TABLE found (a int, b text DEFAULT 'unset', twice int GENERATED ALWAYS AS (2 * a) STORED)")
	k := open(t, postgres.Sink{URL: pg.URL, Table: "found"}, false)
	must(0, k.Write(k.piece(`{"a":1}`, `{"a) FROM PROGRAM 'true'; --":2}`, `{}`, `{"B":null,"a":3}`, `{"a":4,"A":5}`, `{"twice":1}`,
		`{"\u0000record":1}`, `{"a":6,"b":{"c":["\n"]}}`)))
	expect(t, pg.Query("SELECT FROM victim; SELECT a, b FROM found"), "1|unset", "3|NULL", `6|{"c":["\n"]}`)
	expect(t, k.rejects, "{} the tuple has no fields", `{"a) FROM PROGRAM 'true'; --":"2"} the table found has no column`,
		`{"a":"4","A":"5"} two fields`, `{"twice":"1"} the table`, "{\"\uFFFDrecord\":\"1\"} the table")
}

func testRefusals(t *testing.T, pg *pgtest.Server) {
	pg.Query(`CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);
		CREATE TABLE strict (id int PRIMARY KEY CHECK (id <> 70), v varchar(3), parent int REFERENCES parents DEFERRABLE INITIALLY DEFERRED)`)
	var rows []string
	for id := range 1000 {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"parent":1}`, id))
	}
	rows[0], rows[300], rows[301], rows[500], rows[999] = `{"id":"zero"}`, `{"id":5}`, `{"id":301,"v":"long"}`, `{"id":500,"parent":2}`, `{"id":999,"v":"\u0000"}`
	keys := postgres.Sink{URL: pg.URL, Table: "strict", Columns: []string{"id", "v", "parent"}}
	var end int64
	// The second task is a recovery from before the rejects committed, so it must give them again.
	for range 2 {
		k := open(t, keys, false)
		piece := k.piece(rows...)
		must(0, k.Publish(0, piece))
		end = int64(len(piece))
		expect(t, pg.Query("SELECT count(*) FROM strict"), "994")
		expect(t, k.rejects, `{"id":"zero","v":null,"parent":null} invalid input syntax`, `{"id":"70","v":null,"parent":"1"} new row`,
			`{"id":"5","v":null,"parent":null} duplicate key`, `{"id":"301","v":"long","parent":null} value too long`,
			`{"id":"500","v":null,"parent":"2"} insert or update`, `{"id":"999","v":"\u0000","parent":null} invalid byte`)
	}
	k := open(t, keys, false)
	k.Forget(end)
	must(0, k.Publish(end, k.piece(`{"id":1000}`)))
	expect(t, pg.Query("SELECT count(*) FROM thalweg_refusals WHERE cause LIKE '%strict%'"), "0")
}

// Large inserts are converted to binary, so the same rows go in once among many, and once alone.
func testLargeInserts(t *testing.T, pg *pgtest.Server) {
	const columns = "(i bigint, j int, k smallint, f float8, at timestamptz, coarse timestamptz(1), b bool, v varchar(3), filler text)"
	pg.Query("CREATE TABLE among " + columns + "; CREATE TABLE alone " + columns)
	names := []string{"i", "j", "k", "f", "at", "coarse", "b", "v", "filler"}
	among := open(t, postgres.Sink{URL: pg.URL, Table: "among", Columns: names}, false)
	alone := open(t, postgres.Sink{URL: pg.URL, Table: "alone", Columns: names}, false)
	filler := fmt.Sprintf(`{"filler":%q}`, strings.Repeat("x", 70_000))
	for _, row := range []string{
		`{"i":-9223372036854775808,"j":-2,"k":-32768,"f":-0.1,"at":"1969-12-31T23:59:59.999999Z","b":true,"v":"é€😀"}`,
		`{"i":"+7","j":2147483647,"k":"007","f":"-0","coarse":"2024-02-29T10:00:00.26Z","b":false,"v":""}`,
		`{"i":" 1"}`, `{"i":""}`, `{"j":2147483648}`, `{"k":1.5}`, `{"f":"1e-400"}`, `{"f":"1_0"}`, `{"f":"NaN"}`, `{"b":"yes"}`, `{"b":"x"}`,
		`{"at":"0000-01-01T00:00:00Z"}`, `{"at":"2024-01-01T00:00:00.0000009Z"}`, `{"at":"2024-01-01T00:00:00+23:00"}`, `{"at":""}`,
		`{"at":"2024-01-01T00:00:00,5Z"}`, `{"v":"long"}`, `{"v":"a\tb"}`, `{"v":"\\N"}`, `{"v":"\u0000"}`,
	} {
		must(0, among.Write(among.piece(filler, row, filler)))
		must(0, alone.Write(alone.piece(row)))
	}
	const query = "SELECT * FROM %s t WHERE filler IS NULL ORDER BY t::text"
	want := pg.Query(fmt.Sprintf(query, "alone"))
	if got := pg.Query(fmt.Sprintf(query, "among")); !slices.Equal(got, want) || !slices.Equal(among.rejects, alone.rejects) || len(want) < 8 {
		t.Errorf("got %q and the rejects %q, want %q and %q", got, among.rejects, want, alone.rejects)
	}
	expect(t, pg.Query("SELECT count(filler) FROM among"), "40")

	pg.Query("TRUNCATE among; ALTER TABLE among ALTER i TYPE float8")
	must(0, among.Write(among.piece(`{"i":5}`, filler)))
	expect(t, pg.Query("SELECT sum(i) = 5 FROM among"), "t")
}

func testUpserts(t *testing.T, pg *pgtest.Server) {
	pg.Query("CREATE TABLE ranks (per text, rank int, v varchar(3), note text DEFAULT 'kept', PRIMARY KEY (per, rank))")
	k := open(t, postgres.Sink{URL: pg.URL, Table: "ranks", Columns: []string{"v"}, Key: []string{"per", "rank"}}, true)
	row := func(rank any, v string, deleted bool) string {
		return fmt.Sprintf(`{"per":"p","rank":%v,"v":%q,"_deleted":%t}`, rank, v, deleted)
	}
	must(0, k.Write(k.piece(row(1, "a", false), row(2, "b", false), row(3, "c", false), row(1, "d", false), row(9, "z", true))))
	must(0, k.Write(k.piece(row(2, "b", true), row(3, "c", true), row(3, "e", false), row(4, "f", false), row(4, "f", true))))
	must(0, k.Write(k.piece(row(5, "g", false), row(`"05"`, "h", false), row(1, "long", false), row("null", "i", false))))
	expect(t, pg.Query("SELECT * FROM ranks ORDER BY rank"), "p|1|d|kept", "p|3|e|kept", "p|5|h|kept")
	expect(t, k.rejects, `{"_deleted":false,"per":"p","rank":null`, `{"per":"p","rank":"1","v":"long"} value too long`)

	// In a plain stream, _deleted is only data.
	pg.Query("CREATE TABLE plain (id int PRIMARY KEY, _deleted bool); INSERT INTO plain VALUES (1, false)")
	k = open(t, postgres.Sink{URL: pg.URL, Table: "plain", Key: []string{"id"}}, false)
	must(0, k.Write(k.piece(`{"id":1,"_deleted":true}`)))
	expect(t, pg.Query("SELECT * FROM plain"), "1|t")
}

func testWrongTables(t *testing.T, pg *pgtest.Server) {
	pg.Query("CREATE TABLE unindexed (id int); CREATE TABLE narrow (ids int); CREATE TABLE newer (id int); CREATE TABLE behind (id int)")
	for want, keys := range map[string]postgres.Sink{
		`there is no table "absent"`: {Table: "absent"},
		`did you mean "ids"`:         {Table: "narrow", Columns: []string{"id"}},
		"no unique or exclusion":     {Table: "unindexed", Key: []string{"id"}},
	} {
		keys.URL = pg.URL
		k := open(t, keys, false)
		if err := k.Write(k.piece(`{"id":1}`)); err == nil || !strings.Contains(err.Error(), want) || len(k.rejects) > 0 {
			t.Errorf("got %v and the rejects %q, want %q", err, k.rejects, want)
		}
	}
	k := open(t, postgres.Sink{URL: pg.URL, Table: "behind"}, false)
	expect(t, []string{fmt.Sprint(k.Publish(100, k.piece(`{"id":1}`)))}, "Postgres: the destination has 0 bytes")
	k = open(t, postgres.Sink{URL: pg.URL, Table: "newer"}, false)
	must(0, k.Write(k.piece(`{"id":1}`)))
	pg.Query(fmt.Sprintf("UPDATE thalweg_markers SET version = 2 WHERE id = '%032x'", tuple.Hash([]byte(t.Name()+"newer"))))
	expect(t, []string{fmt.Sprint(k.Write(k.piece(`{"id":2}`)))}, "Postgres: its marker has format 2")
	expect(t, pg.Query("SELECT id FROM newer UNION ALL SELECT id FROM behind"), "1")
}

// intercept relays connections, and lets a function pass each chunk from a client on. It ends one by returning false.
func intercept(t *testing.T, pg *pgtest.Server, pass func(chunk []byte, client, server net.Conn) bool) (url string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server := must(net.Dial("tcp", pg.Address))
			go func() { _, _ = io.Copy(client, server) }()
			go func() {
				defer client.Close()
				defer server.Close()
				for chunk := make([]byte, 1<<16); ; {
					if n, err := client.Read(chunk); err != nil || !pass(chunk[:n], client, server) {
						return
					}
				}
			}()
		}
	}()
	return pg.URLAt(listener.Addr().String())
}

func testLostAnswer(t *testing.T, pg *pgtest.Server) {
	pg.Query("CREATE TABLE unanswered (id int CHECK (id <> 2))")
	k := open(t, postgres.Sink{Table: "unanswered", URL: intercept(t, pg, func(chunk []byte, client, server net.Conn) bool {
		if strings.Contains(string(chunk), "COMMIT\x00") {
			client.Close()
		}
		_, err := server.Write(chunk)
		return err == nil
	})}, false)
	must(0, k.Write(k.piece(`{"id":1}`, `{"id":2}`, `{"id":3}`)))
	expect(t, pg.Query("SELECT id FROM unanswered"), "1", "3")
	expect(t, k.rejects, `{"id":"2"} new row`)
	if k.waited.Load() == nil {
		t.Error("no answer was lost")
	}
}

func testLostRollback(t *testing.T, pg *pgtest.Server) {
	pg.Query("CREATE TABLE interrupted (id int CHECK (id <> 2))")
	var rollbacks atomic.Int32
	k := open(t, postgres.Sink{Table: "interrupted", URL: intercept(t, pg, func(chunk []byte, _, server net.Conn) bool {
		// The third follows the row's last try.
		if strings.Contains(string(chunk), "ROLLBACK") && rollbacks.Add(1) == 3 {
			return false
		}
		_, err := server.Write(chunk)
		return err == nil
	})}, false)
	must(0, k.Write(k.piece(`{"id":2}`)))
	expect(t, k.rejects, `{"id":"2"} new row`)
}

// These types blame a bad value with the codes of a bad statement.
func testValuesWithASyntax(t *testing.T, pg *pgtest.Server) {
	pg.Query("CREATE TABLE searches (id int PRIMARY KEY, q tsquery, r regclass)")
	for _, key := range [][]string{nil, {"id"}} {
		k := open(t, postgres.Sink{URL: pg.URL, Table: strings.Repeat("public.", len(key)) + "searches", Key: key}, false)
		must(0, k.Write(k.piece(`{"id":1,"q":"a & b"}`, `{"id":2,"q":"a b &"}`, `{"id":3,"r":"absent"}`)))
		expect(t, pg.Query("SELECT id FROM searches"), "1")
		expect(t, k.rejects, `{"id":"2","q":"a b &"} syntax error`, `{"id":"3","r":"absent"} relation`)
	}
}

func testFrozenCopy(t *testing.T, pg *pgtest.Server) {
	pg.Query("CREATE TABLE frozen (v text)")
	frozen, thaw := make(chan struct{}), make(chan struct{})
	var first atomic.Bool
	stale := open(t, postgres.Sink{Table: "frozen", URL: intercept(t, pg, func(chunk []byte, _, server net.Conn) bool {
		if strings.Contains(string(chunk), "payload") && !first.Swap(true) {
			close(frozen)
		}
		if first.Load() {
			<-thaw
		}
		_, err := server.Write(chunk)
		return err == nil
	})}, false)
	piece, woke := stale.piece(`{"v":"payload"}`), make(chan error)
	go func() { woke <- stale.Publish(0, piece) }()
	<-frozen
	successor := open(t, postgres.Sink{URL: pg.URL, Table: "frozen"}, false)
	err := successor.Publish(0, piece)
	close(thaw)
	if err = errors.Join(err, <-woke); err != nil || !strings.Contains(fmt.Sprint(successor.waited.Load()), "lock timeout") {
		t.Errorf("the successor waited for %v, and got %v", successor.waited.Load(), err)
	}
	expect(t, pg.Query("SELECT v FROM frozen"), "payload")
}
