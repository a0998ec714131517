package savepoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// reopen reaches a place as another node would.
func reopen(t *testing.T, p *Place) *Place {
	t.Helper()
	again, err := Open(p.URL(), anyFiles{})
	must(t, err)
	return again
}

func manifestOf(job string) Manifest {
	return Manifest{Job: job, Spec: []byte{0, 0xff}, Started: noon, Time: noon.Add(time.Hour),
		Vertices: []Vertex{{Name: "count", Signature: "<key>", Values: []string{"n"}, Shards: 2}}}
}

func writeShards(t *testing.T, p *Place, text string) {
	t.Helper()
	for index := range 2 {
		must(t, p.WriteShard(t.Context(), "count", index, fmt.Append(nil, text, index)))
	}
}

// shardObject names the object of a shard that writeShards wrote.
func shardObject(text string, index int) string {
	return objectOf(shardName("count", index), sumOf(fmt.Append(nil, text, index)))
}

func save(t *testing.T, p *Place, job string) {
	t.Helper()
	writeShards(t, p, job)
	must(t, p.Finish(t.Context(), manifestOf(job)))
}

func stored(t *testing.T, p *Place, name string) []byte {
	t.Helper()
	data, err := p.read(t.Context(), name, 1<<20)
	must(t, err)
	return data
}

func overwrite(t *testing.T, p *Place, name string, data []byte) {
	t.Helper()
	must(t, p.objects.put(t.Context(), p.key(name), data, true))
}

// conform runs what every back end must pass, under an empty place.
func conform(t *testing.T, address string) {
	root, err := Open(address, anyFiles{})
	must(t, err)
	for name, test := range map[string]func(*testing.T, *Place){
		"round trip":        roundTrip,
		"whole or absent":   wholeOrAbsent,
		"never overwritten": neverOverwritten,
		"two writers":       twoWriters,
		"damage":            damage,
		"newer format":      newerFormat,
		"prune":             prune,
	} {
		t.Run(name, func(t *testing.T) { test(t, root.child(name)) })
	}
}

func roundTrip(t *testing.T, p *Place) {
	large := make([]byte, 17<<20) // More than one part of an upload.
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	shards := map[string][]byte{"empty": {}, "large": large, "../a b/é?%": []byte("odd name")}
	want := manifestOf("job")
	writeShards(t, p, "")
	for name, data := range shards {
		want.Vertices = append(want.Vertices, Vertex{Name: name, Shards: 1})
		must(t, p.WriteShard(t.Context(), name, 0, data))
	}
	must(t, p.Finish(t.Context(), want))

	got, err := reopen(t, p).Manifest(t.Context())
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for name, want := range shards {
		if got, err := reopen(t, p).ReadShard(t.Context(), name, 0); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: got %d bytes, %v", name, len(got), err)
		}
	}
	if names, err := p.objects.list(t.Context(), p.url.Path); len(names) != 6 {
		t.Errorf("the place holds %v, %v", names, err)
	}
	if _, err := p.ReadShard(t.Context(), "count", 2); err == nil {
		t.Error("read a shard that the manifest does not list")
	}
}

func wholeOrAbsent(t *testing.T, p *Place) {
	must(t, p.WriteShard(t.Context(), "count", 0, []byte("stale")))
	if err := p.Finish(t.Context(), manifestOf("job")); err == nil || !strings.Contains(err.Error(), "count.1") {
		t.Fatalf("finishing without a shard gave %v", err)
	}
	writeShards(t, p, "cleared")
	must(t, p.objects.remove(t.Context(), p.key(shardObject("cleared", 1))))
	if p.Finish(t.Context(), manifestOf("job")) == nil {
		t.Fatal("finished with a shard that is gone")
	}
	_, err := p.Manifest(t.Context())
	wantError(t, err, ErrNotFound)
	_, err = p.ReadShard(t.Context(), "count", 0)
	wantError(t, err, ErrNotFound)

	save(t, reopen(t, p), "job")
	if got, err := p.ReadShard(t.Context(), "count", 0); string(got) != "job0" {
		t.Errorf("after a second try, got %q, %v", got, err)
	}
}

func neverOverwritten(t *testing.T, p *Place) {
	must(t, p.Vacant(t.Context()))
	save(t, p, "job")
	p = reopen(t, p)
	wantError(t, p.Vacant(t.Context()), ErrExists)
	wantError(t, p.WriteShard(t.Context(), "count", 0, nil), ErrExists)
	wantError(t, p.Finish(t.Context(), manifestOf("other")), ErrExists)
	if err := p.objects.put(t.Context(), p.key(manifestName), []byte("late"), false); err == nil {
		t.Error("the back end replaced a manifest")
	}
	if got, err := p.ReadShard(t.Context(), "count", 0); string(got) != "job0" {
		t.Errorf("got %q, %v", got, err)
	}
}

// overtaken lets a rival run just before a write.
type overtaken struct {
	objects
	rival func()
}

func (o overtaken) put(ctx context.Context, key string, data []byte, replace bool) error {
	o.rival()
	return o.objects.put(ctx, key, data, replace)
}

func twoWriters(t *testing.T, p *Place) {
	loser := reopen(t, p)
	loser.objects = overtaken{loser.objects, func() { save(t, p, "winner") }}
	must(t, loser.WriteShard(t.Context(), "count", 0, []byte("loser")))
	wantError(t, loser.Finish(t.Context(), manifestOf("loser")), ErrExists)
	if got, err := reopen(t, p).ReadShard(t.Context(), "count", 0); string(got) != "winner0" {
		t.Errorf("got %q, %v", got, err)
	}
}

func damage(t *testing.T, p *Place) {
	save(t, p, "job")
	for _, name := range []string{manifestName, shardObject("job", 0)} {
		sound := stored(t, p, name)
		flipped := bytes.Clone(sound)
		flipped[len(sound)-6] ^= 1
		for _, bad := range [][]byte{flipped, sound[:len(sound)/2], nil, stored(t, p, shardObject("job", 1))} {
			overwrite(t, p, name, bad)
			_, err := reopen(t, p).ReadShard(t.Context(), "count", 0)
			wantError(t, err, ErrDamaged)
		}
		overwrite(t, p, name, sound)
	}
	must(t, p.objects.remove(t.Context(), p.key(shardObject("job", 0))))
	_, err := p.ReadShard(t.Context(), "count", 0)
	wantError(t, err, ErrDamaged)
}

func newerFormat(t *testing.T, p *Place) {
	overwrite(t, p, manifestName, []byte(`{"checksum": [], "format": 2}`))
	_, err := p.Manifest(t.Context())
	wantError(t, err, ErrNewerFormat)
	wantError(t, p.WriteShard(t.Context(), "count", 0, nil), ErrExists)
}

func prune(t *testing.T, p *Place) {
	latest := noon.Add(9 * time.Hour)
	must(t, p.PruneUpTo(t.Context(), "job", latest, 2))
	hour := func(job string, n time.Duration) *Place { return p.Scheduled(job, noon.Add(n*time.Hour)) }
	for n := range time.Duration(4) {
		save(t, hour("job", 2*n), "job")
	}
	writeShards(t, hour("job", 5), "abandoned")
	writeShards(t, hour("job", 9), "under way")
	overwrite(t, hour("job", 0), "notes.txt", []byte("not ours"))
	overwrite(t, hour("job", -1), manifestName, []byte(`{"format": 2}`))
	overwrite(t, hour("job", 8), manifestName, []byte("damaged"))
	save(t, hour("job", -2), "other")
	save(t, hour("job.scheduled.2", 0), "job.scheduled.2")
	save(t, p.child("job-by-hand"), "job")
	save(t, hour("job", 24), "job") // by a clock that ran ahead

	if err := p.PruneUpTo(t.Context(), "job", latest, 0); err == nil {
		t.Error("keeping none was accepted")
	}
	must(t, p.PruneUpTo(t.Context(), "job", latest, 2))
	whole := func(text string) []string { return []string{shardObject(text, 0), shardObject(text, 1), manifestName} }
	for child, want := range map[*Place][]string{
		hour("job", 9): whole("under way")[:2], hour("job", 8): {manifestName}, hour("job", 6): whole("job"),
		hour("job", 5): nil, hour("job", 4): whole("job"), hour("job", 2): nil, hour("job", 0): {"notes.txt"},
		hour("job", -1): {manifestName}, hour("job", -2): whole("other"), hour("job.scheduled.2", 0): whole("job.scheduled.2"),
		p.child("job-by-hand"): whole("job"), hour("job", 24): whole("job"),
	} {
		got, _ := p.objects.list(t.Context(), child.url.Path)
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s holds %v, want %v", child.URL(), got, want)
		}
	}
}
