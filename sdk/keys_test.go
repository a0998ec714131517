package sdk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/sdk/operator"
)

type signer struct {
	Token string `key:"token" secret:"true"`
	Label string `key:"label"`
}

func (s *signer) Check() error {
	if !strings.HasPrefix(s.Token, "tok-") {
		return fmt.Errorf("%s is no token", s.Token)
	}
	return nil
}

func (s *signer) Process(out operator.Output[reading], in reading) error {
	if in.Value == 2 {
		return errors.New("refused with " + s.Token)
	}
	out.Emit(reading{Sensor: in.Sensor, Value: len(s.Token)})
	return nil
}

func init() { Stateless("signer", &signer{}) }

func TestASecretKeyIsCheckedOnceItIsKnownAndNeverShown(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"good": "tok-private\n", "bad": "private"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		keys    string
		status  int
		mention string
	}{
		{"token: {secret: good}", 3, "refused with [redacted]"},
		{"token: {secret: bad}", 1, "[redacted] is no token"},
		{"token: tok-1, label: {secret: good}", 2, "cannot be a secret"},
	} {
		status, output := command(t, `
sources: {in: {type: sensors, count: 2}}
operators: {signed: {type: signer, inputs: [in], `+c.keys+`}}
sinks: {out: {type: collector, inputs: [signed]}}`, "run", "--secrets-dir", dir)
		if status != c.status || !strings.Contains(output, c.mention) || strings.Contains(output, "private") ||
			status == 3 && !slices.Equal(collected, []string{"s0=11", "s1=11"}) {
			t.Errorf("%s gave %d, %q and\n%s", c.keys, status, collected, output)
		}
	}
}

type shadowed struct {
	signer
	Tries int `key:"tries"`
}

type rekeyed struct {
	silence
	Key string `key:"key"`
}

func TestAKeyThatWouldNeverBeFilledIsRefused(t *testing.T) {
	for _, register := range []func(){func() { Stateless("other", &shadowed{}) }, func() { Keyed("other", &rekeyed{}) }} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, "another name") {
					t.Errorf("got %q", got)
				}
			}()
			register()
		}()
	}
}
