package expr

import (
	"fmt"
	"reflect"
)

// The virtual machine counts what its own builtins allocate, but not the turns of a loop, what this package's
// operators do, or that an array may hold another many times over. So those are counted here, in bytes.
const (
	// maxText is the longest text that + makes.
	maxText = 16 << 20
	// maxCost is the most that an expression may read and build for one tuple, with itemCost for each item.
	maxCost, itemCost = 64 << 20, 16
	// maxResults bounds the results for one batch.
	maxResults = 256 << 20
)

var (
	errLongText = fmt.Errorf("the text would be longer than %d MiB", maxText>>20)
	errCostly   = fmt.Errorf("the expression reads and builds more than %d MiB for one tuple", maxCost>>20)
	errSteps    = fmt.Errorf("the expression's ranges and functions make more than %d items or bytes for one tuple", maxSteps)
	errResults  = fmt.Errorf("the results for one batch of tuples are larger than %d MiB", maxResults>>20)
)

// maxSteps is the virtual machine's own budget.
const maxSteps = 1_000_000

func (e *Evaluator) spend(bytes int) error {
	if e.spent += bytes; e.spent > maxCost {
		return errCostly
	}
	return nil
}

// weigh spends what a value would take if nothing in it were shared. It gives up as soon as that is too much.
func (e *Evaluator) weigh(value any) (err error) {
	switch v := value.(type) {
	case string:
		e.spent += len(v)
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			err = e.weigh(v[i])
		}
	case map[string]any:
		for name, member := range v {
			if e.spent += len(name); e.weigh(member) != nil {
				break
			}
		}
	default:
		if other := reflect.ValueOf(v); other.Kind() == reflect.Slice || other.Kind() == reflect.Array {
			for i := 0; i < other.Len() && err == nil; i++ {
				err = e.weigh(other.Index(i).Interface())
			}
		} else if other.Kind() == reflect.Map {
			for entry := other.MapRange(); err == nil && entry.Next(); {
				err = e.weigh(entry.Value().Interface())
			}
		}
	}
	return e.spend(itemCost)
}
