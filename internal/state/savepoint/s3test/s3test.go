// Package s3test gives a test a real S3 server of its own: SeaweedFS, on loopback only and with telemetry off.
package s3test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Bucket is empty and ready when Start returns.
const Bucket = "savepoints"

const (
	loopback  = "127.0.0.1"
	region    = "us-east-1"
	accessKey = "thalweg"
	startTime = time.Minute
)

// Server is a running S3 server.
type Server struct {
	// Env holds the NAME=value pairs that point an agent at the server.
	Env []string
	// Client reaches the objects directly.
	Client *minio.Client
}

// Start runs weed from PATH until the test ends. In its first 15 seconds a write may wait for new volumes.
func Start(t testing.TB) *Server {
	t.Helper()
	dir, secret := t.TempDir(), rand.Text()
	config := filepath.Join(dir, "s3.json")
	check(t, os.WriteFile(config, fmt.Appendf(nil, `{"identities": [{"name": "test",
		"credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`,
		accessKey, secret), 0o600))
	// A socket's path must be short, which a test's own folder is not.
	sockets, err := os.MkdirTemp("", "s3test")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(sockets) })

	ports, endpoint := portFlags(t)
	weed := exec.Command("weed", append([]string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=" + loopback, "-ip.bind=" + loopback, "-master.telemetry=false",
		"-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=" + filepath.Join(sockets, "filer"),
		"-s3", "-s3.config=" + config, "-s3.port.iceberg=0", "-s3.localSocket=" + filepath.Join(sockets, "s3"),
	}, ports...)...)
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, err)
	defer log.Close()
	// A bare environment keeps the host's proxies, credentials and SeaweedFS settings out.
	weed.Env = []string{"HOME=" + dir, "TMPDIR=" + sockets}
	weed.Dir, weed.Stdout, weed.Stderr = dir, log, log
	if err := weed.Start(); err != nil {
		t.Fatalf("start SeaweedFS, whose weed must be on PATH: %v", err)
	}
	running, exited := context.WithCancel(context.Background())
	go func() {
		defer exited()
		_ = weed.Wait()
	}()
	t.Cleanup(func() {
		_ = weed.Process.Kill()
		<-running.Done()
	})

	client, err := minio.New(endpoint, &minio.Options{
		Creds: credentials.NewStaticV4(accessKey, secret, ""), Region: region, MaxRetries: 1,
	})
	check(t, err)
	if err := awaitBucket(running, client); err != nil {
		output, _ := os.ReadFile(log.Name())
		t.Fatalf("SeaweedFS did not come up: %v\n%s", err, output)
	}
	return &Server{Client: client, Env: []string{
		"AWS_ENDPOINT_URL=http://" + endpoint, "AWS_REGION=" + region,
		"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secret, "AWS_SESSION_TOKEN=",
	}}
}

// Setenv points the test's own process at the server.
func (s *Server) Setenv(t testing.TB) {
	for _, pair := range s.Env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// portFlags gives each of the server's listeners a free port.
func portFlags(t testing.TB) (flags []string, endpoint string) {
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{"port.grpc", "port"} {
			listener, err := net.Listen("tcp", loopback+":0")
			check(t, err)
			defer listener.Close()
			port := listener.Addr().(*net.TCPAddr).Port
			flags = append(flags, fmt.Sprintf("-%s.%s=%d", part, flag, port))
			// No flag moves these sockets, and a server that is killed leaves them behind.
			t.Cleanup(func() { os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, port)) })
			endpoint = listener.Addr().String()
		}
	}
	return flags, endpoint
}

// awaitBucket returns once an object can be stored, which is some time after the server first answers.
func awaitBucket(ctx context.Context, client *minio.Client) error {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	for {
		_ = client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // Fails once the bucket is there.
		_, err := client.PutObject(ctx, Bucket, "probe", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		if err == nil {
			return client.RemoveObject(ctx, Bucket, "probe", minio.RemoveObjectOptions{})
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
