//go:build e2e

package savepoint

import (
	"errors"
	"testing"

	"github.com/thalweg-io/thalweg/internal/state/savepoint/s3test"
)

func TestS3(t *testing.T) {
	s3test.Start(t).Setenv(t)
	conform(t, "s3://"+s3test.Bucket+"/some/prefix/")

	t.Run("top of the bucket", func(t *testing.T) {
		p, err := Open("s3://"+s3test.Bucket, nil)
		must(t, err)
		prune(t, p)
	})
	t.Run("a wrong secret is not taken for an empty place", func(t *testing.T) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		p, err := Open("s3://"+s3test.Bucket+"/x", nil)
		must(t, err)
		if _, err := p.Manifest(t.Context()); err == nil || errors.Is(err, ErrNotFound) {
			t.Errorf("got %v", err)
		}
	})
}
