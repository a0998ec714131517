package job

import "slices"

// IsCommonKey reports whether every vertex has a key of this name, which its type therefore never sees.
func IsCommonKey(name string) bool { return slices.Contains(commonNames, name) }
