package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

const formatVersion = 1

type envelope struct {
	Version int `json:"version"`
	*Job
}

// Encode returns the job as JSON. Equal jobs give equal bytes.
func (j *Job) Encode() []byte {
	encoded, err := json.Marshal(envelope{formatVersion, j})
	if err != nil {
		panic(fmt.Sprintf("a vertex holds a value that no file could: %v", err))
	}
	return encoded
}

// Decode reads and validates what Encode wrote.
func Decode(encoded []byte) (*Job, error) {
	if len(encoded) > MaxBytes {
		return nil, Problems{tooLarge}
	}
	var head struct{ Version int }
	if err := json.Unmarshal(encoded, &head); err != nil {
		return nil, fmt.Errorf("reading the job: %w", err)
	}
	if head.Version != formatVersion {
		return nil, fmt.Errorf("the job is in format %d, and this version of Thalweg reads format %d", head.Version, formatVersion)
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	whole := envelope{Job: &Job{}}
	if err := decoder.Decode(&whole); err != nil {
		return nil, fmt.Errorf("reading the job: %w", err)
	}
	if problems := whole.Validate(); len(problems) > 0 {
		return nil, problems
	}
	return whole.Job, nil
}

// MarshalJSON writes an object in the mapping's order.
func (m Mapping[V]) MarshalJSON() ([]byte, error) {
	object := []byte{'{'}
	for i, entry := range m {
		key, _ := json.Marshal(entry.Key)
		value, err := json.Marshal(entry.Value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			object = append(object, ',')
		}
		object = fmt.Appendf(object, "%s:%s", key, value)
	}
	return append(object, '}'), nil
}

// UnmarshalJSON keeps the order of keys and the spelling of numbers.
func (m *Mapping[V]) UnmarshalJSON(object []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.UseNumber()
	value, err := readJSON(decoder, 0)
	if err != nil || value == nil {
		return err
	}
	return m.decode(value, decoding{})
}

func readJSON(decoder *json.Decoder, depth int) (any, error) {
	token, err := decoder.Token()
	if _, nested := token.(json.Delim); !nested {
		return token, err
	}
	if depth > maxDepth {
		return nil, errors.New("values are nested too deeply")
	}
	list := []any{}
	for decoder.More() {
		item, err := readJSON(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	if _, err := decoder.Token(); err != nil || token == json.Delim('[') {
		return list, err
	}
	object, seen := Mapping[any]{}, map[string]bool{}
	for i := 0; i < len(list); i += 2 {
		key := list[i].(string)
		if seen[key] {
			return nil, fmt.Errorf("duplicate key %.80q", key)
		}
		object, seen[key] = append(object, Entry[any]{key, list[i+1]}), true
	}
	return object, nil
}
