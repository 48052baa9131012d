package reserve

import (
	"bytes"
	"testing"
)

func TestMemoryIsFreedAheadOfSpendingAndTakenBack(t *testing.T) {
	r, err := New(2 * step)
	if err != nil {
		t.Fatal(err)
	}
	// A step that has been freed reads as zeros.
	expect := func(when string, want ...byte) {
		t.Helper()
		var held []byte
		for at := 0; at < len(r.memory); at += step {
			held = append(held, r.memory[at])
		}
		if !bytes.Equal(held, want) {
			t.Errorf("%s: steps held are %v, want %v", when, held, want)
		}
	}
	r.Fill()
	expect("filled", 1, 1, 1, 1)
	r.Spend(1)
	expect("one byte spent", 0, 0, 0, 1)
	r.Spend(1 << 40)
	expect("overspent", 0, 0, 0, 0)
	r.Fill()
	expect("filled again", 1, 1, 1, 1)
	if err := r.Close(); err != nil {
		t.Error(err)
	}
}
