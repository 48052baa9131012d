package load

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/segment/batch"
)

// The limits of a stock Java consumer.
const (
	fetchMaxWait        = 500 * time.Millisecond
	fetchMaxBytes       = 50 << 20
	partitionFetchBytes = 1 << 20
)

// fetchBuffer is small enough that the CRC is checked while the bytes are in the CPU's cache.
const fetchBuffer = 256 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Visit is given the header of each intact batch, in order within a partition.
// Different partitions are visited concurrently.
type Visit func(partition int32, header batch.Batch)

// Read fetches each partition from offset 0 to its end, which must be committed.
// It fails on a wrong CRC and on a gap in the offsets.
func Read(ctx context.Context, topic wire.Topic, ends []int64, visit Visit) (Ledger, error) {
	g := newGroup(ctx)
	defer g.cancel(nil)
	ledger := make(Ledger, len(ends))
	positions := make([]int64, len(ends))
	for leader, partitions := range topic.ByLeader() {
		g.run(func() error {
			f, err := newFetcher(g.ctx, topic, leader, positions, func(p int32, header batch.Batch) {
				ledger[p].add(Tally{Records: int64(header.RecordCount()), Bytes: header.Size(), Digest: uint64(crcOf(header))})
				if visit != nil {
					visit(p, header)
				}
			})
			if err != nil {
				return err
			}
			defer f.conn.Close()
			return f.readTo(g.ctx, partitions, ends)
		})
	}
	return ledger, g.wait()
}

// fetcher reads partitions from their leader.
type fetcher struct {
	conn    *wire.Conn
	request *kmsg.FetchRequest
	// positions is shared between fetchers, each touching its own partitions only.
	positions []int64
	visit     Visit
	header    [batch.HeaderSize]byte
	batches   int
}

func newFetcher(ctx context.Context, topic wire.Topic, leader int32, positions []int64, visit Visit) (*fetcher, error) {
	conn, err := wire.Dial(ctx, topic.Addrs[leader], fetchBuffer)
	if err != nil {
		return nil, fmt.Errorf("connect a consumer to node %d: %w", leader, err)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.SessionEpoch = wire.FetchVersion, wire.NoNode, -1
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(fetchMaxWait.Milliseconds()), 1, fetchMaxBytes
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Name}}
	return &fetcher{conn: conn, request: req, positions: positions, visit: visit}, nil
}

func (f *fetcher) readTo(ctx context.Context, partitions []int32, ends []int64) error {
	// Committed records come at once, so a few empty answers mean that they are gone.
	const patience = 4
	defer context.AfterFunc(ctx, f.conn.Close)()
	for empty := 0; ; {
		partitions = slices.DeleteFunc(partitions, func(p int32) bool { return f.positions[p] >= ends[p] })
		if len(partitions) == 0 {
			return nil
		}
		if p := partitions[0]; empty == patience {
			return fmt.Errorf("partition %d gave back %d records of %d", p, f.positions[p], ends[p])
		}
		before := f.batches
		if err := f.fetch(partitions); err != nil {
			return err
		}
		if empty++; f.batches > before {
			empty = 0
		}
	}
}

// fetch makes one round trip.
func (f *fetcher) fetch(partitions []int32) error {
	topic := &f.request.Topics[0]
	topic.Partitions = topic.Partitions[:0]
	for _, p := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{
			Partition: p, CurrentLeaderEpoch: -1, FetchOffset: f.positions[p], LogStartOffset: -1, PartitionMaxBytes: partitionFetchBytes,
		})
	}
	err := f.conn.Socket.SetDeadline(time.Now().Add(stallTimeout))
	if err == nil {
		err = f.conn.Send(f.request)
	}
	if err == nil {
		err = f.readResponse(f.conn.In, partitions)
	}
	if err != nil {
		return fmt.Errorf("fetch from %s: %w", f.conn.Socket.RemoteAddr(), err)
	}
	return nil
}

// readResponse reads the body of a response about the given partitions, which are sorted.
func (f *fetcher) readResponse(in *wire.Stream, asked []int32) error {
	const throttle, session, threeOffsets, abortedEntry, preferredReplica = 4, 4, 24, 16, 4
	in.Skip(throttle)
	if code := in.Int16(); code != 0 {
		return kerr.ErrorForCode(code)
	}
	in.Skip(session)
	for range in.Count() {
		in.SkipString()
		for range in.Count() {
			partition, code := in.Int32(), in.Int16()
			in.Skip(threeOffsets)
			in.Skip(in.Count()*abortedEntry + preferredReplica)
			size := in.Count()
			if err := in.Err(); err != nil {
				return err
			}
			if _, ok := slices.BinarySearch(asked, partition); !ok {
				return fmt.Errorf("%w: partition %d was not asked for", wire.ErrMalformed, partition)
			}
			err := kerr.ErrorForCode(code)
			if err == nil {
				err = f.readRecords(in, partition, size)
			}
			if err != nil {
				return fmt.Errorf("partition %d at offset %d: %w", partition, f.positions[partition], err)
			}
		}
	}
	return in.Err()
}

// readRecords reads size bytes of batches, of which the last may be cut short.
func (f *fetcher) readRecords(in *wire.Stream, partition int32, size int) error {
	header := batch.Batch(f.header[:])
	for size >= batch.HeaderSize {
		copy(header, in.Take(batch.HeaderSize))
		size -= batch.HeaderSize
		body := int(header.Size()) - batch.HeaderSize
		if body > size {
			break
		}
		crc := crc32.Checksum(header[crcFrom:], castagnoli)
		in.Chunks(body, func(chunk []byte) { crc = crc32.Update(crc, castagnoli, chunk) })
		size -= body
		switch {
		case in.Err() != nil:
			return in.Err()
		case crc != crcOf(header):
			return batch.ErrCorrupt
		case header.BaseOffset() != f.positions[partition]:
			return fmt.Errorf("the next batch starts at offset %d", header.BaseOffset())
		}
		f.positions[partition] = header.NextOffset()
		f.batches++
		f.visit(partition, header)
	}
	in.Skip(size)
	return in.Err()
}
