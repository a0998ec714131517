package format

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/tinylib/msgp/msgp"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// msgpackEnd is the length of the value that data starts with, or -1 if data does not hold all of it.
func msgpackEnd(data []byte) (int, error) {
	rest, err := msgp.Skip(data)
	if errors.Is(err, msgp.ErrShortBytes) {
		return -1, nil
	}
	return len(data) - len(rest), err
}

func (d *Decoder) parseMsgpack(record []byte) error {
	n, rest, err := msgp.ReadMapHeaderBytes(record)
	if err != nil {
		return errors.New("the record is not a MessagePack map")
	}
	if n > MaxFields {
		return errManyFields
	}
	d.begin()
	for field := range int(n) {
		var name []byte
		if name, rest, err = msgp.ReadMapKeyZC(rest); err != nil {
			return fmt.Errorf("a field's name is not text: %w", err)
		}
		var v tuple.Value
		if slot := d.slotOfNth(field, name); slot < 0 && d.record < 0 {
			rest, err = msgp.Skip(rest)
		} else if v, rest, err = readMsgpack(rest, d.room(slot)); err == nil {
			d.put(name, slot, v)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	d.finish()
	return nil
}

func readMsgpack(data []byte, room *[]byte) (v tuple.Value, rest []byte, err error) {
	switch msgp.NextType(data) {
	case msgp.NilType:
		return tuple.Blank(), data[1:], nil
	case msgp.BoolType:
		b, rest, err := msgp.ReadBoolBytes(data)
		return tuple.OfBool(b), rest, err
	case msgp.IntType:
		n, rest, err := msgp.ReadInt64Bytes(data)
		return tuple.OfInt(n), rest, err
	case msgp.UintType:
		n, rest, err := msgp.ReadUint64Bytes(data)
		if n <= math.MaxInt64 {
			return tuple.OfInt(int64(n)), rest, err
		}
		*room = strconv.AppendUint((*room)[:0], n, 10)
		return tuple.Value{Kind: tuple.Decimal, Bytes: *room}, rest, err
	case msgp.Float32Type, msgp.Float64Type:
		f, rest, err := msgp.ReadFloat64Bytes(data)
		return tuple.OfFloat(f), rest, err
	case msgp.StrType, msgp.BinType:
		text, rest, err := msgp.ReadMapKeyZC(data)
		return tuple.OfText(text), rest, err
	case msgp.MapType, msgp.ArrayType:
		*room, rest, err = msgpackToJSON((*room)[:0], data, 1)
		return tuple.Value{Kind: tuple.JSON, Bytes: *room}, rest, err
	}
	moment, rest, err := msgp.ReadTimeBytes(data)
	if err != nil {
		return v, nil, errors.New("the only MessagePack extension that is read is the timestamp")
	}
	return tuple.OfTime(moment.UnixMicro()), rest, nil
}

func msgpackToJSON(dst, data []byte, depth int) (out, rest []byte, err error) {
	opener, header := byte('['), msgp.ReadArrayHeaderBytes
	switch kind := msgp.NextType(data); {
	case depth >= maxDepth:
		return dst, nil, errDeep
	case kind == msgp.MapType:
		opener, header = '{', msgp.ReadMapHeaderBytes
	case kind != msgp.ArrayType:
		var digits []byte
		v, rest, err := readMsgpack(data, &digits)
		return AppendJSON(dst, v), rest, err
	}
	n, rest, err := header(data)
	dst = append(dst, opener)
	for ; n > 0 && err == nil; n-- {
		if opener == '{' {
			var name []byte
			if name, rest, err = msgp.ReadMapKeyZC(rest); err != nil {
				break
			}
			dst = append(appendQuoted(dst, name), ':')
		}
		dst, rest, err = msgpackToJSON(dst, rest, depth+1)
		dst = append(dst, ',')
	}
	return closeWith(dst, opener+2), rest, err
}

func appendMsgpack(dst []byte, v tuple.Value, room *[]byte) []byte {
	switch v.Kind {
	case tuple.Null:
		return msgp.AppendNil(dst)
	case tuple.Bool:
		return msgp.AppendBool(dst, v.Bool())
	case tuple.Int:
		return msgp.AppendInt64(dst, v.Int())
	case tuple.Float:
		return msgp.AppendFloat64(dst, v.Float())
	case tuple.Time:
		return msgp.AppendTimeExt(dst, time.UnixMicro(v.Int()))
	case tuple.JSON:
		return appendMsgpackContainer(dst, v, room)
	case tuple.Decimal:
		// MessagePack has no decimals, so one that a number would round travels as text.
		if bytes.IndexByte(v.Bytes, '.') < 0 {
			if n, err := strconv.ParseUint(string(v.Bytes), 10, 64); err == nil {
				return msgp.AppendUint64(dst, n)
			}
		}
		if f, ok := tuple.AsFloat(v); ok && tuple.Compare(v, tuple.OfFloat(f)) == 0 {
			return msgp.AppendFloat64(dst, f)
		}
	}
	return msgp.AppendStringFromBytes(dst, v.Bytes)
}

func appendMsgpackContainer(dst []byte, v tuple.Value, room *[]byte) []byte {
	var n uint32
	if Elements(v, room, func(tuple.Value) { n++ }) {
		dst = msgp.AppendArrayHeader(dst, n)
		Elements(v, room, func(element tuple.Value) { dst = appendMsgpack(dst, element, room) })
		return dst
	}
	m := MembersOf(v.Bytes)
	for m.Next() {
		n++
	}
	dst = msgp.AppendMapHeader(dst, n)
	m = MembersOf(v.Bytes)
	for m.Next() {
		dst = appendMsgpack(msgp.AppendStringFromBytes(dst, m.Name), ValueOf(m.Raw, room), room)
	}
	return dst
}
