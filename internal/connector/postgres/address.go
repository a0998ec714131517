package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
)

// defaults has every setting that a URL may give. pgconn takes whichever it is not given from the PG* variables
// and the home folder, so it is given them all.
var defaults = map[string]string{
	"host": "", "port": "5432", "dbname": "", "user": "", "password": "", "connect_timeout": "5",
	"sslmode": "prefer", "sslrootcert": "", "sslcert": "", "sslkey": "", "sslpassword": "", "sslsni": "1",
	"sslnegotiation": "postgres", "channel_binding": "prefer", "require_auth": "", "options": "", "search_path": "",
}

const fixedSettings = "passfile='' sslcertmode=allow target_session_attrs=any min_protocol_version=3.0 max_protocol_version=3.0"

var sslModes = []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}

type address struct{ settings map[string]string }

// parseAddress never quotes the URL, which may hold a password.
func parseAddress(text, password string) (*address, error) {
	const form = "write postgres://user:password@host:5432/database, with any of @ : / ? # % in the password percent-encoded"
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "postgres" && parsed.Scheme != "postgresql" ||
		strings.Contains(text, "#") || strings.Contains(parsed.Path, "@") {
		return nil, &job.KeyError{Cause: "it is not the URL of a database", Fix: form}
	}
	s := maps.Clone(defaults)
	s["host"], s["port"], s["user"] = parsed.Hostname(), cmp.Or(parsed.Port(), s["port"]), parsed.User.Username()
	s["dbname"] = strings.TrimPrefix(parsed.Path, "/")
	s["password"], _ = parsed.User.Password()
	query, err := url.ParseQuery(strings.ReplaceAll(parsed.RawQuery, "+", "%2B"))
	for name := range query {
		if _, known := defaults[name]; !known {
			return nil, &job.KeyError{Cause: "it has a parameter that is not supported",
				Fix: "keep to " + strings.Join(slices.Sorted(maps.Keys(defaults)), ", ")}
		}
		s[name] = query.Get(name)
	}
	s["password"], s["dbname"] = cmp.Or(password, s["password"]), cmp.Or(s["dbname"], s["user"])
	port, _ := strconv.Atoi(s["port"])
	switch {
	case err != nil || port < 1 || port > 65535:
		return nil, &job.KeyError{Cause: "it is not the URL of a database", Fix: form}
	case s["host"] == "" || strings.Contains(s["host"], ",") || s["user"] == "":
		return nil, &job.KeyError{Cause: "it must name a user and one host, as there are no defaults", Fix: form}
	case !slices.Contains(sslModes, s["sslmode"]):
		return nil, &job.KeyError{Cause: "there is no such sslmode", Fix: "write one of " + strings.Join(sslModes, ", ")}
	}
	return &address{s}, nil
}

var settingEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func (a *address) config(files connector.Files) (*pgconn.Config, error) {
	text := fixedSettings
	for name, value := range a.settings {
		text += fmt.Sprintf(" %s='%s'", name, settingEscaper.Replace(value))
		// A socket counts as a file: through it, the agent's own account could log in with no password.
		isFile := slices.Contains([]string{"sslrootcert", "sslcert", "sslkey"}, name) && value != "" &&
			(name != "sslrootcert" || value != "system")
		if network, _ := pgconn.NetworkAddress(value, 0); isFile || name == "host" && network == "unix" {
			if _, err := files.Stat(value); err != nil {
				return nil, fmt.Errorf("url: %s: %w", name, err)
			}
		}
	}
	config, err := pgconn.ParseConfig(text)
	if unparsed := new(pgconn.ParseConfigError); errors.As(err, &unparsed) {
		unparsed.ConnString = "url"
		return nil, unparsed
	} else if err != nil {
		return nil, err
	}
	config.RuntimeParams = map[string]string{"client_encoding": "UTF8", "application_name": "thalweg"}
	for _, name := range []string{"options", "search_path"} {
		if a.settings[name] != "" {
			config.RuntimeParams[name] = a.settings[name]
		}
	}
	return config, nil
}
