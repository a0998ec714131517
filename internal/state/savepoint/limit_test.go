package savepoint

import (
	"strings"
	"testing"
)

func TestAManifestPastItsLimitIsRefused(t *testing.T) {
	t.Parallel()
	p, err := Open("file://"+t.TempDir(), anyFiles{})
	must(t, err)
	// In base64 the job alone fills the limit.
	err = p.Finish(t.Context(), Manifest{Spec: make([]byte, maxManifest/4*3)})
	if err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
		t.Errorf("got %v", err)
	}
	must(t, p.Vacant(t.Context()))
}
