package postgres

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// table is what the catalog says of the destination. All but names is as the server quotes it.
type table struct {
	schema, name          string
	names, columns, types []string
}

// describeTable has a row for each column that can be written.
const describeTable = `
SELECT quote_ident(n.nspname), quote_ident(c.relname), a.attname, quote_ident(a.attname), format_type(a.atttypid, a.atttypmod),
       to_regclass(quote_ident(n.nspname) || '.thalweg_refusals') IS NOT NULL
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
WHERE c.oid = to_regclass(concat(quote_ident(nullif($1, '')) || '.', quote_ident($2))) AND c.relname::text = $2
ORDER BY a.attnum`

// positions finds the column of each field: the one of its name or, as SQL folds names, of its name in lower case.
func (t *table) positions(r run) (positions []int, err error) {
	for _, field := range r.Fields {
		at := slices.Index(t.names, field)
		if at < 0 {
			at = slices.Index(t.names, strings.ToLower(field))
		}
		if at < 0 {
			err = fmt.Errorf("the table %s has no column %.80q to write to; %s", t.name, field, job.Suggest(field, t.names))
		} else if slices.Contains(positions, at) {
			err = fmt.Errorf("two fields name the column %s", t.columns[at])
		}
		if err != nil && r.Found && len(positions) >= r.Keys {
			return nil, refused{err, r.start}
		} else if err != nil {
			return nil, connector.Pause(err)
		}
		positions = append(positions, at)
	}
	return positions, nil
}

// list fills a pattern in for each position, with its column and its column in the stage.
func (t *table) list(positions []int, pattern, separator string) string {
	items := make([]string, len(positions))
	for i, at := range positions {
		items[i] = fmt.Sprintf(pattern, t.columns[at], at)
	}
	return strings.Join(items, separator)
}

// statements is how a run is written: COPY, with a statement before it and some after it, if it upserts.
type statements struct {
	before, copy string
	after        []string
}

func (t *table) statements(r run, anyDeletes bool) (s statements, err error) {
	all, err := t.positions(r)
	if err != nil {
		return s, err
	}
	target, columns := t.schema+"."+t.name, t.list(all, "%[1]s", ", ")
	if r.Keys == 0 {
		return statements{copy: fmt.Sprintf("COPY %s (%s) FROM STDIN", target, columns)}, nil
	}
	// COPY cannot upsert, so it fills a temporary table. That is named after its types, which may be altered.
	definition := "deleted boolean"
	for at, kind := range t.types {
		definition += fmt.Sprintf(", c%d %s", at, kind)
	}
	stage := fmt.Sprintf("pg_temp.thalweg_%x", tuple.Hash([]byte(definition)))
	key, staged, conflict := all[:r.Keys], t.list(all, "c%[2]d", ", "), "NOTHING"
	if len(all) > len(key) {
		conflict = "UPDATE SET " + t.list(all[r.Keys:], "%[1]s = excluded.%[1]s", ", ")
	}
	s.before = fmt.Sprintf("CREATE TEMPORARY TABLE IF NOT EXISTS %[1]s (%s) ON COMMIT DELETE ROWS; DELETE FROM %[1]s", stage, definition)
	s.copy = fmt.Sprintf("COPY %s (%s, deleted) FROM STDIN", stage, staged)
	if anyDeletes {
		s.after = append(s.after, fmt.Sprintf("DELETE FROM %s t USING %s s WHERE s.deleted AND %s",
			target, stage, t.list(key, "t.%[1]s = s.c%[2]d", " AND ")))
	}
	s.after = append(s.after, fmt.Sprintf(
		"INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s WHERE NOT deleted ON CONFLICT (%s) DO %s",
		target, columns, staged, stage, t.list(key, "%[1]s", ", "), conflict))
	return s, nil
}

// newest keeps the last row of each key, since one statement may not touch a row twice.
type newest struct {
	seen *state.Table
	kept []byte
}

func (n *newest) of(r run) (rows []byte, anyDeletes bool) {
	if n.seen == nil {
		n.seen = state.NewShard().Table(state.TableID{})
	}
	n.seen.Reset()
	n.kept = slices.Grow(n.kept[:0], len(r.rows))[:len(r.rows)]
	start := len(n.kept)
	for rest := r.rows; len(rest) > 0; {
		row := rest[bytes.LastIndexByte(rest[:len(rest)-1], '\n')+1:]
		rest = rest[:len(rest)-len(row)]
		length := 0
		for range r.Keys {
			length += bytes.IndexByte(row[length:], '\t') + 1
		}
		if _, isNewest := n.seen.Update(tuple.Hash(row[:length]), row[:length], 0); isNewest {
			start -= copy(n.kept[start-len(row):], row)
			anyDeletes = anyDeletes || row[len(row)-2] == 't'
		}
	}
	return n.kept[start:], anyDeletes
}
