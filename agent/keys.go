package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/monitor"
)

// ringFile holds the accepted keys, once `thalweg keys` has changed them.
const ringFile = "keys.json"

func (a *Agent) shareKeys(ctx context.Context, node string) error {
	member, known := a.members.Member(node)
	if !known {
		return fmt.Errorf("%w: %s", monitor.ErrUnknownNode, node)
	}
	peer, err := a.mesh.ShareKeys(ctx, member.Addr)
	if err == nil && peer != node {
		err = fmt.Errorf("%s is no longer at %s; %s is", node, member.Addr, peer)
	}
	return err
}

// noteStaleKeyFile warns of a key file that would no longer do by itself, as after the loss of the data folder.
func (a *Agent) noteStaleKeyFile() {
	ring := a.mesh.Keys()
	if slices.Contains(ring.States(), transport.KeyState{ID: a.config.Key.ID(), Removed: true}) {
		a.config.Logger.Warn("the key in --key-file has been removed from the cluster; put the key in use there",
			"removed", a.config.Key.ID(), "in_use", ring.InUse().ID())
	}
}
