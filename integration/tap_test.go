package integration

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/transport"
)

const tappedJob = `name: tapped
policy: round-robin
sources:
  numbers: {type: generate, rate: 500}
operators:
  noted: {type: map, inputs: [numbers], set: {key: seq % 50, note: '"\u001b[2J\u009b<b>"'}}
  counts: {type: aggregate, inputs: [noted], key: [key], parallelism: 3, emit: every, values: {n: count(), note: last(note)}}
sinks:
  out: {type: tcp, inputs: [counts], address: "ADDRESS"}
`

func testTap(t *testing.T, r *rig) {
	r.do("submit", writeJob(t, strings.Replace(tappedJob, "ADDRESS", newReceiver(t, listenOnLoopback).address, 1)))
	r.awaitState("tapped", client.Running)

	out, err := r.contact().Run(patient(t), "tap", "tapped", "out", "--limit", "2")
	must(t, err)
	var row struct{ Note string }
	first, _, _ := strings.Cut(string(out), "\n")
	must(t, json.Unmarshal([]byte(first), &row))
	if strings.Count(string(out), "\n") != 2 || strings.ContainsAny(string(out), "\x1b\u009b") || row.Note != "\x1b[2J\u009b<b>" {
		t.Fatalf("the tap printed %q", out)
	}
	requireExit(t, r.try("tap", "tapped", "nothing"), 1, "numbers, noted, counts, out")
	key, err := transport.ReadKeyFile(r.KeyFile)
	must(t, err)
	reader, err := client.New(r.contact().API, key.Token(transport.Read, 0))
	must(t, err)
	if err := reader.Tap(patient(t), "tapped", "counts", 10, nil); !client.HasStatus(err, 403) {
		t.Fatalf("with a read token: %v", err)
	}

	// One stream, through a follower, sees every task, and then sees each on the node that they all move to.
	const perSecond = 60
	follower, target := r.awake(r.leader())[0], r.awake(r.leader())[1]
	watcher, err := client.New(follower.API, r.Token)
	must(t, err)
	tuples, ended, began := make(chan client.Tapped, 1<<16), make(chan error, 1), time.Now()
	go func() {
		ended <- watcher.Tap(t.Context(), "tapped", "counts", perSecond, func(t client.Tapped) error {
			tuples <- t
			return nil
		})
	}()
	seen := 0
	awaitTasks := func(node string) {
		ctx := patient(t)
		for tasks := map[int]bool{}; len(tasks) < 3; seen++ {
			select {
			case tuple := <-tuples:
				if node == "" || tuple.Node == node {
					tasks[tuple.Task] = true
				}
			case <-ctx.Done():
				t.Fatalf("on %q, only the tasks %v were seen: %v", node, tasks, context.Cause(ctx))
			}
		}
	}
	awaitTasks("")
	r.do("migrate", "tapped", "counts", "--to", target.Name)
	awaitTasks(target.Name)
	if most := perSecond * (1 + time.Since(began).Seconds()); float64(seen+len(tuples)) > most {
		t.Errorf("%d tuples came, and at most %.0f may", seen+len(tuples), most)
	}
	r.do("delete", "tapped")
	if end, ok := errors.AsType[*client.TapEnd](<-ended); !ok || end.Cause != "tapped was deleted" {
		t.Errorf("the tap ended with %v", end)
	}
}
