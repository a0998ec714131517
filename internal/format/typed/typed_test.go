package typed

import (
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

type common struct{ CardID string }

type row struct {
	common
	HTTPStatus int16
	Large      uint64 `json:"big,omitempty"`
	Share      float64
	OK         bool
	At         time.Time
	Maybe      *int
	UserIDs    []string
	Addr       netip.Addr
	Skipped    int `json:"-"`
}

func bind(t *testing.T) (Shape[row], Reader[row]) {
	shape, err := ShapeOf[row]()
	if err != nil {
		t.Fatal(err)
	}
	reader, err := shape.Reader(shape.Stream(false))
	if err != nil {
		t.Fatal(err)
	}
	return shape, reader
}

func TestRowsComeBackAndOutliveTheirBatch(t *testing.T) {
	shape, reader := bind(t)
	if names := strings.Join(shape.Names(), " "); names != "card_id http_status big share ok at maybe user_ids addr" {
		t.Errorf("the names are %s", names)
	}
	want := []row{{}, {common{"x"}, -4, math.MaxUint64, 0.5, true, time.UnixMicro(5).UTC(), new(0), []string{"a"}, netip.IPv6Loopback(), 0}}
	writer := shape.Writer(false)
	for _, r := range want {
		if err := writer.Append(r, 0); err != nil {
			t.Fatal(err)
		}
	}
	for _, unused := range []int{0, 100} {
		text := &writer.Columns[0]
		text.Data = append([]byte("x"), make([]byte, unused)...)
		got := reader.Read(&writer.Batch)
		if clear(text.Data); !reflect.DeepEqual(got, want) || len(reader.Causes) > 0 {
			t.Errorf("got %+v, %q", got, reader.Causes)
		}
	}
}

func TestTextIsReadAsWhatItSpellsOrElseRefused(t *testing.T) {
	_, reader := bind(t)
	b := tuple.NewBatch(9)
	for _, status := range []string{"404", "70000", "1.5", "many"} {
		for i, text := range []string{"007", status, "1", "2.5", "true", "2024-06-01 12:00:00", "3"} {
			b.Columns[i].Append(tuple.OfString(text))
		}
		b.Columns[7].Append(tuple.Value{})
		b.Columns[8].Append(tuple.Value{})
		b.Len++
	}
	want := row{common{"007"}, 404, 1, 2.5, true, time.Date(2024, 6, 1, 12, 0, 0, 0, time.UTC), new(3), nil, netip.Addr{}, 0}
	if got := reader.Read(b)[0]; !reflect.DeepEqual(got, want) || reader.Causes[0] != "" ||
		slices.ContainsFunc(reader.Causes[1:], func(cause string) bool { return !strings.HasPrefix(cause, "http_status: ") }) {
		t.Errorf("got %+v, %q", got, reader.Causes)
	}
}
