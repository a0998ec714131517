package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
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
	text, err := readLimited(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	err = job.ParseKeys(text, os.LookupEnv, func(settings job.Mapping[any], problems *job.Problems) {
		for _, setting := range settings {
			problems.Add(setting.Key, fillFlag(flags, setting.Key, textsOf(setting.Value)))
		}
	})
	if problems, ok := errors.AsType[job.Problems](err); ok {
		return errors.New(locate(path, problems[0]))
	}
	return err
}

func fillFlag(flags *pflag.FlagSet, name string, values []string) error {
	flag := flags.Lookup(name)
	if flag == nil || flag.Hidden {
		return fmt.Errorf("no such setting; %s", job.Suggest(name, settable(flags)))
	}
	if flag.Changed {
		return nil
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
func textsOf(value any) (texts []string) {
	switch value := value.(type) {
	case nil:
	case []any:
		for _, item := range value {
			texts = append(texts, textsOf(item)...)
		}
	case job.Mapping[any]:
		for _, entry := range value {
			texts = append(texts, entry.Key+"="+strings.Join(textsOf(entry.Value), ","))
		}
	default:
		texts = []string{fmt.Sprint(value)}
	}
	return texts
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
