package consensus

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestAVoteThatIsHalfStoredIsNobodys(t *testing.T) {
	l := newLab(t, 1)
	l.start("a1")
	term := l.leader().replica.Load().raft.CurrentTerm()
	l.kill("a1")
	s := must(openStore(t.Context(), l.dataDir("a1"), "", slog.Default()))
	defer s.Close()
	stored := func() uint64 { return must(s.GetUint64(voteTermKey)) }
	if stored() != term || string(must(s.Get(voteCandidateKey))) != string(s.identity().address()) {
		t.Fatal("Raft keeps its vote under other keys")
	}
	if check(t, s.SetUint64(voteTermKey, term+1)); stored() != term {
		t.Error("the last candidate has the vote of the next term")
	}
	if check(t, s.Set(voteCandidateKey, []byte("next"))); stored() != term+1 {
		t.Error("the vote was not stored")
	}
}

func TestDamageIsRefusedAtTheStart(t *testing.T) {
	alter := func(path string, change func([]byte) []byte) {
		check(t, os.WriteFile(path, change(must(os.ReadFile(path))), 0o600))
	}
	misspell := func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("word"), []byte("ward")) }
	l := newLab(t, 1)
	l.start("a1")
	for range 2 {
		for range 5 {
			l.apply("word")
		}
		check(t, l.leader().replica.Load().raft.Snapshot().Error())
	}
	l.apply("word")
	l.kill("a1")
	for what, damage := range map[string]func(dir string){
		"an altered entry": func(dir string) { alter(filepath.Join(dir, logFile), misspell) },
		"an entry that lost its checksum": func(dir string) {
			bolt := must(openBolt(filepath.Join(dir, logFile)))
			var last raft.Log
			check(t, bolt.GetLog(must(bolt.LastIndex()), &last))
			last.Extensions = nil
			check(t, bolt.StoreLog(&last), bolt.Close())
		},
		"a log cut short": func(dir string) { check(t, os.Truncate(filepath.Join(dir, logFile), 2*int64(os.Getpagesize()))) },
		"a log of zeros": func(dir string) {
			alter(filepath.Join(dir, logFile), func(data []byte) []byte { return make([]byte, len(data)) })
		},
		"an altered snapshot": func(dir string) {
			newest := must(must(openSnapshots(dir, slog.Default())).List())[0]
			alter(filepath.Join(dir, "snapshots", newest.ID, "state.bin"), misspell)
		},
	} {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(l.dataDir("a1"))))
		damage(filepath.Join(dir, raftFolder))
		if _, err := l.open("a1", dir); !errors.Is(err, errDamaged) {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestUnfinishedSnapshotsAreRemoved(t *testing.T) {
	dir := t.TempDir()
	_, unconnected := raft.NewInmemTransport("")
	begin := func(index uint64) raft.SnapshotSink {
		return must(must(openSnapshots(dir, slog.Default())).Create(1, index, 1, raft.Configuration{}, 1, unconnected))
	}
	defer func(killed raft.SnapshotSink) { _ = killed.Cancel() }(begin(1))
	finished := begin(2)
	check(t, finished.Close())
	if left := must(os.ReadDir(filepath.Join(dir, "snapshots"))); len(left) != 1 || left[0].Name() != finished.ID() {
		t.Errorf("the folder has %v", left)
	}
}

func TestARecoveryThatWasKilledMustBeRunAgain(t *testing.T) {
	l := three(t)
	l.kill("a1", "a2", "a3")
	mark := recoveryMark(l.dataDir("a3"))
	check(t, os.WriteFile(mark, nil, 0o600))
	if a, err := l.open("a3", l.dataDir("a3")); !errors.Is(err, errHalfRecovered) {
		if err == nil {
			l.agents["a3"] = a
		}
		t.Fatalf("the start gave %v", err)
	}
	check(t, RecoverReplicated[story, string](l.dataDir("a3")))
	l.start("a3")
	l.agree("a", "a3")
	if _, err := os.Stat(mark); err == nil || l.leader().replica.Load().store.identity().Lineage.Generation == 0 {
		t.Error("it is not finished")
	}
}
