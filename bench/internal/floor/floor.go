// Package floor measures the least that three copies can cost on this machine.
// Bytes arrive on a loopback socket, get a CRC and are copied into a mapped file;
// sendfile passes them to two followers, which do the same. There is no protocol,
// no acknowledgement and no index, and it all runs in one process.
package floor

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Copies is the number of files that each byte reaches.
	Copies = 3
	// lanes is the number of leaders, as in a cluster of three.
	lanes = 3
	// chunk is the unit of every read, write and sendfile.
	chunk = 256 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Options describe a run. All are required.
type Options struct {
	// Dir gets a folder for the files, which is removed afterwards.
	Dir string
	// Text is sent over and over.
	Text []byte
	// The run ends at whichever of these comes first.
	Duration time.Duration
	Bytes    int64
	// Mark is called as the clock starts and as it stops.
	Mark func()
	// Sending is told of bytes before they are sent, from several goroutines.
	Sending func(bytes int64)
}

// Run returns the bytes sent, and the time until every copy was whole.
func Run(ctx context.Context, opts Options) (sent int64, took time.Duration, err error) {
	dir, err := os.MkdirTemp(opts.Dir, "weir-bench-floor-")
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	data := make([]byte, chunk)
	for n := 0; n < chunk; {
		n += copy(data[n:], opts.Text)
	}
	all := make([]*lane, lanes)
	for i := range all {
		all[i] = &lane{chunks: int(max(1, opts.Bytes/lanes/chunk))}
		defer func() { err = errors.Join(err, all[i].close()) }()
		if err := all[i].open(filepath.Join(dir, fmt.Sprint(i))); err != nil {
			return 0, 0, err
		}
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var tasks sync.WaitGroup
	run := func(task func() error) {
		tasks.Go(func() {
			if err := task(); err != nil {
				fail(err)
			}
		})
	}
	opts.Mark()
	start := time.Now()
	for _, l := range all {
		defer context.AfterFunc(ctx, l.hangUp)()
		run(func() error { return l.produce(data, start.Add(opts.Duration), opts.Sending) })
		for _, r := range l.replicas {
			run(r.serve)
		}
	}
	tasks.Wait()
	took = time.Since(start)
	opts.Mark()
	if ctx.Err() != nil {
		return 0, 0, context.Cause(ctx)
	}

	crc := uint64(crc32.Checksum(data, castagnoli))
	for _, l := range all {
		sent += int64(l.sent) * chunk
		for _, r := range l.replicas {
			if r.digest != uint64(l.sent)*crc {
				return 0, 0, errors.New("a copy differs from what was sent")
			}
		}
	}
	return sent, took, nil
}

// lane is a producer, a leader and its followers.
type lane struct {
	chunks   int // the most that may be sent
	sent     int
	producer net.Conn
	replicas []*replica // the leader first
	conns    []net.Conn
	files    []*os.File
}

// replica stores what arrives on in, and passes it on to its feeds.
type replica struct {
	in      net.Conn
	mapping []byte
	feeds   []feed
	digest  uint64 // the sum of the chunks' CRCs
}

// feed has a descriptor of its own, whose position is how much it has sent.
type feed struct {
	file *os.File
	out  net.Conn
}

func (l *lane) open(prefix string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	for i := range Copies {
		out, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			return err
		}
		l.conns = append(l.conns, out)
		r := &replica{}
		if r.in, err = listener.Accept(); err != nil {
			return err
		}
		l.conns = append(l.conns, r.in)
		if r.mapping, err = l.mapFile(fmt.Sprintf("%s-%d", prefix, i)); err != nil {
			return err
		}
		l.replicas = append(l.replicas, r)

		if i == 0 {
			l.producer = out
			continue
		}
		source, err := os.Open(prefix + "-0")
		if err != nil {
			return err
		}
		l.files = append(l.files, source)
		l.replicas[0].feeds = append(l.replicas[0].feeds, feed{file: source, out: out})
	}
	return nil
}

func (l *lane) mapFile(path string) ([]byte, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	l.files = append(l.files, file)
	size := l.chunks * chunk
	if err := allocate(file, int64(size)); err != nil {
		return nil, fmt.Errorf("allocate %s: %w", path, err)
	}
	return unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

func (l *lane) hangUp() {
	for _, conn := range l.conns {
		conn.Close()
	}
}

func (l *lane) close() (err error) {
	l.hangUp()
	for _, r := range l.replicas {
		err = errors.Join(err, unix.Munmap(r.mapping))
	}
	for _, file := range l.files {
		err = errors.Join(err, file.Close())
	}
	return err
}

func (l *lane) produce(data []byte, end time.Time, sending func(int64)) error {
	for l.sent == 0 || (l.sent < l.chunks && time.Now().Before(end)) {
		sending(chunk)
		if _, err := l.producer.Write(data); err != nil {
			return err
		}
		l.sent++
	}
	return l.producer.Close()
}

func (r *replica) serve() error {
	buffer := make([]byte, chunk)
	for at := 0; ; at += chunk {
		if _, err := io.ReadFull(r.in, buffer); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		r.digest += uint64(crc32.Checksum(buffer, castagnoli))
		prefault(r.mapping, at)
		copy(r.mapping[at:], buffer)
		for _, f := range r.feeds {
			// From a file to a TCP socket, Go copies with sendfile.
			if _, err := io.CopyN(f.out, f.file, chunk); err != nil {
				return err
			}
		}
	}
	for _, f := range r.feeds {
		f.out.Close()
	}
	return nil
}
