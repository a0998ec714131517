package savepoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	formatVersion = 1
	manifestName  = "manifest.json"
	maxManifest   = 64 << 20
)

// Manifest says what a savepoint holds.
type Manifest struct {
	Job  string `json:"job"`
	Spec []byte `json:"spec"`
	// Started is when the job started, and Time when the savepoint was taken.
	Started  time.Time `json:"started"`
	Time     time.Time `json:"time"`
	Vertices []Vertex  `json:"vertices"`
}

// Vertex describes one vertex with state, in the terms of cluster.Demand.
type Vertex struct {
	Name      string   `json:"name"`
	Signature string   `json:"signature"`
	Values    []string `json:"values"`
	Shards    int      `json:"shards"`
	// Homes is as in cluster.Layout.
	Homes []string `json:"homes,omitempty"`
}

// envelope is the manifest's file. Its checksum covers the bytes of Contents.
type envelope struct {
	Format   int             `json:"format"`
	Checksum uint64          `json:"checksum,string"`
	Contents json.RawMessage `json:"contents"`
}

type contents struct {
	Manifest
	Sums map[string]sum `json:"shards"`
}

// Finish makes the savepoint whole, once it has seen that every shard of the manifest's vertices is there.
func (p *Place) Finish(ctx context.Context, m Manifest) (err error) {
	defer p.named(&err)
	if err := p.vacant(ctx); err != nil {
		return err
	}
	sums, err := p.collectSums(ctx, m.Vertices)
	if err != nil {
		return err
	}
	body, err := json.Marshal(contents{m, sums})
	if err != nil {
		return err
	}
	data, err := json.Marshal(envelope{formatVersion, xxh3.Hash(body), body})
	if err != nil {
		return err
	}
	if len(data) > maxManifest {
		return fmt.Errorf("the manifest would pass its limit of %d MiB", maxManifest>>20)
	}
	if err = p.objects.put(ctx, p.key(manifestName), data, false); !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A write whose answer was lost is repeated, and then meets itself.
	there, err := p.read(ctx, manifestName, maxManifest)
	if err == nil && !bytes.Equal(there, data) {
		return ErrExists
	}
	return err
}

// Manifest reads and checks the manifest.
func (p *Place) Manifest(ctx context.Context) (m Manifest, err error) {
	defer p.named(&err)
	c, err := p.readManifest(ctx)
	return c.Manifest, err
}

func (p *Place) readManifest(ctx context.Context) (contents, error) {
	data, err := p.read(ctx, manifestName, maxManifest)
	if errors.Is(err, fs.ErrNotExist) {
		return contents{}, ErrNotFound
	} else if err != nil {
		return contents{}, err
	}
	var e envelope
	// A newer format may have changed the other fields, so its number counts even if they fail to decode.
	err = json.Unmarshal(data, &e)
	if e.Format > formatVersion {
		return contents{}, fmt.Errorf("%w: it has format %d, and this release reads format %d; run a newer release",
			ErrNewerFormat, e.Format, formatVersion)
	}
	var c contents
	if err != nil || e.Format != formatVersion || e.Checksum != xxh3.Hash(e.Contents) ||
		json.Unmarshal(e.Contents, &c) != nil {
		return contents{}, fmt.Errorf("%w: %s is cut short or altered", ErrDamaged, manifestName)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sums = c.Sums
	return c, nil
}
