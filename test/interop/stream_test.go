//go:build interop

package interop_test

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const (
	streamPartitions = 3 // one for each node to lead
	linePace         = 5 * time.Millisecond
	// lineBytes is as much as kcat reads at once, so that no line waits for the next.
	lineBytes = 1024
)

// A stream feeds numbered lines to one client's producers, and times the acknowledgements of
// each partition apart: those of the others would hide a gap.
type stream struct {
	topic   string
	stop    chan struct{}
	running sync.WaitGroup
	feeding sync.Mutex // held while a line is sent, and to pause

	mu         sync.Mutex
	sent       int
	partitions [streamPartitions]struct {
		acked int
		last  time.Time
	}
	longest time.Duration
	failure error
}

func javaStream(t *testing.T, c cluster) *stream {
	return startStream(t, "java", java(t, "testdata/Stream.java", c.servers, "java", strconv.Itoa(streamPartitions)))
}

func kcatStream(t *testing.T, c cluster, flags ...string) *stream {
	var commands [][]string
	for p := range streamPartitions {
		// -E keeps kcat from exiting on errors that librdkafka gets over.
		argv := []string{"kcat", "-b", c.servers, "-P", "-E", "-vvv", "-t", "librdkafka", "-p", strconv.Itoa(p)}
		commands = append(commands, append(argv, flags...))
	}
	return startStream(t, "librdkafka", commands...)
}

func startStream(t *testing.T, topic string, commands ...[]string) *stream {
	t.Helper()
	s := &stream{topic: topic, stop: make(chan struct{})}
	t.Cleanup(s.running.Wait)
	var inputs []io.WriteCloser
	for _, argv := range commands {
		cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		stdin, err := cmd.StdinPipe()
		must(t, err)
		stderr, err := cmd.StderrPipe()
		must(t, err)
		must(t, cmd.Start())
		inputs = append(inputs, stdin)
		s.running.Go(func() { s.watch(cmd, stderr) })
	}
	s.running.Go(func() { s.feed(inputs) })
	return s
}

// feed runs until the stream is stopped or a producer exits.
func (s *stream) feed(inputs []io.WriteCloser) {
	for _, in := range inputs {
		defer func() { _ = in.Close() }() // it is closed already if the producer has exited
	}
	tick := time.NewTicker(linePace)
	defer tick.Stop()
	for line := 0; ; line++ {
		select {
		case <-s.stop:
			return
		case <-tick.C:
		}
		if s.send(inputs, line) != nil {
			return
		}
	}
}

func (s *stream) send(inputs []io.WriteCloser, line int) error {
	s.feeding.Lock()
	defer s.feeding.Unlock()
	for _, in := range inputs {
		if _, err := fmt.Fprintf(in, "%0*d\n", lineBytes-1, line); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent++
	return nil
}

// whileIdle calls f once all that was sent is in the log, and sends nothing meanwhile.
func (s *stream) whileIdle(t *testing.T, c cluster, f func()) {
	t.Helper()
	s.feeding.Lock()
	defer s.feeding.Unlock()
	admin := kadm.NewClient(c.client(t))
	eventually(t, "the producers to be idle", func() bool {
		ends, err := admin.ListEndOffsets(patient(t), s.topic)
		must(t, err)
		sent, _ := s.progress(t)
		idle := true
		ends.Each(func(end kadm.ListedOffset) { idle = idle && end.Offset == int64(sent) })
		return idle
	})
	f()
}

func (s *stream) watch(cmd *exec.Cmd, stderr io.Reader) {
	var said []byte
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		var index int
		if _, err := fmt.Sscanf(lines.Text(), "%% Message delivered to partition %d", &index); err != nil {
			said = append(append(said, lines.Bytes()...), '\n')
			continue
		}
		s.mu.Lock()
		p, now := &s.partitions[index], time.Now()
		if p.acked > 0 {
			s.longest = max(s.longest, now.Sub(p.last))
		}
		p.acked, p.last = p.acked+1, now
		s.mu.Unlock()
	}
	if err := cmd.Wait(); err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failure = fmt.Errorf("%v: %w\n%s", cmd.Args, err, said[max(0, len(said)-4000):])
	}
}

// progress returns how many lines were sent, and how many every partition has acknowledged.
func (s *stream) progress(t *testing.T) (sent, acked int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	must(t, s.failure)
	acked = s.sent
	for _, p := range s.partitions {
		acked = min(acked, p.acked)
	}
	return s.sent, acked
}

// catchUp waits until all that was sent so far is acknowledged, and then that many more lines.
func (s *stream) catchUp(t *testing.T, more int) {
	t.Helper()
	sent, _ := s.progress(t)
	eventually(t, "acknowledgements to "+s.topic, func() bool {
		_, acked := s.progress(t)
		return acked >= sent+more
	})
}

// takeLongest returns the longest gap since it was last called.
func (s *stream) takeLongest() (gap time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	gap, s.longest = s.longest, 0
	return gap
}

// finish ends the input, and returns the number of lines, all of which were acknowledged.
func (s *stream) finish(t *testing.T) int {
	t.Helper()
	close(s.stop)
	s.catchUp(t, 0)
	s.running.Wait()
	sent, acked := s.progress(t)
	if acked != sent {
		t.Fatalf("%s: %d of %d lines were acknowledged", s.topic, acked, sent)
	}
	return sent
}
