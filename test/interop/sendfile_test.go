//go:build interop

package interop_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/nodestats"
)

var segmentToSocket = regexp.MustCompile(`(?m)^sendfile\(\d+<socket:.*, \d+<.*/traced-0/\d{20}\.log>, .* = (\d+)$`)

func TestStraceSeesEveryFetchedByteLeaveBySendfile(t *testing.T) {
	traces := t.TempDir()
	c := startCluster(t, localcluster.Options{Nodes: 1, Settings: steady, Wrap: func(_ int32, weir []string) []string {
		// With -D the node stays this process's child. With -ff no call is split over two lines.
		return append([]string{"strace", "-D", "-ff", "-y", "-e", "trace=sendfile", "-o", filepath.Join(traces, "thread")}, weir...)
	}})
	c.createTopics(t, 1, "traced")
	const records = 8
	client := c.client(t, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DefaultProduceTopic("traced"))
	for range records {
		must(t, client.ProduceSync(patient(t), kgo.SliceRecord(make([]byte, 200_000))).FirstErr())
	}
	run(t, "kcat", "-b", c.servers, "-C", "-t", "traced", "-o", "beginning", "-e", "-q", "-X", "check.crcs=true")
	stats, err := nodestats.Query(patient(t), c.Node(1).Addr)
	must(t, err)
	must(t, c.Stop())

	want := int64(len(stored(t, c.Node(1), "traced")))
	if want < records*200_000 || stats.Traffic.SendfileBytes != want {
		t.Errorf("the node counts %d bytes of sendfile, and stores %d", stats.Traffic.SendfileBytes, want)
	}
	files, err := filepath.Glob(filepath.Join(traces, "*"))
	must(t, err)
	var traced int64
	for _, file := range files {
		trace, err := os.ReadFile(file)
		must(t, err)
		for _, call := range segmentToSocket.FindAllSubmatch(trace, -1) {
			n, err := strconv.ParseInt(string(call[1]), 10, 64)
			must(t, err)
			traced += n
		}
	}
	if traced != want {
		t.Errorf("strace saw %d bytes go from the segment to a socket, want %d", traced, want)
	}
}
