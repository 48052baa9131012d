package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
)

// load is the part of Open that reads the directory.
func (s *Store) load() error {
	entries, err := s.fs.List(s.dir)
	if err != nil {
		return err
	}
	if err := s.loadIdentity(entries); err != nil {
		return err
	}
	disk, err := s.fs.Disk(s.dir)
	if err != nil {
		return err
	}
	s.mappedWrites = disk.Reserves && !s.opts.pwrite
	known, err := readFile(s.fs, s.path(checkpointFile), decodeCheckpoint)
	if err != nil && !isLost(err) {
		return err
	}
	var lostData atomic.Bool
	lostData.Store(err != nil)
	var stop *cleanStop
	if len(entries) > 0 {
		if stop, err = s.takeCleanStop(); err != nil {
			return err
		}
	}

	var ids []LogID
	for _, e := range entries {
		if id, ok := parseFolder(e.Name); ok && e.IsDir {
			ids = append(ids, id)
		} else if e.IsDir && deletedPattern.MatchString(e.Name) {
			s.purgeLater(s.path(e.Name))
		}
	}
	if err := inParallel(s.parallelism(), ids, func(id LogID) error {
		r := recovery{store: s, clean: stop != nil}
		if entry, ok := known[id.String()]; ok {
			r.known = &entry
		}
		if err := r.run(id); err != nil {
			return fmt.Errorf("cannot recover %s: %w", s.path(id.String()), err)
		}
		if r.lostData {
			lostData.Store(true)
		}
		return nil
	}); err != nil {
		return err
	}

	if stop != nil && !s.shrankSince(known) && !lostData.Load() {
		s.lastStop = stop
	}
	// A first, empty admission lays the ballast.
	s.space.granted.Store(-1)
	if err := s.space.admit(0); errors.Is(err, ErrDiskFull) {
		s.logger.Warn("the disk is full; appends are refused until there is room", "dir", s.dir)
	} else if err = s.writeError(err); !errors.Is(err, ErrDiskFull) {
		return err
	}
	return nil
}

// shrankSince compares the logs with the checkpoint of a clean stop.
func (s *Store) shrankSince(known checkpoint) (shrank bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, was := range known {
		if l := s.logs[name]; l == nil || l.instance != was.instance || l.StartOffset() > was.start || l.EndOffset() < was.end {
			s.logger.Error("a log is missing or shorter than it was; the last stop counts as unclean", "dir", s.path(name))
			shrank = true
		}
	}
	return shrank
}

// recovery brings back one log. Nothing else can see the log meanwhile.
type recovery struct {
	store *Store
	known *checkpointEntry // nil unless it describes this very log
	clean bool             // the last run left a marker, so known is exact

	log     *Log
	bases   []int64 // of the segment files, ascending
	cutting bool    // the last run died while discarding bytes

	// trusted is the offset below which what cannot be read is a hole, not the
	// end. If it is certain, the log reaches it even if no batch does.
	trusted int64
	certain bool

	// loneEpoch is set while the last batch replayed is the only one of its epoch,
	// and contradicted once an intact batch of an earlier epoch has followed it.
	loneEpoch, contradicted bool

	suspects []*seg
	lostData bool // a file is missing or short
}

func (r *recovery) run(id LogID) error {
	s := r.store
	config, _ := LogConfig{}.withDefaults() // the owner applies its own later
	l := s.newLog(id, 0, config)
	r.log = l
	b, neverSynced, labelErr := l.readLabel()
	if labelErr != nil && !isLost(labelErr) {
		return labelErr
	}
	snap, snapErr := readFile(s.fs, l.path(snapshotFile), decodeSnapshot)
	if snapErr != nil && !isLost(snapErr) {
		return snapErr
	}
	switch {
	case labelErr != nil && snapErr != nil:
		s.logger.Warn("ignoring a folder that has no label", "dir", l.dir)
		return nil
	case labelErr != nil:
		s.logger.Warn("restoring a log's label from its snapshot", "dir", l.dir)
		b = snap.label
		if err := s.replaceFile(l.path(labelFile), b.encode()); err != nil {
			return err
		}
	case snapErr == nil && snap.instance != b.instance:
		snap, snapErr = snapshot{}, fmt.Errorf("the snapshot is another log's: %w", errGarbled)
	}
	l.id.TopicID, l.instance, l.onDisk, l.neverSynced, l.filesMade = b.topicID, b.instance, true, neverSynced, 1
	l.sparse.Store(b.sparse)
	if r.known != nil && r.known.instance != b.instance {
		r.known = nil
	}
	if err := r.listFiles(); err != nil {
		return err
	}
	if snapErr == nil {
		r.startFrom(snap)
	} else {
		r.startFromNothing(snapErr)
	}
	if err := r.restore(snapErr == nil); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[id.String()] = l
	return nil
}

func (r *recovery) listFiles() error {
	s, l := r.store, r.log
	entries, err := s.fs.List(l.dir)
	for _, e := range entries {
		if base, ok := parseBase(e.Name, segmentExt); ok {
			r.bases = append(r.bases, base)
		} else if slices.Contains(tmpFiles, e.Name) && err == nil {
			err = s.removeFile(l.path(e.Name))
		}
		r.cutting = r.cutting || e.Name == cuttingFile
	}
	if r.cutting && err == nil {
		err = s.fs.SyncDir(l.dir)
	}
	return err
}

func (r *recovery) startFrom(snap snapshot) {
	l := r.log
	for _, g := range snap.segments {
		l.segs = append(l.segs, l.newSeg(g.extent, g.indexEntries))
	}
	l.epochs, l.producers, l.cuts = snap.epochs, snap.producers, snap.cuts
	l.savedHWM, r.trusted, r.certain = snap.hwm, snap.recoveryPoint(), true
	// A power cut may have undone a later snapshot that the checkpoint knows of.
	if k := r.known; k != nil && k.cuts == snap.cuts {
		l.savedHWM, r.trusted = max(l.savedHWM, k.hwm), max(r.trusted, k.recoveryPoint)
	}
	l.recoveryPoint = r.trusted
}

// startFromNothing prepares to read the whole log. For one that is younger than
// its first snapshot, that is the normal way.
func (r *recovery) startFromNothing(cause error) {
	l, start := r.log, int64(0)
	if len(r.bases) > 0 && !l.neverSynced {
		start = r.bases[0]
	}
	l.segs = []*seg{l.newSeg(emptyExtent(start), 0)}
	if k := r.known; k != nil {
		l.cuts, r.trusted, r.certain = k.cuts, k.recoveryPoint, r.clean
		if r.clean || isMissing(cause) && k.cuts == 0 {
			l.savedHWM = k.hwm
		}
	}
	l.recoveryPoint = r.trusted
	if !isMissing(cause) && len(r.bases) > 0 {
		// With the recovery point unknown, a false hole is better than lost segments.
		r.trusted = max(r.trusted, r.bases[len(r.bases)-1])
	}
	if r.trusted > 0 || !isMissing(cause) {
		r.store.logger.Warn("rebuilding a log's snapshot from its segments", "dir", l.dir, "cause", cause)
	}
}
