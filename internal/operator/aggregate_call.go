package operator

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/operator/grouping"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

var (
	aggregateFunctions = []string{"count", "sum", "min", "max", "avg", "first", "last", "count_distinct", "percentile"}
	aggregateCallShape = regexp.MustCompile(`(?s)^\s*(\w+)\s*\(\s*(.*?)\s*\)\s*$`)
)

// aggregateCall is one entry of an aggregate's values.
type aggregateCall struct {
	fold.Spec
	name     string
	argument *expr.Expr
}

func (c aggregateCall) fault(cause, fix string) error {
	return &job.KeyError{Key: "values." + c.name, Cause: cause, Fix: fix}
}

func (c aggregateCall) ordered() bool { return c.Function == fold.First || c.Function == fold.Last }

func parseAggregateCall(name, source string) (c aggregateCall, err error) {
	c.name = name
	parts := aggregateCallShape.FindStringSubmatch(source)
	if parts == nil {
		return c, c.fault(fmt.Sprintf("%q is not one call of an aggregate function", source),
			"write one such as count() or sum(fare), and compute with the results in a later map")
	}
	function, argument := parts[1], parts[2]
	if !slices.Contains(aggregateFunctions, function) {
		fix := "use one of " + strings.Join(aggregateFunctions, ", ")
		if nearest := job.Nearest(function, aggregateFunctions); nearest != "" {
			fix = "did you mean " + nearest + "?"
		}
		return c, c.fault(function+" is not an aggregate function", fix)
	}
	c.Function, c.ID = fold.Function(function), fmt.Sprintf("%s=%s(%s)", name, function, argument)
	switch {
	case c.Function == fold.Count && (argument == "" || argument == "*"):
		return c, nil
	case c.Function == fold.Percentile:
		if argument, c.Percent, err = c.cutPercent(argument); err != nil {
			return c, err
		}
	case argument == "":
		return c, c.fault(function+" needs an argument", fmt.Sprintf("write %s(FIELD)", function))
	}
	if c.argument, err = expr.Parse(argument); err != nil {
		return c, job.Blame("values."+name, err)
	}
	return c, nil
}

func (c aggregateCall) cutPercent(arguments string) (rest string, percent float64, err error) {
	comma := strings.LastIndexByte(arguments, ',')
	percent, err = strconv.ParseFloat(strings.TrimSpace(arguments[comma+1:]), 64)
	// A number between 0 and 1 is far more likely a share than a percentile that low.
	if valid := percent == 0 || 1 <= percent && percent <= 100; comma < 0 || err != nil || !valid {
		return "", 0, c.fault("percentile takes an expression and a percentage: 0, or from 1 to 100",
			"for the 95th, write percentile(FIELD, 95)")
	}
	return arguments[:comma], percent, nil
}

func (c aggregateCall) bind(in tuple.Stream) (value grouping.Value, err error) {
	value = grouping.Value{Spec: c.Spec, Name: c.name}
	if c.argument != nil {
		if value.Argument, err = c.argument.Bind(in); err != nil {
			return value, job.Blame("values."+c.name, err)
		}
		if len(c.argument.Fields()) == 0 && value.Argument.Kind() == tuple.String {
			return value, c.fault("its argument is in quotes, and so is constant text and not a field",
				`write a CSV column such as Unit Price (EUR) as unit_price_eur, or any field as $env["its name"]`)
		}
	}
	if c.Function == fold.Sum || c.Function == fold.Avg || c.Function == fold.Percentile {
		if kind := value.Argument.Kind(); kind == tuple.Bool || kind == tuple.Time || kind == tuple.JSON {
			return value, c.fault(fmt.Sprintf("%s needs a number, and this is a %s", c.Function, kind),
				"make it one, as in sum(paid ? 1 : 0)")
		}
	}
	return value, c.checkCountedOnce(in)
}

// checkCountedOnce refuses a function that would take each restatement of a running value for news.
func (c aggregateCall) checkCountedOnce(in tuple.Stream) error {
	const fix = "give the earlier aggregate a window or emit: final, or aggregate its input instead"
	if c.ordered() || c.Function == fold.Min || c.Function == fold.Max {
		return nil
	}
	if in.Revised && c.Function != fold.CountDistinct {
		return c.fault(fmt.Sprintf("the input restates a row whenever it changes, so %s would count it twice", c.Function), fix)
	}
	if c.Function == fold.Count {
		return nil
	}
	for _, field := range c.argument.Fields() {
		if slices.Contains(in.Running, field) {
			return c.fault(fmt.Sprintf("%s is a running value, so %s would count its tuples twice", field, c.Function), fix)
		}
	}
	return nil
}
