// Package multilang runs the exec operator and source: subprocesses that speak Storm's multilang protocol, as a
// bolt and as a spout. A subprocess gets PATH and its vertex's env and nothing else, and neither it nor what it
// starts in its process group outlives the task or the agent.
package multilang

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	// stateVersion is that of the extension for state, and of what it stores.
	stateVersion   = 1
	defaultTimeout = 30 * time.Second
	defaultStream  = "default"
	// streamField names a tuple's stream, if there are several.
	streamField = "_stream"
)

var errNotAllowed = errors.New("jobs may not start programs on this node; start the agent with --allow-exec")

// Program holds the keys that bolts and spouts share.
type Program struct {
	Command any                   `key:"command" doc:"The program and its arguments." required:"true"`
	Outputs []string              `key:"outputs" doc:"The names of the values that it emits."`
	Streams job.Mapping[[]string] `key:"streams" doc:"The same for each stream other than the default one."`
	Env     job.Mapping[string]   `key:"env" doc:"Its environment, beside PATH." secret:"true"`
	Files   []string              `key:"files" doc:"Files and folders to send with the job, relative to the job file."`
	Conf    job.Mapping[any]      `key:"conf" doc:"The conf of the handshake."`
	State   *bool                 `key:"state" doc:"true: the engine keeps its state. false: it has none."`
	Timeout *job.Duration         `key:"timeout" doc:"How long it may take to answer; 30s if absent."`

	attachments []job.Attachment
}

// Attach gives the program the contents of its files.
func (p *Program) Attach(files []job.Attachment) { p.attachments = files }

func (p *Program) keepsState() bool { return p.State != nil && *p.State }

// mayHideState reports whether the subprocess could have state that the engine knows nothing of.
func (p *Program) mayHideState() bool { return p.State == nil }

func (p *Program) timeout() time.Duration {
	if p.Timeout == nil {
		return defaultTimeout
	}
	return time.Duration(*p.Timeout)
}

func (p *Program) argv() (argv []string, err error) {
	switch command := p.Command.(type) {
	case string:
		if argv = strings.Fields(command); strings.ContainsAny(command, `"'|&;<>$`) {
			return nil, &job.KeyError{Key: "command", Cause: "no shell reads it",
				Fix: "write a list, such as [python3, my bolt.py] or [sh, -c, SCRIPT]"}
		}
	case []any:
		for _, word := range command {
			switch word.(type) {
			case string, json.Number, bool:
				argv = append(argv, fmt.Sprint(word))
			default:
				return nil, &job.KeyError{Key: "command", Cause: "each word must be text", Fix: "pass secrets under env"}
			}
		}
	}
	if len(argv) == 0 || argv[0] == "" {
		return nil, &job.KeyError{Key: "command", Cause: "it names no program", Fix: "write a list, such as [python3, bolt.py]"}
	}
	return argv, nil
}

func (p *Program) check() error {
	for _, file := range p.attachments {
		if !filepath.IsLocal(file.Name) {
			return &job.KeyError{Key: "files", Cause: fmt.Sprintf("%q lies outside the program's folder", file.Name)}
		}
	}
	for _, variable := range p.Env {
		if variable.Key == "" || strings.ContainsAny(variable.Key, "=\x00") {
			return &job.KeyError{Key: "env", Cause: fmt.Sprintf("%q cannot be the name of a variable", variable.Key)}
		}
	}
	if p.timeout() <= 0 {
		return &job.KeyError{Key: "timeout", Cause: "it must be more than 0", Fix: "write a span such as 30s"}
	}
	_, err := p.argv()
	err = cmp.Or(err, checkNames("outputs", p.Outputs))
	for _, stream := range p.Streams {
		if stream.Key == defaultStream {
			return &job.KeyError{Key: "streams.default", Cause: "its fields are the outputs", Fix: "move them there"}
		}
		err = cmp.Or(err, checkNames("streams."+stream.Key, stream.Value))
	}
	return err
}

func checkNames(key string, names []string) error {
	for i, name := range names {
		if name == "" || tuple.IsHidden(name) || name == streamField && key != "fields" {
			return &job.KeyError{Key: key, Cause: fmt.Sprintf("%q cannot be the name of a field", name)}
		} else if slices.Contains(names[:i], name) {
			return &job.KeyError{Key: key, Cause: fmt.Sprintf("%q is named twice", name), Fix: "remove one"}
		}
	}
	return nil
}

// identity is who a subprocess is told that it is.
type identity struct {
	job, vertex string
	task, tasks int
	// conceal, if set, takes the vertex's credentials out of a text.
	conceal func(string) string
}

// handshake returns the first message but for its pidDir. Task ids start at 1.
func (p *Program) handshake(who identity, conf, context map[string]any) map[string]any {
	conf["topology.name"], conf["topology.message.timeout.secs"] = who.job, int(p.timeout().Seconds())
	for _, entry := range p.Conf {
		conf[entry.Key] = entry.Value
	}
	components, outputs := map[string]string{}, map[string][]string{defaultStream: append([]string{}, p.Outputs...)}
	for task := range max(who.tasks, 1) {
		components[strconv.Itoa(task+1)] = who.vertex
	}
	streams := []string{defaultStream}
	for _, stream := range p.Streams {
		streams, outputs[stream.Key] = append(streams, stream.Key), stream.Value
	}
	context["taskid"], context["componentid"], context["task->component"] = who.task+1, who.vertex, components
	context["streams"], context["stream->outputfields"] = streams, outputs
	context["stream->target->grouping"] = map[string]any{}
	message := map[string]any{"conf": conf, "context": context}
	if p.keepsState() {
		message["thalweg"] = map[string]any{"state": stateVersion}
	}
	return message
}

// checkGreeting checks the answer to the handshake.
func (p *Program) checkGreeting(m *message) error {
	switch {
	case m.pid == nil:
		return fmt.Errorf("its first message is %.200q, and not its pid", m.text)
	case p.keepsState() && m.stateVersion() != strconv.Itoa(stateVersion):
		return fmt.Errorf(`state: true needs it to answer the handshake with "thalweg": {"state": %d}; `+
			"add that, or remove the key", stateVersion)
	}
	return nil
}

// taskIDs answers an emit that asks where its tuple went. That is not known yet, so it is an id that no task has.
func (who identity) taskIDs() []byte {
	return fmt.Appendf(nil, "[%d]%s", max(who.tasks, 1)+1, terminator)
}
