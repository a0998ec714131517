package fold

import "github.com/thalweg-io/thalweg/internal/tuple"

// tree is the multiset that finds a rank in logarithmic time: a treap whose nodes are entries of the side table,
// named by their numbers. Its cell names the root.
type tree struct{ side }

type node struct {
	// count is how often the node's own number was seen, and below how often the numbers on its left were.
	count, below uint64
	left, right  ordinal
}

func (t *tree) root(g *Group) ordinal { return ordinal(le.Uint64(g.Cells[t.at:])) }

func (t *tree) read(g *Group, number ordinal) node {
	name := number.name()
	v := t.get(g, tagMember, name[:])
	return node{le.Uint64(v), le.Uint64(v[8:]), ordinal(le.Uint64(v[16:])), ordinal(le.Uint64(v[24:]))}
}

func (t *tree) write(g *Group, number ordinal, n node) {
	name := number.name()
	v, _ := t.update(g, tagMember, name[:], 32)
	for i, word := range [...]uint64{n.count, n.below, uint64(n.left), uint64(n.right)} {
		le.PutUint64(v[8*i:], word)
	}
}

func priority(number ordinal) uint64 {
	name := number.name()
	return tuple.Hash(name[:])
}

func (t *tree) insert(g *Group, tallies []tally) {
	for _, added := range tallies {
		le.PutUint64(g.Cells[t.at:], uint64(t.insertUnder(g, t.root(g), added)))
	}
}

// insertUnder returns the subtree's new root.
func (t *tree) insertUnder(g *Group, root ordinal, added tally) ordinal {
	if root == 0 {
		t.write(g, added.number, node{count: added.count})
		return added.number
	}
	n, top := t.read(g, root), root
	before := n
	switch {
	case added.number == root:
		n.count += added.count
	case added.number < root:
		n.left, n.below = t.insertUnder(g, n.left, added), n.below+added.count
		if n.left != before.left && priority(n.left) > priority(root) {
			top = n.left
			child := t.read(g, top)
			n.left, n.below, child.right = child.right, n.below-child.below-child.count, root
			t.write(g, top, child)
		}
	default:
		n.right = t.insertUnder(g, n.right, added)
		if n.right != before.right && priority(n.right) > priority(root) {
			top = n.right
			child := t.read(g, top)
			n.right, child.left, child.below = child.left, root, child.below+n.below+n.count
			t.write(g, top, child)
		}
	}
	if n != before {
		t.write(g, root, n)
	}
	return top
}

func (t *tree) prepare(g *Group) (total uint64) {
	for at := t.root(g); at != 0; {
		n := t.read(g, at)
		total, at = total+n.below+n.count, n.right
	}
	return total
}

func (t *tree) ranked(g *Group, position uint64) ordinal {
	for at := t.root(g); ; {
		switch n := t.read(g, at); {
		case position < n.below:
			at = n.left
		case position < n.below+n.count:
			return at
		default:
			position, at = position-n.below-n.count, n.right
		}
	}
}

func (t *tree) appendTallies(dst []tally, g *Group) []tally { return t.appendUnder(dst, g, t.root(g)) }

func (t *tree) appendUnder(dst []tally, g *Group, root ordinal) []tally {
	if root == 0 {
		return dst
	}
	n := t.read(g, root)
	return t.appendUnder(append(t.appendUnder(dst, g, n.left), tally{root, n.count}), g, n.right)
}

func (t *tree) erase(g *Group) {
	for _, each := range t.appendTallies(nil, g) {
		name := each.number.name()
		t.remove(g, tagMember, name[:])
	}
}
