package transport

import "testing"

func TestAnotherClusterGetsOnlyGossipAndRaft(t *testing.T) {
	a, own, other := node(t, "a", "", nil), node(t, "own", "", nil), node(t, "other", "", nil)
	own.Belong(1)
	other.Belong(2)
	answered := func(conn *Conn) bool {
		_, err := conn.Read(make([]byte, 1))
		return err == nil
	}
	early := must(other.Dial(t.Context(), a.Addr(), Control))
	must(a.Listener(Control).Accept())
	if a.Belong(1); answered(early) {
		t.Error("a connection from before the node had a cluster lives on")
	}
	for s := range Keys {
		go func() {
			for conn, err := a.Listener(s).Accept(); err == nil; conn, err = a.Listener(s).Accept() {
				_, _ = conn.Write([]byte{1})
			}
		}()
		for caller, want := range map[*Mesh]bool{own: true, other: s == Gossip || s == Raft} {
			if got := answered(must(caller.Dial(t.Context(), a.Addr(), s))); got != want {
				t.Errorf("%s from %s: answered is %v", s, caller.Name(), got)
			}
		}
	}
}
