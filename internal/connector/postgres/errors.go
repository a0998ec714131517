package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/thalweg-io/thalweg/internal/connector"
)

// The classes and codes are those of the appendix "PostgreSQL Error Codes".
var (
	// rowFaults: a key spelled in two ways, a bad value, a constraint, a view's check, a value past a limit, a trigger.
	rowFaults = []string{"21", "22", "23", "44", "54", "P0"}
	// valueFaults are how some types, such as tsquery, regclass and PostGIS's, refuse a value while COPY reads it.
	valueFaults = []string{"0A", "3F", "42601", "42602", "42704", "42P01", "XX000"}
	// setupFaults: an unsupported feature, a missing schema, a missing object, index or privilege.
	setupFaults = []string{"0A", "3F", "42"}
)

const queryCanceled = "57014"

func hasCode(err error, prefixes ...string) bool {
	var answer *pgconn.PgError
	return errors.As(err, &answer) &&
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(answer.Code, prefix) })
}

// refused is an error that one of a transaction's rows has caused.
type refused struct {
	error
	// likely is where in its piece that row probably starts, or 0. It only shortens the search.
	likely int
}

func blameRows(err error) error {
	if hasCode(err, rowFaults...) {
		return refused{error: err}
	}
	return err
}

// copyLine is how a server that speaks English says which row of a COPY it refused, and whether for one value.
var copyLine = regexp.MustCompile(`(?m)^COPY .*?, line (\d+)(, column )?`)

// blameRun is blameRows for a run that was being written.
func blameRun(err error, r run) error {
	answer, answered := errors.AsType[*pgconn.PgError](err)
	if !answered {
		return err
	}
	found := copyLine.FindStringSubmatch(answer.Where)
	if inValue := found != nil && found[2] != "" && hasCode(err, valueFaults...); !inValue && !hasCode(err, rowFaults...) {
		return err
	}
	// An upsert leaves replaced rows out, so its lines are not the run's.
	if found == nil || r.Keys > 0 {
		return refused{error: err}
	}
	rest := r.rows
	for line, _ := strconv.Atoi(found[1]); line > 1 && len(rest) > 0; line-- {
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
	return refused{err, r.end() - len(rest)}
}

// cause is short and valid text, since it is stored in the database and the server's message may quote a whole value.
func (r refused) cause() string {
	text := r.Error()
	if answer := new(pgconn.PgError); errors.As(r.error, &answer) {
		text = fmt.Sprintf("%s (SQLSTATE %s)", answer.Message, answer.Code)
	}
	return strings.ToValidUTF8(fmt.Sprintf("%.500s", text), "\uFFFD")
}

func tookTooLong(err error) bool {
	return hasCode(err, queryCanceled) || errors.Is(err, context.DeadlineExceeded) && !errors.As(err, new(*pgconn.ConnectError))
}

// described keeps its cause's marks under a message of one line.
type described struct {
	message string
	cause   error
}

func (d described) Error() string { return d.message }
func (d described) Unwrap() error { return d.cause }

// explain words an error for the job's status. Whatever is not marked to pause the job is an outage.
func explain(err error) error {
	text := err.Error()
	if failed := new(pgconn.ConnectError); errors.As(err, &failed) {
		// It has a line for each try, with and without TLS.
		text = failed.Unwrap().Error()
		text = "cannot connect: " + strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
	} else if hasCode(err, setupFaults...) {
		err = connector.Pause(err)
	}
	return described{"Postgres: " + text, err}
}
