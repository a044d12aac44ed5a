package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestFramesSurviveAnySplitOfTheStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(0, 5*readAhead), 0, 4).Draw(t, "sizes")
		var stream []byte
		var frames [][]byte
		for i, size := range sizes {
			frames = append(frames, bytes.Repeat([]byte{byte(i), 1, 2}, size)[:size])
			stream = AppendFrame(stream, frames[i])
		}
		r := iotest.HalfReader(bytes.NewReader(stream))
		for i, want := range frames {
			read, err := readFrame(r, MaxFrame)
			cut, rest, ok := CutFrame(stream)
			if err != nil || !ok || !slices.Equal(read, want) || !slices.Equal(cut, want) {
				t.Fatalf("frame %d differs (%v, %v)", i, err, ok)
			}
			if _, _, ok := CutFrame(stream[:len(stream)-len(rest)-1]); ok {
				t.Fatalf("cut frame %d before its last byte", i)
			}
			stream = rest
		}
	})
}

func TestALengthAloneClaimsLittleMemory(t *testing.T) {
	claim := func(size uint32) io.Reader { return bytes.NewReader(binary.BigEndian.AppendUint32(nil, size)) }
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readFrame(claim(MaxFrame), MaxFrame)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err == nil || used > 1<<20 {
		t.Errorf("allocated %d bytes, with error %v", used, err)
	}
	if _, err := readFrame(claim(MaxFrame+1), MaxFrame); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v, want ErrTooLarge", err)
	}
}

func TestVersionRangesMustOverlap(t *testing.T) {
	if reason := (Hello{MinVersion: 1, MaxVersion: 9, Purpose: forAsk}).refusal(1); reason != "" {
		t.Errorf("refused a newer node that still speaks this version: %s", reason)
	}
	if reason := (Hello{MinVersion: 8, MaxVersion: 9, Purpose: forAsk}).refusal(1); !strings.Contains(reason, "8 to 9") {
		t.Errorf("the reason is %q", reason)
	}
}
