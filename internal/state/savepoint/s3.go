package savepoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// bucket keeps objects in S3. Its credentials are static: it never asks a metadata service for any.
type bucket struct {
	client *minio.Client
	name   string
}

// A restore opens a place for each shard, and each client's own transport would keep its connection for a minute.
var sharedTransport = sync.OnceValues(func() (*http.Transport, error) { return minio.DefaultTransport(true) })

func openBucket(name string) (objects, error) {
	if err := s3utils.CheckValidBucketNameStrict(name); err != nil {
		return nil, fmt.Errorf("the savepoint's URL must start with a bucket, and AWS_ENDPOINT_URL names the server: %w", err)
	}
	id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
	if id == "" || secret == "" {
		return nil, errors.New("an s3:// savepoint needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the agents' environment")
	}
	endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http" ||
		endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("AWS_ENDPOINT_URL must be https://host[:port] or http://host[:port]")
	}
	transport, err := sharedTransport()
	if err != nil {
		return nil, err
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(id, secret, os.Getenv("AWS_SESSION_TOKEN")),
		Secure: endpoint.Scheme == "https",
		Region: os.Getenv("AWS_REGION"), Transport: transport,
	})
	if err != nil {
		return nil, fmt.Errorf("AWS_ENDPOINT_URL: %w", err)
	}
	return bucket{client, name}, nil
}

func objectName(key string) string { return strings.TrimPrefix(key, "/") }

func (b bucket) put(ctx context.Context, key string, data []byte, replace bool) error {
	// The library would leave the condition out of the request that completes an upload in parts.
	options := minio.PutObjectOptions{SendContentMd5: true, DisableMultipart: !replace}
	if !replace {
		options.SetMatchETagExcept("*")
	}
	for tries := 1; ; tries++ {
		_, err := b.client.PutObject(ctx, b.name, objectName(key), bytes.NewReader(data), int64(len(data)), options)
		switch response := minio.ToErrorResponse(err); {
		case response.StatusCode == http.StatusPreconditionFailed:
			return fs.ErrExist
		case response.Code != "ConditionalRequestConflict" || tries == conflictTries:
			return err
		}
		time.Sleep(time.Duration(tries) * conflictPause)
	}
}

// S3 asks for a conditional write to be repeated if another was under way, which the library does not do.
const conflictTries, conflictPause = 5, 50 * time.Millisecond

func (b bucket) get(ctx context.Context, key string, limit int64) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if err := options.SetRange(0, limit); err != nil {
		return nil, err
	}
	object, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, objectName(key), options)
	switch response := minio.ToErrorResponse(err); {
	case response.Code == minio.NoSuchKey:
		return nil, fs.ErrNotExist
	case response.Code == minio.AccessDenied:
		return nil, fmt.Errorf("%s: %w (besides s3:GetObject, telling that an object is missing needs s3:ListBucket)",
			path.Base(key), err)
	case response.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return http.NoBody, nil // Only an empty object has no first byte.
	}
	return object, err
}

func (b bucket) list(ctx context.Context, folder string) (names []string, err error) {
	options := minio.ListObjectsOptions{Prefix: objectName(strings.TrimSuffix(folder, "/") + "/")}
	for object := range b.client.ListObjectsIter(ctx, b.name, options) {
		if object.Err != nil {
			return nil, object.Err
		}
		if object.Key != options.Prefix {
			names = append(names, path.Base(object.Key))
		}
	}
	return names, ctx.Err()
}

func (b bucket) remove(ctx context.Context, key string) error {
	return b.client.RemoveObject(ctx, b.name, objectName(key), minio.RemoveObjectOptions{})
}

// A prefix goes with its last object.
func (bucket) removeFolder(string) {}
