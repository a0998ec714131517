package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/spf13/pflag"

	"github.com/thalweg-io/thalweg/internal/job"
)

func envName(flag string) string {
	return "THALWEG_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// settable lists the flags that the environment and the configuration file may set.
func settable(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && flag.Name != "help" {
			names = append(names, flag.Name)
		}
	})
	return names
}

// fillFlags sets each flag that was not given from the environment or, failing that, from the file named by --config.
func fillFlags(flags *pflag.FlagSet) error {
	for _, name := range settable(flags) {
		if value := os.Getenv(envName(name)); value != "" && !flags.Changed(name) {
			if err := flags.Set(name, value); err != nil {
				return fmt.Errorf("%s: %w", envName(name), err)
			}
		}
	}
	path := flags.Lookup("config").Value.String()
	if path == "" {
		return nil
	}
	file, err := parser.ParseFile(path, 0)
	if err != nil {
		return fmt.Errorf("--config %s: %w", path, err)
	}
	for _, document := range file.Docs {
		settings, ok := document.Body.(*ast.MappingNode)
		if document.Body == nil {
			continue
		} else if !ok {
			return fmt.Errorf("%s must hold lines like `data-dir: /var/lib/thalweg`", path)
		}
		for _, setting := range settings.Values {
			if err := fillFlag(flags, setting); err != nil {
				key := setting.Key.GetToken()
				return fmt.Errorf("%s:%d: %s: %w", path, key.Position.Line, key.Value, err)
			}
		}
	}
	return nil
}

func fillFlag(flags *pflag.FlagSet, setting *ast.MappingValueNode) error {
	name := setting.Key.GetToken().Value
	flag := flags.Lookup(name)
	if flag == nil || flag.Hidden {
		return fmt.Errorf("no such setting; %s", job.Suggest(name, settable(flags)))
	}
	if flag.Changed {
		return nil
	}
	values, err := textsOf(setting.Value)
	if err != nil {
		return err
	}
	if list, isList := flag.Value.(pflag.SliceValue); isList {
		return list.Replace(values)
	}
	if len(values) != 1 {
		return fmt.Errorf("it takes one value, not %d", len(values))
	}
	return flags.Set(name, values[0])
}

// textsOf returns a value as it was written, so that a name such as 007 stays what it is. A mapping gives K=V pairs.
func textsOf(node ast.Node) (texts []string, err error) {
	switch node := node.(type) {
	case *ast.NullNode:
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		texts = []string{node.GetToken().Value}
	case *ast.SequenceNode:
		for _, item := range node.Values {
			more, err := textsOf(item)
			if err != nil {
				return nil, err
			}
			texts = append(texts, more...)
		}
	case *ast.MappingNode:
		for _, entry := range node.Values {
			value, err := textsOf(entry.Value)
			if err != nil {
				return nil, err
			}
			texts = append(texts, entry.Key.GetToken().Value+"="+strings.Join(value, ","))
		}
	default:
		return nil, fmt.Errorf("write a plain value, a list or a mapping, not %s", node.Type().YAMLName())
	}
	return texts, nil
}

// byteSize is a flag written like 512MiB.
type byteSize int64

func (b *byteSize) Type() string { return "SIZE" }

func (b *byteSize) String() string {
	if *b == 0 {
		return "0"
	}
	return strings.ReplaceAll(humanize.IBytes(uint64(*b)), " ", "")
}

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64 {
		return errors.New("write a size above zero, like 512MiB")
	}
	*b = byteSize(size)
	return nil
}
