package transport

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
)

// recording is a connection that plays back, and records, bytes.
type recording struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (r *recording) Read(p []byte) (int, error)  { return r.in.Read(p) }
func (r *recording) Write(p []byte) (int, error) { return r.out.Write(p) }

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02ab\x00\x00\x00\x00\x00\x00\x00\x05cut"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		conn := &recording{in: bytes.NewReader(stream)}
		frames := NewFrames(conn, 1<<10)
		frame, err := frames.Read()
		for ; err == nil; frame, err = frames.Read() {
			if err := frames.Write(frame); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.HasPrefix(stream, conn.out.Bytes()) || errors.Is(err, io.EOF) != (conn.out.Len() == len(stream)) {
			t.Fatalf("read %q, and then %v", conn.out.Bytes(), err)
		}
	})
}

func FuzzKeysAndTokens(f *testing.F) {
	other := Key{secret: [keySize]byte{1}}
	f.Add(other.String())
	f.Add(other.Token(Admin, 0))
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := ParseKey(text); err == nil {
			if again, err := ParseKey(key.String()); err != nil || again != key {
				t.Fatal("the key does not read back")
			}
		}
		if _, err := (Key{secret: [keySize]byte{2}}).Verify(text); err == nil {
			t.Fatal("a token that this key never made was accepted")
		}
	})
}
