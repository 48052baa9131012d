package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"
)

// recordWriter prints records, one to a line.
type recordWriter struct {
	out      *bufio.Writer
	json     *json.Encoder // nil to print only values
	terminal bool
}

func newRecordWriter(out io.Writer, asJSON bool) *recordWriter {
	w := &recordWriter{out: bufio.NewWriterSize(out, 64<<10)}
	if file, ok := out.(*os.File); ok {
		w.terminal = isTerminal(file)
	}
	if asJSON {
		w.json = json.NewEncoder(w.out)
		w.json.SetEscapeHTML(false)
	}
	return w
}

func (w *recordWriter) write(r *kgo.Record) error {
	if w.json != nil {
		return outputError(w.json.Encode(newRecordJSON(r)))
	}
	value := r.Value
	if w.terminal {
		value = []byte(printableBut(string(value), "\t\n"))
	}
	if _, err := w.out.Write(value); err != nil {
		return outputError(err)
	}
	return outputError(w.out.WriteByte('\n'))
}

func (w *recordWriter) flush() error { return outputError(w.out.Flush()) }

// recordJSON is a record as --json prints it. Bytes that are not UTF-8 have no JSON string, so their
// field is null and a _base64 field beside it holds them.
type recordJSON struct {
	Topic       string       `json:"topic"`
	Partition   int32        `json:"partition"`
	Offset      int64        `json:"offset"`
	Timestamp   int64        `json:"timestamp"` // in milliseconds since 1970
	Key         *string      `json:"key"`
	KeyBase64   []byte       `json:"key_base64,omitempty"`
	Value       *string      `json:"value"`
	ValueBase64 []byte       `json:"value_base64,omitempty"`
	Headers     []headerJSON `json:"headers,omitempty"`
}

type headerJSON struct {
	Key         string  `json:"key"`
	Value       *string `json:"value"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
}

func newRecordJSON(r *kgo.Record) recordJSON {
	j := recordJSON{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli()}
	j.Key, j.KeyBase64 = textOrBytes(r.Key)
	j.Value, j.ValueBase64 = textOrBytes(r.Value)
	for _, h := range r.Headers {
		header := headerJSON{Key: h.Key}
		header.Value, header.ValueBase64 = textOrBytes(h.Value)
		j.Headers = append(j.Headers, header)
	}
	return j
}

func textOrBytes(b []byte) (*string, []byte) {
	if b == nil || !utf8.Valid(b) {
		return nil, b
	}
	return new(string(b)), nil
}

// watchOutput returns a context that ends with errOutputClosed when out is a pipe whose reader has
// gone. Without it, `weir consume | head -1` would wait for a next record to learn that.
func watchOutput(ctx context.Context, out io.Writer) (_ context.Context, stop func()) {
	file, ok := out.(*os.File)
	if !ok {
		return ctx, func() {}
	}
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return ctx, func() {}
	}
	wake, waker, err := os.Pipe()
	if err != nil {
		return ctx, func() {} // the next write still finds out
	}

	ctx, cancel := context.WithCancelCause(ctx)
	// Errors and hang-ups are reported whichever events are asked for.
	fds := []unix.PollFd{{Fd: int32(file.Fd())}, {Fd: int32(wake.Fd()), Events: unix.POLLIN}}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
				break
			}
		}
		if fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			cancel(errOutputClosed)
		}
	}()
	return ctx, func() {
		_ = waker.Close() // neither end ever holds data
		<-done
		_ = wake.Close()
		cancel(nil)
	}
}
