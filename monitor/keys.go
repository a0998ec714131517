package monitor

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
)

const keyInterval = 3 * time.Second

// spreadKeys shares the ring with a random peer now and then, once it has ever changed. Joining does the same for a
// node that was down; this is for one that missed a change and never seemed to be.
func (m *Membership) spreadKeys(ctx context.Context, mesh *transport.Mesh) {
	ticker := time.NewTicker(keyInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		peers := slices.DeleteFunc(m.Members(), func(n cluster.Node) bool {
			return n.Status != cluster.Alive || n.Name == m.self.Name
		})
		if len(peers) == 0 || len(mesh.Keys().States()) < 2 {
			continue
		}
		sharing, cancel := context.WithTimeout(ctx, joinTimeout)
		if _, err := mesh.ShareKeys(sharing, peers[rand.IntN(len(peers))].Addr); err != nil {
			m.log.Debug("the keys were not shared", "error", err)
		}
		cancel()
	}
}
