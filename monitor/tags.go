package monitor

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/serf/serf"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

const (
	labelTag = "l."
	// tagOverhead is the most that Serf's encoding adds to one tag, or to the whole.
	tagOverhead = 6
)

func tagsOf(node cluster.Node) (map[string]string, error) {
	tags := map[string]string{
		"domain": node.Domain,
		"api":    node.API,
		"cores":  strconv.Itoa(node.Cores),
		"boot":   strconv.FormatUint(node.Boot, 36),
		"ver":    node.Version,
		"novote": strconv.FormatBool(node.NoVote),
		"expect": strconv.Itoa(node.Expect),
	}
	for key, value := range node.Labels {
		tags[labelTag+key] = value
	}
	size := tagOverhead
	for key, value := range tags {
		size += len(key) + len(value) + tagOverhead
	}
	if over := size - memberlist.MetaMaxSize; over > 0 {
		return nil, fmt.Errorf("the labels and domain are %d bytes too long for gossip; drop or shorten a --label", over)
	}
	return tags, nil
}

func nodeOf(member serf.Member) cluster.Node {
	tags := member.Tags
	node := cluster.Node{
		Name: member.Name, Addr: addrOf(member), API: tags["api"], Domain: tags["domain"], Version: tags["ver"],
		NoVote: tags["novote"] == "true", Status: cluster.Alive,
	}
	// Only tagsOf, on an agent of the same protocol version, writes these numbers.
	node.Cores, _ = strconv.Atoi(tags["cores"])
	node.Expect, _ = strconv.Atoi(tags["expect"])
	node.Boot, _ = strconv.ParseUint(tags["boot"], 36, 64)
	for tag, value := range tags {
		if key, ok := strings.CutPrefix(tag, labelTag); ok {
			if node.Labels == nil {
				node.Labels = map[string]string{}
			}
			node.Labels[key] = value
		}
	}
	switch member.Status {
	case serf.StatusFailed:
		node.Status = cluster.Failed
	case serf.StatusLeft:
		node.Status = cluster.Left
	}
	return node
}

func addrOf(member serf.Member) string {
	return net.JoinHostPort(member.Addr.String(), strconv.Itoa(int(member.Port)))
}
