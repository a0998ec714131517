package consensus

import "github.com/thalweg-io/thalweg/migrate/protocol"

// Log replicates the cluster's jobs and their placement.
type Log = Replicated[protocol.State, protocol.Command]

// Open starts this agent's part in consensus; see OpenReplicated. Close it before the membership and the mesh.
func Open(config Config) (*Log, error) {
	return OpenReplicated[protocol.State, protocol.Command](config)
}

// Recover makes the stopped agent in dataDir the only voter; see RecoverReplicated.
func Recover(dataDir string) error {
	return RecoverReplicated[protocol.State, protocol.Command](dataDir)
}
