//go:build e2e

package integration

import (
	"path"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/state/savepoint/s3test"
)

func TestOldOwnerDiesInEachPhaseOfAMove(t *testing.T) {
	t.Parallel()
	interruptEachPhase(t, func(_, owner, _ *lab.Node) *lab.Node { return owner })
}

func TestTargetDiesInEachPhaseOfAMove(t *testing.T) {
	t.Parallel()
	interruptEachPhase(t, func(_, _, target *lab.Node) *lab.Node { return target })
}

func TestSavepointsInS3(t *testing.T) {
	t.Parallel()
	server := s3test.Start(t)
	testSavepoints(t, "s3://"+s3test.Bucket, lab.Config{Env: server.Env}, func() (count int) {
		scheduled := minio.ListObjectsOptions{Prefix: "scheduled/", Recursive: true}
		for object := range server.Client.ListObjectsIter(t.Context(), s3test.Bucket, scheduled) {
			if must(t, object.Err); path.Base(object.Key) == "manifest.json" {
				count++
			}
		}
		return count
	})
}
