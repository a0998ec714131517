package packed

import (
	"math"
	"net/netip"
	"reflect"
	"testing"
	"time"
	"unique"

	"github.com/vmihailenco/msgpack/v5"
)

func repack[To, From any](t *testing.T, from From) (to To, stored []byte, err error) {
	writer, writerErr := For[From]()
	reader, readerErr := For[To]()
	if writerErr != nil || readerErr != nil {
		t.Fatal(writerErr, readerErr)
	}
	stored = writer.Append(nil, &from)
	err = reader.Read(stored, &to)
	return to, stored, err
}

type point struct{ X, Y int8 }

type everything struct {
	Int    int
	Uint   uint64
	Float  float32
	Text   string
	Bytes  []byte
	At     time.Time
	Span   time.Duration
	List   []point
	Array  [2]bool
	Map    map[string][]string
	Maybe  *point
	hidden int16
}

func TestValuesComeBackAndAreMessagePack(t *testing.T) {
	full := everything{math.MinInt, math.MaxUint64, 1.5, "é", []byte{0}, time.Unix(1e9, 7).UTC(), time.Hour,
		[]point{{1, -2}, {}}, [2]bool{false, true}, map[string][]string{"a": {"b"}, "c": nil}, &point{3, 4}, -5}
	for _, want := range []everything{full, {}} {
		got, stored, err := repack[everything](t, want)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
		var other everything
		if err := msgpack.Unmarshal(stored, &other); err != nil || other.Uint != want.Uint || !other.At.Equal(want.At) {
			t.Errorf("another library read %+v, %v", other, err)
		}
	}
}

func TestFieldsMayBeAddedRemovedAndReorderedButNotRetyped(t *testing.T) {
	type later struct{ New, Y, X int }
	old := struct {
		X    int8
		Gone []string
		Y    int
	}{1, []string{"a"}, 300}
	if got, _, err := repack[later](t, old); err != nil || got != (later{0, 300, 1}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, _, err := repack[point](t, old); err == nil {
		t.Error("300 fitted an int8")
	}
	if _, _, err := repack[struct{ X string }](t, old); err == nil {
		t.Error("a number was read as text")
	}
}

func TestWhatCannotBeStoredIsRefused(t *testing.T) {
	type list struct{ Next *list }
	_, cycle := For[list]()
	_, unknown := For[map[string]any]()
	if cycle == nil || unknown == nil {
		t.Error(cycle, unknown)
	}
}

func TestAnEmptyMapCanStillBeWrittenAndNilStaysNil(t *testing.T) {
	type state struct {
		Made, Unmade map[string]int
		Bytes        []byte
	}
	if got, _, err := repack[state](t, state{Made: map[string]int{}}); err != nil || got.Made == nil || got.Unmade != nil || got.Bytes != nil {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestAddressesComeBackEqual(t *testing.T) {
	type state struct {
		Four, Six, None netip.Addr
		Network         netip.Prefix
		Peer, NoPeer    netip.AddrPort
	}
	want := state{
		Four: netip.MustParseAddr("192.0.2.1"), Six: netip.MustParseAddr("fe80::1%eth0"),
		Network: netip.MustParsePrefix("192.0.2.0/24"), Peer: netip.MustParseAddrPort("192.0.2.1:80"),
	}
	if got, _, err := repack[state](t, want); err != nil || got != want {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestWhatWouldComeBackDifferentIsRefused(t *testing.T) {
	_, handle := For[unique.Handle[string]]()
	_, keys := For[map[struct{ P *int }]bool]()
	_, twice := For[**int]()
	if handle == nil || keys == nil || twice == nil {
		t.Error(handle, keys, twice)
	}
}

func TestOnlyANumberOfItsOwnKindIsReadTheQuickWay(t *testing.T) {
	floats, _ := For[float64]()
	ints, _ := For[int]()
	narrow, _ := For[int8]()
	sum, stored := 0.0, floats.Append(nil, new(-1.5))
	if !floats.ReadNumber(stored, &sum) || sum != -1.5 || ints.ReadNumber(stored, new(int)) ||
		narrow.ReadNumber(ints.Append(nil, new(1)), new(int8)) {
		t.Errorf("it read %v", sum)
	}
	if !OverwriteNumber(stored, new(2.5)) || OverwriteNumber(stored, new(0.0)) || floats.Read(stored, &sum) != nil || sum != 2.5 {
		t.Errorf("it wrote %v", sum)
	}
}
