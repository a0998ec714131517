package job

import (
	"errors"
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

// Blame returns err as a *KeyError below key. A nil error stays nil.
func Blame(key string, err error) error {
	if err == nil {
		return nil
	}
	var inner *KeyError
	if !errors.As(err, &inner) {
		return &KeyError{Key: key, Cause: err.Error()}
	}
	return &KeyError{Key: joinKeys(key, inner.Key), Cause: inner.Cause, Fix: inner.Fix}
}

func joinKeys(outer, inner string) string {
	if outer == "" || inner == "" {
		return outer + inner
	}
	return outer + "." + inner
}
