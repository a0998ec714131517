package job

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that name most likely misspells, or "" if none is close.
func Nearest(name string, candidates []string) string {
	best, least := "", max(2, len(name)/2)+1
	for _, candidate := range candidates {
		if len(name) > 4*len(candidate)+8 {
			continue
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); distance < least {
			best, least = candidate, distance
		}
	}
	return best
}

// Suggest words the fix for an unknown name: the nearest candidate or, failing that, all of them.
func Suggest(name string, candidates []string) string {
	if nearest := Nearest(name, candidates); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(candidates) == 0 {
		return "remove it"
	}
	return "use one of: " + strings.Join(candidates, ", ")
}
