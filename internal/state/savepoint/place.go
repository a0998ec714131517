// Package savepoint writes and reads the export of one committed epoch, in a folder or under an S3 prefix.
// A savepoint is one zstd object per shard and a manifest that holds their checksums. The manifest is written last
// and deleted first, so a savepoint is whole or absent; and one that is whole is never overwritten.
package savepoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"sync"
)

// Errors that callers tell apart with errors.Is.
var (
	ErrExists      = errors.New("a savepoint is already there; choose another place")
	ErrNotFound    = errors.New("no finished savepoint is there")
	ErrDamaged     = errors.New("the savepoint is damaged")
	ErrNewerFormat = errors.New("the savepoint has a newer format")
)

// objects is a back end. Keys are paths with slashes, and one that is missing gives fs.ErrNotExist.
type objects interface {
	// put stores a whole object durably, or none of it. Unless replace is set, one that is there gives fs.ErrExist.
	put(ctx context.Context, key string, data []byte, replace bool) error
	// get opens an object, of which the caller wants no more than limit bytes.
	get(ctx context.Context, key string, limit int64) (io.ReadCloser, error)
	// list names the objects and folders directly in a folder.
	list(ctx context.Context, folder string) ([]string, error)
	remove(ctx context.Context, key string) error
	// removeFolder removes a folder if it is empty.
	removeFolder(folder string)
}

// Place is where one savepoint is or will be, or where a schedule keeps its savepoints.
// It is safe for concurrent use. Of several that write to one URL, the first to finish wins and the others fail.
type Place struct {
	url     url.URL
	objects objects

	mu sync.Mutex
	// written holds the sums of the shards written here, and sums those in the manifest, by shard name.
	written, sums map[string]sum
}

// Open checks a URL, file:///folder or s3://bucket/prefix, and touches nothing yet.
// Local paths are reached only through files. S3 is set up from the AWS_ variables of the environment.
func Open(address string, files Files) (*Place, error) {
	const forms = "write file:///folder or s3://bucket/prefix"
	// The address may hold a secret until it is checked, so these errors do not repeat it.
	u, err := url.Parse(address)
	switch {
	case err != nil:
		return nil, errors.New("the savepoint's URL is malformed; " + forms)
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("a savepoint's URL takes no credentials, query or fragment; " +
			"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the agents' environment")
	}
	p := &Place{url: url.URL{Scheme: u.Scheme, Host: u.Host, Path: path.Clean("/" + u.Path)}}
	switch {
	case u.Scheme == "file" && u.Host == "" && u.Path != "":
		p.objects = local{files}
	case u.Scheme == "s3" && u.Host != "":
		p.objects, err = openBucket(u.Host)
	default:
		err = errors.New("the savepoint's URL names no absolute folder or bucket; " + forms)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// URL is what Open takes to reach this place.
func (p *Place) URL() string { return p.url.String() }

func (p *Place) key(name string) string { return path.Join(p.url.Path, name) }

func (p *Place) child(name string) *Place {
	child := &Place{url: p.url, objects: p.objects}
	child.url.Path = p.key(name)
	return child
}

// named puts the place in front of an error.
func (p *Place) named(err *error) {
	if *err != nil {
		*err = fmt.Errorf("%s: %w", p.URL(), *err)
	}
}

// read returns the start of an object, up to limit bytes.
func (p *Place) read(ctx context.Context, name string, limit int64) ([]byte, error) {
	object, err := p.objects.get(ctx, p.key(name), limit)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	return io.ReadAll(io.LimitReader(object, limit))
}

// Vacant returns ErrExists if a savepoint is here. Writing checks that too; this tells before any work is done.
func (p *Place) Vacant(ctx context.Context) (err error) {
	defer p.named(&err)
	return p.vacant(ctx)
}

func (p *Place) vacant(ctx context.Context) error {
	switch _, err := p.read(ctx, manifestName, 1); {
	case err == nil:
		return ErrExists
	case errors.Is(err, fs.ErrNotExist):
		return nil
	default:
		return err
	}
}
