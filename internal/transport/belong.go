package transport

import "strconv"

// One key may come to serve two clusters, as when a wiped agent founds its own. Gossip joins them all the same, and
// each leader would have the other's nodes delete their copies. So a caller names its cluster, as TLS's server name.

// Belong names this node's cluster. From then on it takes only gossip, keys and Raft from the nodes of any other, and
// their other connections end. A cluster of 0 is none, and changes nothing.
func (m *Mesh) Belong(cluster uint64) {
	if cluster == 0 || m.cluster.Swap(cluster) == cluster {
		return
	}
	for _, conn := range m.openConns() {
		if conn.foreign() {
			conn.Close()
		}
	}
}

// clusterName is what this node tells the callee of a service, or "" if that service is open to every cluster.
func (m *Mesh) clusterName(s Service) string {
	cluster := m.cluster.Load()
	if cluster == 0 || s == Gossip || s == Raft || s == Keys {
		return ""
	}
	return strconv.FormatUint(cluster, 36)
}

// foreign reports whether the connection was made by a node of another cluster.
func (c *Conn) foreign() bool {
	own := c.mesh.clusterName(c.service)
	return own != "" && c.callersCluster != "" && c.callersCluster != own
}
