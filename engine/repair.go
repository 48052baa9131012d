package engine

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weirlog/weir/index"
	"github.com/weirlog/weir/internal/vfs"
	"github.com/weirlog/weir/segment/batch"
)

// Repair fills a hole that [Log.Damage] lists with batches from another replica.
// fetch returns whole batches from the least offset in its range that is to be
// had, or none if there are no more. They must agree with this log's own leader
// epochs. Offsets that it passes over stay holes, and if that is all of them the
// error is [ErrNoCopy].
//
// The segment is written anew and swapped in, while appends and reads go on. The
// damaged file stays as <offset>.damaged until the log's next repair. After an
// error, the log is as it was.
func (l *Log) Repair(d Damage, fetch func(from, to int64) ([]byte, error)) error {
	l.repairMu.Lock()
	defer l.repairMu.Unlock()
	if err := l.Sync(); err != nil {
		return err
	}
	v, _ := l.viewAt(d.From)
	i := slices.IndexFunc(v.holes, func(h hole) bool { return h.damage() == d })
	if i < 0 {
		return fmt.Errorf("cannot repair %s: offsets %d to %d are not, or no longer, one of its holes", l.id, d.From, d.To-1)
	}
	if err := l.repair(&v, i, fetch); err != nil {
		if l.usable() == nil {
			_ = l.store.removeFile(l.path(repairTmpFile)) // or else the next start does
		}
		return fmt.Errorf("cannot repair offsets %d to %d of %s: %w", d.From, d.To-1, l.id, err)
	}
	l.store.logger.Info("repaired a segment", "file", l.segmentPath(v.base, segmentExt), "first_offset", d.From, "last_offset", d.To-1)
	l.store.report("cannot record a repair; will try again", l.dir, l.save())
	return nil
}

// ErrNoCopy means that a repair was given nothing to fill its hole with.
var ErrNoCopy = errors.New("no other replica has a good copy")

// replacement is the file that a repair builds.
type replacement struct {
	store *Store
	file  vfs.File
	size  int64
}

func (r *replacement) Write(p []byte) (int, error) {
	if r.size+int64(len(p)) > maxFileBytes {
		return 0, errors.New("the segment would exceed 4 GiB")
	}
	err := r.store.space.admit(int64(len(p)))
	if err == nil {
		_, err = r.file.WriteAt(p, r.size)
	}
	if err != nil {
		return 0, r.store.writeError(err)
	}
	r.size += int64(len(p))
	return len(p), nil
}

// copy takes bytes from the old file, and zeros for any that it lacks.
func (r *replacement) copy(old io.ReaderAt, from, to int64) error {
	buf := scanBuffers.Get().(*[scanBytes]byte)
	defer scanBuffers.Put(buf)
	for from < to {
		piece := buf[:min(scanBytes, to-from)]
		n, err := salvager{old}.ReadAt(piece, from)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		clear(piece[n:])
		if _, err := r.Write(piece); err != nil {
			return err
		}
		from += int64(len(piece))
	}
	return nil
}

func (l *Log) repair(v *view, i int, fetch func(from, to int64) ([]byte, error)) error {
	s, h := l.store, v.holes[i]
	// Asking comes first, so that a hopeless repair does not copy the segment.
	first, err := fetch(h.from.offset, h.to.offset)
	if err != nil {
		return err
	}
	if len(first) == 0 {
		return ErrNoCopy
	}
	old, err := l.openToCheck(v.base, false)
	if err != nil {
		return err
	}
	defer old.Close() //nolint:errcheck // nothing was written
	f, err := s.fs.Create(l.path(repairTmpFile))
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // it is synced, or abandoned
	out := &replacement{store: s, file: f}
	if err := out.copy(old, 0, h.from.pos); err != nil {
		return err
	}
	left, err := l.fillHole(out, v, h, first, fetch)
	if err != nil {
		return err
	}
	mended := v.withHoles(i, left, out.size-h.to.pos)
	if err := out.copy(old, h.to.pos, v.end.pos); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return s.writeError(err)
	}
	found, entries, err := survey(f, &mended, l.config.Load().IndexIntervalBytes)
	if err != nil {
		return err
	}
	if err := l.swap(v, found, entries); err != nil {
		return err
	}
	if !slices.Equal(found.holes, mended.holes) {
		l.announce(v.base, found.holes)
	}
	return nil
}

// withHoles is v with left in place of hole i, and what follows moved by shift bytes.
func (v view) withHoles(i int, left []hole, shift int64) view {
	v.holes = slices.Concat(v.holes[:i], left, v.holes[i+1:])
	for j := i + len(left); j < len(v.holes); j++ {
		v.holes[j].from.pos += shift
		v.holes[j].to.pos += shift
	}
	v.end.pos += shift
	return v
}

// fillHole writes data and what fetch has after it, and returns the holes that are left.
func (l *Log) fillHole(out *replacement, v *view, h hole, data []byte, fetch func(from, to int64) ([]byte, error)) (left []hole, err error) {
	at := h.from
	// Some zeros stand for what is passed over, so that it has a place in the file.
	skipTo := func(offset int64) error {
		if offset == at.offset {
			return nil
		}
		left = append(left, hole{at, mark{offset, at.pos + batch.HeaderSize}})
		at = left[len(left)-1].to
		_, err := out.Write(make([]byte, batch.HeaderSize))
		return err
	}
	for len(data) > 0 {
		var b batch.Batch
		if b, data, err = splitStored(data); err != nil {
			return nil, err
		}
		if b.BaseOffset() < at.offset || b.NextOffset() > h.to.offset || b.LeaderEpoch() != v.epochs.at(b.BaseOffset()) {
			return nil, fmt.Errorf("%w: got offsets %d to %d of epoch %d, and need offset %d of epoch %d", batch.ErrCorrupt,
				b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), at.offset, v.epochs.at(at.offset))
		}
		if err := skipTo(b.BaseOffset()); err != nil {
			return nil, err
		}
		if _, err := out.Write(b); err != nil {
			return nil, err
		}
		if at = at.after(b); at.offset == h.to.offset {
			break
		}
		if len(data) > 0 {
			continue
		}
		if err := l.usable(); err != nil {
			return nil, err
		}
		if data, err = fetch(at.offset, h.to.offset); err != nil {
			return nil, err
		}
	}
	err = skipTo(h.to.offset)
	return left, err
}

// swap puts the replacement in place of v's file. If a crash follows, the old
// snapshot still lists the hole, and it is repaired once more.
func (l *Log) swap(v *view, found extent, entries []index.Entry) error {
	l.folderMu.Lock()
	defer l.folderMu.Unlock()
	if err := l.usable(); err != nil {
		return err
	}
	if l.version != v.version {
		return errMoved
	}
	s, path := l.store, l.segmentPath(v.base, segmentExt)
	s.report("cannot keep a damaged segment", l.dir, l.keepDamaged(v.base))
	g := l.newSeg(found, 0)
	g.index.Replace(entries, 0)

	l.writeMu.Lock()
	v.seg.openMu.Lock()
	err := s.fs.Rename(l.path(repairTmpFile), path)
	if err == nil {
		v.seg.gone, l.holesChanged = true, true
		l.mu.Lock()
		l.segs[l.segAt(v.base)] = g
		l.reshaped()
		l.mu.Unlock()
		l.markDirty()
	}
	v.seg.openMu.Unlock()
	l.writeMu.Unlock()
	if err != nil {
		return s.writeError(err)
	}
	s.cache.drop(v.seg)
	if err := s.fs.SyncDir(l.dir); err != nil {
		return s.fail(err)
	}
	return nil
}

// keepDamaged gives a segment's file a second name, in place of any earlier one.
func (l *Log) keepDamaged(base int64) error {
	s := l.store
	entries, err := s.fs.List(l.dir)
	for _, e := range entries {
		if _, ok := parseBase(e.Name, damagedExt); ok && err == nil {
			err = s.removeFile(l.path(e.Name))
		}
	}
	if err == nil {
		err = s.fs.Link(l.segmentPath(base, segmentExt), l.segmentPath(base, damagedExt))
	}
	if isMissing(err) {
		return nil
	}
	return err
}
