package cli

import (
	"strings"
	"testing"
)

func TestEachCommandHasExamplesThatItAccepts(t *testing.T) {
	for _, command := range new(cli).root().Commands() {
		if command.Example == "" {
			t.Errorf("%s has no example", command.Name())
		}
		for line := range strings.Lines(command.Example) {
			line, _, _ = strings.Cut(line, " >")
			found, args, err := new(cli).root().Find(strings.Fields(line)[1:])
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
}
