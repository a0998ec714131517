package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestARunStateThatCannotBeReadIsRefusedUntouched(t *testing.T) {
	for stored, want := range map[string]string{
		"\x02laid out in some new way": "run a newer release",
		"\x01without its checksum":     "is damaged",
		"":                             "is damaged",
	} {
		path := filepath.Join(t.TempDir(), "run.state")
		if err := os.WriteFile(path, []byte(stored), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := openFileLog(path)
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || string(after) != stored {
			t.Errorf("%q gives %v, and is now %q", stored, err, after)
		}
	}
}
