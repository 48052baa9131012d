//go:build interop

package interop_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

// An input is log lines. Each is a record, without its line feed but with any carriage return.
type input struct {
	file  string
	text  []byte // every line ends in a line feed
	lines int
}

// readInput joins the *.log files of WEIR_TEST_LOGS, or else takes the repository's sample.
// It leaves out empty lines, because kcat does.
func readInput(t *testing.T) input {
	t.Helper()
	files := []string{"../../examples/sample.log"}
	if dir := os.Getenv("WEIR_TEST_LOGS"); dir != "" {
		var err error
		files, err = filepath.Glob(filepath.Join(dir, "*.log"))
		must(t, err)
	}
	in := input{file: filepath.Join(t.TempDir(), "input")}
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		for line := range bytes.SplitSeq(data, []byte("\n")) {
			if len(line) > 0 {
				in.text = append(append(in.text, line...), '\n')
				in.lines++
			}
		}
	}
	if in.lines == 0 {
		t.Fatal("WEIR_TEST_LOGS must name a folder with lines in *.log files")
	}
	must(t, os.WriteFile(in.file, in.text, 0o600))
	t.Logf("the input is %d lines and %d bytes, from %v", in.lines, len(in.text), files)
	return in
}

// check compares what was read from a topic, one record a line, with the input.
func (in input) check(t *testing.T, topic string, got []byte) {
	t.Helper()
	if bytes.Equal(got, in.text) {
		return
	}
	at := 0
	for at < min(len(got), len(in.text)) && got[at] == in.text[at] {
		at++
	}
	t.Errorf("%s: read %d bytes, want %d; from byte %d they are %.80q, want %.80q", topic, len(got), len(in.text), at, got[at:], in.text[at:])
}
