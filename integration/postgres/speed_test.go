//go:build e2e

package postgres

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/thalweg-io/thalweg/integration/pgtest"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/connector/postgres"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// The bare side is pgx at its fastest: a binary COPY to insert, and one statement over arrays to upsert.
// Each side commits the same rows at a time, to a table of its own with a primary key.
func BenchmarkSink(b *testing.B) {
	const rows = 16_384
	pg := pgtest.Start(b, "autovacuum=off")
	conn := must(pgx.Connect(b.Context(), pg.URL))
	defer conn.Close(b.Context())
	in := tuple.Stream{Fields: []string{"id", "page", "price", "at"}}
	for _, name := range in.Fields {
		in.Schema = append(in.Schema, tuple.Field{Name: name, Written: true})
	}
	ids, pages, prices, times := make([]int64, rows), make([]string, rows), make([]float64, rows), make([]time.Time, rows)
	batch := tuple.NewBatch(len(in.Fields))
	for i := range rows {
		ids[i], pages[i], prices[i], times[i] = int64(i), fmt.Sprintf("/articles/%d", i), float64(i)/100, time.UnixMilli(1.7e12+int64(i))
		for column, v := range []tuple.Value{tuple.OfInt(ids[i]), tuple.OfString(pages[i]), tuple.OfFloat(prices[i]), tuple.OfTime(times[i].UnixMicro())} {
			batch.Columns[column].Append(v)
		}
	}
	batch.Len = rows
	race := func(b *testing.B, keys postgres.Sink, before, bare func()) {
		pg.Query(`DROP TABLE IF EXISTS ours, bare; CREATE TABLE ours (id bigint PRIMARY KEY, page text, price float8, at timestamptz);
			CREATE TABLE bare (LIKE ours INCLUDING ALL)`)
		keys.URL, keys.Table = pg.URL, "ours"
		sink := must(must(keys.Bind(in, connector.Use{})).Open(connector.SinkEnv{
			ID: fmt.Sprint(time.Now().UnixNano()), Context: b.Context(), Shard: state.NewShard(),
			Waiting: func(cause error) { b.Fatal(cause) }, Reject: func(r tuple.Reject) { b.Fatal(r.Cause) },
		}))
		defer sink.Close()
		var output []byte
		conformance.Race(b, rows, func() {
			before()
			output = sink.Encode(output[:0], batch)
			must(0, sink.Write(output))
		}, bare)
	}
	b.Run("upsert", func(b *testing.B) {
		race(b, postgres.Sink{Key: []string{"id"}}, func() {}, func() {
			must(conn.Exec(b.Context(), `INSERT INTO bare SELECT * FROM unnest($1::bigint[], $2::text[], $3::float8[], $4::timestamptz[])
				ON CONFLICT (id) DO UPDATE SET page = excluded.page, price = excluded.price, at = excluded.at`, ids, pages, prices, times))
		})
	})
	b.Run("insert", func(b *testing.B) {
		var next int64
		race(b, postgres.Sink{}, func() {
			for i := range rows {
				batch.Columns[0].Words[i] += rows
			}
		}, func() {
			values := make([]any, len(in.Fields))
			must(conn.CopyFrom(b.Context(), pgx.Identifier{"bare"}, in.Fields, pgx.CopyFromSlice(rows, func(i int) ([]any, error) {
				values[0], values[1], values[2], values[3], next = next, pages[i], prices[i], times[i], next+1
				return values, nil
			})))
		})
	})
}
