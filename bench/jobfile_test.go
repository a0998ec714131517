package main

import (
	"os"
	"testing"

	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	jobfile "github.com/thalweg-io/thalweg/internal/job"
)

func TestEveryKindOfJobIsValid(t *testing.T) {
	for _, kind := range []jobKind{wordsJob, wordWindowsJob, eventsJob, pacedJob, saturatedJob} {
		text := jobFile(job{kind: kind, input: input{path: "/data/input"}, keys: 10, rate: 10, shuffles: 3})
		file, err := jobfile.Parse([]byte(text), os.LookupEnv)
		if err == nil {
			_, _, err = compile.Check(file, connector.Anywhere)
		}
		if err != nil {
			t.Errorf("%v in\n%s", err, text)
		}
	}
}
