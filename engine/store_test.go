package engine

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirlog/weir/internal/vfs/simfs"
)

func wantMessage(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one that says %q", err, part)
	}
}

func plant(t *testing.T, path string, data []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, data, 0o644))
}

// tree maps each path under dir to when it last changed.
func tree(t *testing.T, dir string) map[string]time.Time {
	all := map[string]time.Time{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			all[path] = info.ModTime()
		}
		return err
	}))
	return all
}

func TestOpenRefusesAndLeavesUntouched(t *testing.T) {
	newer := &encoder{[]byte(identityMagic + "\x00\x00\x00\x02")}
	for _, c := range []struct {
		file    string
		data    []byte
		message string
	}{
		{"meta.properties", nil, "written by Kafka"},
		{"orders-0/leader-epoch-checkpoint", nil, "written by Kafka"},
		{identityFile, newer.finish(), "newer release"},
		{identityFile, []byte("rubbish"), "damaged"},
	} {
		dir := t.TempDir()
		plant(t, filepath.Join(dir, c.file), c.data)
		before := tree(t, dir)
		_, err := Open(Options{Dir: dir})
		wantMessage(t, err, c.message)
		equal(t, "whether the directory is as it was", maps.Equal(tree(t, dir), before), true)
	}
}

func TestDirectoryHasOneOwner(t *testing.T) {
	r := onDisk(t)
	_, err := Open(r.opts)
	wantMessage(t, err, "in use by another process")
	equal(t, "the node", r.store.Identity().NodeID, -1)
	must(t, errors.Join(r.store.Claim(0, ""), r.store.Claim(0, "blue"), r.store.Claim(0, "")))
	r.restart()
	wantMessage(t, r.store.Claim(1, "blue"), "node.id=0")
	wantMessage(t, r.store.Claim(0, "green"), "cluster blue")
	equal(t, "the cluster", r.store.Identity().ClusterID, "blue")
}

func TestFilesOfOthersAreNeverDeleted(t *testing.T) {
	dir := t.TempDir()
	theirs := []string{"lost+found/x", "controller/raft.db", "notes.tmp", "backup-1/00000000000000000000.log", "events-3/notes.txt", "events-3/1.log"}
	for _, name := range theirs {
		plant(t, filepath.Join(dir, name), []byte(name))
	}
	plant(t, filepath.Join(dir, "events-3/00000000000000000000.log"), stamped(0, 0))
	r := started(t, newRig(t, nil, dir), nil)
	equal(t, "the number of logs", len(r.store.Logs()), 1)
	r.wantLog(r.fill(25, 0))
	r.restart()
	must(t, r.store.Remove(r.log))
	r.restart()
	equal(t, "the end", r.log.EndOffset(), 0)
	for _, name := range theirs {
		equal(t, name, string(r.contents(filepath.Join(dir, name))), name)
	}
	strays, _ := filepath.Glob(filepath.Join(dir, "events-3", "*.stray"))
	equal(t, "the number of segments set aside", len(strays), 1)
}

func TestLogNames(t *testing.T) {
	r := onDisk(t)
	for _, id := range []LogID{{}, {Topic: ".."}, {Topic: "../up"}, {Topic: "a/b"}, {Topic: "a\n"}, {Topic: "a", Partition: -1}, {Topic: strings.Repeat("n", 250)}} {
		if _, err := r.store.Log(id, LogConfig{}); err == nil {
			t.Errorf("%q was accepted", id)
		}
	}
	longest := LogID{Topic: strings.Repeat("n-", 124) + "1", Partition: 99_999}
	l, err := r.store.Log(longest, LogConfig{})
	must(t, err)
	_, err = l.Append(pair(0), 0)
	must(t, err)
	r.restart()
	l = r.store.Logs()[1]
	equal(t, "the id", l.ID(), longest)
	must(t, r.store.Remove(l))
}

func TestRangesOutliveTruncationRemovalAndClose(t *testing.T) {
	bothWritePaths(t, func(t *testing.T, path func(*rig)) {
		r := onDisk(t, path)
		want := r.fill(6, 0)
		s, err := r.log.Read(ReadRequest{Limit: 12, MaxBytes: 1 << 20})
		must(t, err)
		defer s.Release()
		for _, offset := range []int64{6, 2, 0} {
			must(t, r.log.Truncate(offset))
			r.fill(3, 9)
			must(t, r.log.save())
		}
		must(t, r.store.Remove(r.log))
		_, err = r.log.Append(pair(0), 9)
		wantError(t, err, ErrClosed)
		r.store.work()
		r.stop()

		equal(t, "the mapped bytes", string(s.Mapped()), string(want))
		got, err := s.AppendTo(nil)
		must(t, err)
		equal(t, "the copy", string(got), string(want))
	})
}

func TestSegmentsHoldNothingButBatches(t *testing.T) {
	r := onDisk(t, func(r *rig) { r.config.SegmentBytes = 10*pairBytes + 100 })
	want := r.fill(15, 0)
	r.stop()
	equal(t, "the files", string(r.contents(r.segment(0)))+string(r.contents(r.segment(20))), string(want))
}

func TestFullDisk(t *testing.T) {
	bothWritePaths(t, func(t *testing.T, path func(*rig)) {
		r := onSim(t, path)
		r.sim.SetFree(256 << 10)
		r.restart()
		other, err := r.store.Log(LogID{Topic: "other"}, r.config)
		must(t, err)
		for range 300 {
			_, err = other.Append(pair(0), 0)
			must(t, err)
		}
		var want []byte
		for err == nil {
			b := pair(0)
			if _, err = r.log.Append(b, 0); err == nil {
				want = append(want, b...)
			}
		}
		wantError(t, err, ErrDiskFull)
		if disk, _ := r.sim.Disk("/data"); disk.Free < disk.Total/32 {
			t.Fatalf("appends left only %d bytes of %d", disk.Free, disk.Total)
		}
		r.restart()

		r.sim.SetFree(0) // another program takes the rest
		r.wantLog(want)
		must(t, r.log.Truncate(1000))
		r.restart()
		r.wantClean(true)
		r.sim.SetFree(0) // and the room that the ballast gave
		must(t, r.store.Close())
		r.open()
		r.wantRefusal(pair(0), ErrDiskFull)
		r.wantLog(want[:500*pairBytes])
		must(t, r.store.Remove(r.store.Logs()[1]))
		r.store.work()
		r.wantLog(append(want[:500*pairBytes], r.fill(20, 0)...))
		equal(t, "whether the ballast is back", r.store.space.hasBallast, true)
	})
}

func TestDiskFillsInTheMiddleOfAWrite(t *testing.T) {
	bothWritePaths(t, func(t *testing.T, path func(*rig)) {
		r := onSim(t, path)
		want := r.fill(10, 0)
		r.sim.SetFree(pairBytes + 20) // room that was granted is taken by another program
		wantError(t, r.log.AppendCopy(append(stamped(20, 0), stamped(22, 0)...), Copy{}), ErrDiskFull)
		r.wantLog(want)
		r.kill()
		r.open()
		r.wantLog(want)
	})
}

func TestIdleLogsCostNothing(t *testing.T) {
	r := onSim(t)
	ops := r.record()
	var logs []*Log
	for i := range int32(10_000) {
		l, err := r.store.Log(LogID{Topic: "wide", Partition: i}, r.config)
		must(t, err)
		must(t, errors.Join(l.Sync(), l.Truncate(0), l.Reset(0)))
		logs = append(logs, l)
	}
	r.runChores(time.Hour)
	equal(t, "the number of operations", len(*ops), 0)

	for _, l := range logs[:200] {
		_, err := l.Append(pair(0), 0)
		must(t, err)
		if files, _ := r.sim.Handles(); files > r.opts.MaxOpenSegments {
			t.Fatalf("%d files are open", files)
		}
	}
	r.sim.Intercept(nil)
	r.runChores(saveAfter)
	r.runChores(restAfter)
	equal(t, "the number of logs awake", len(r.store.awake), 0)
	equal(t, "the number of writers", len(r.store.writers.logs), 0)

	syncs := r.record("sync", "syncdir")
	for _, l := range logs[:200] {
		l.SetHighWatermark(2)
	}
	r.runChores(checkpointEvery)
	equal(t, "the number of syncs for 200 high watermarks", len(*syncs), 1)
	r.kill()
	r.open()
	equal(t, "a high watermark", r.store.Logs()[200].HighWatermark(), 2)
}

func TestTenThousandSealedSegments(t *testing.T) {
	const limit = 16
	r := onSim(t, func(r *rig) { r.opts.MaxOpenSegments, r.config.SegmentBytes = limit, pairBytes })
	bounded := func() {
		if files, mappings := r.sim.Handles(); max(files, mappings) > limit+cacheBacklog+3 {
			t.Fatalf("%d files and %d mappings are open", files, mappings)
		}
	}
	for range 10_001 {
		r.fill(1, 0)
		bounded()
	}
	r.restart()
	for offset := int64(0); offset < 20_002; offset += 2 {
		r.wantRange(offset, offset+2, stamped(offset, 0))
		bounded()
	}
	r.stop()
	files, mappings := r.sim.Handles()
	equal(t, "the number of handles left", files+mappings, 0)
}

func TestOpenReadsOnlyPastTheRecoveryPoint(t *testing.T) {
	r := onSim(t)
	r.fill(105, 0)
	must(t, r.log.save())
	r.fill(2, 0)
	r.kill()
	ops := r.record("readat", "sync")
	r.open()
	equal(t, "the end", r.log.EndOffset(), 214)
	for _, op := range *ops {
		if op.Kind == "sync" || strings.HasSuffix(op.Path, segmentExt) && op.Path != r.segment(200) {
			t.Fatalf("Open did %v", op)
		}
	}
}

func TestSyncCosts(t *testing.T) {
	r := newRig(t, simfs.New(), "/data")
	syncs := r.record("sync", "syncdir")
	started(t, r, nil)
	equal(t, "the number of syncs to open an empty directory", len(*syncs), 3)
	r.fill(35, 0)
	equal(t, "the number of syncs after rolling", len(*syncs), 3)

	r.config.FlushMessages = 1
	r.restart()
	r.fill(1, 0)
	must(t, r.log.Sync())
	ops := r.record()
	r.fill(1, 0)
	must(t, errors.Join(r.log.Sync(), r.log.Sync()))
	if len(*ops) != 2 || (*ops)[0].Kind != "writeat" || (*ops)[1].Kind != "sync" {
		t.Fatalf("an append and a sync did %v", *ops)
	}
}

func TestBackgroundSyncs(t *testing.T) {
	for name, config := range map[string]LogConfig{
		"by count": {FlushMessages: 6, SegmentBytes: 1 << 20},
		"by time":  {FlushInterval: time.Millisecond, SegmentBytes: 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			r := onSim(t, withBackground, func(r *rig) { r.config = config })
			for range 2 {
				r.fill(3, 0)
				eventually(t, "it is synced", func() bool { return r.log.SyncedOffset() == r.log.EndOffset() })
			}
		})
	}
	for name, due := range map[string]func(*rig){
		"after 30 s":          func(r *rig) { r.runChores(saveAfter) },
		"after a log's bytes": func(r *rig) { r.log.unsavedBytes.Store(saveAfterBytes); r.fill(1, 0); r.store.work() },
		"after all the bytes": func(r *rig) { r.log.unsavedBytes.Store(storeSaveBytes); r.runChores(0) },
	} {
		t.Run(name, func(t *testing.T) {
			r := onSim(t)
			r.fill(3, 0)
			r.runChores(time.Second)
			equal(t, "the synced offset", r.log.SyncedOffset(), 0)
			due(r)
			equal(t, "the recovery point", r.log.recoveryPoint, r.log.EndOffset())
		})
	}
}

func TestHighWatermarkDoesNotOutliveItsRecords(t *testing.T) {
	r := onSim(t)
	r.fill(10, 0)
	r.log.SetHighWatermark(99)
	equal(t, "the high watermark", r.log.HighWatermark(), 20)
	r.runChores(checkpointEvery)
	r.log.SetHighWatermark(0)
	must(t, r.log.Truncate(4))
	r.fill(10, 1)
	r.kill()
	r.open()
	equal(t, "the high watermark", r.log.HighWatermark(), 0)
}
