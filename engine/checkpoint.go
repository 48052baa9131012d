package engine

// The checkpoint is one file with a line for every log on disk. It lets the high
// watermarks of any number of logs be saved with one sync, and it tells the next
// start what to expect.

const (
	checkpointMagic = "WCKP"
	cleanStopMagic  = "WCLN"
)

type checkpointEntry struct {
	// instance and cuts say which log, and which history of it, is meant.
	instance, cuts     int64
	start, end         int64
	recoveryPoint, hwm int64
}

// checkpoint is keyed by the name of the log's folder.
type checkpoint map[string]checkpointEntry

func (c checkpoint) encode() []byte {
	e := newEncoder(checkpointMagic)
	e.count(len(c))
	for name, l := range c {
		e.text(name)
		e.ints(l.instance, l.cuts, l.start, l.end, l.recoveryPoint, l.hwm)
	}
	return e.finish()
}

func decodeCheckpoint(data []byte) (checkpoint, error) {
	d := newDecoder(checkpointMagic, data)
	c := checkpoint{}
	for range d.count() {
		name := d.text()
		c[name] = checkpointEntry{d.int(), d.int(), d.int(), d.int(), d.int(), d.int()}
	}
	return c, d.finish()
}

func (s *Store) writeCheckpoint(logs []*Log) error {
	s.checkpointStale.Store(false)
	c := checkpoint{}
	for _, l := range logs {
		l.mu.Lock()
		if l.onDisk {
			hwm := l.HighWatermark()
			l.savedHWM = max(l.savedHWM, hwm)
			c[l.id.String()] = checkpointEntry{l.instance, l.cuts, l.StartOffset(), l.EndOffset(), l.recoveryPoint, hwm}
		}
		l.mu.Unlock()
	}
	err := s.replaceFile(s.path(checkpointFile), c.encode())
	if err != nil {
		s.checkpointStale.Store(true)
	}
	return s.writeError(err)
}

// touchCheckpoint reads first, so that busy logs do not fight over a cache line.
func (s *Store) touchCheckpoint() {
	if !s.checkpointStale.Load() {
		s.checkpointStale.Store(true)
	}
}

// cleanStop is the marker that CloseClean leaves.
type cleanStop struct {
	dirID [16]byte
	epoch int64
}

func (c cleanStop) encode() []byte {
	e := newEncoder(cleanStopMagic)
	e.id(c.dirID)
	e.ints(c.epoch)
	return e.finish()
}

func decodeCleanStop(data []byte) (cleanStop, error) {
	d := newDecoder(cleanStopMagic, data)
	c := cleanStop{d.id(), d.int()}
	return c, d.finish()
}

// CleanStop returns the epoch that the last run passed to [Store.CloseClean]. ok
// is false if that run ended in any other way, or if a log, or the end of one of
// its files, has gone missing since.
func (s *Store) CleanStop() (epoch int64, ok bool) {
	if s.lastStop == nil {
		return 0, false
	}
	return s.lastStop.epoch, true
}

// takeCleanStop reads the marker and removes it durably. It syncs even if there
// is none, since a killed run may have removed it without a sync.
func (s *Store) takeCleanStop() (*cleanStop, error) {
	stop, readErr := readFile(s.fs, s.path(cleanStopFile), decodeCleanStop)
	if readErr != nil && !isLost(readErr) {
		return nil, readErr
	}
	if err := s.removeFile(s.path(cleanStopFile)); err != nil {
		return nil, err
	}
	if err := s.fs.SyncDir(s.dir); err != nil || readErr != nil || stop.dirID != s.Identity().DirID {
		return nil, err
	}
	return &stop, nil
}

func (s *Store) writeCleanStop(epoch int64) error {
	if err := s.replaceFile(s.path(cleanStopFile), cleanStop{s.Identity().DirID, epoch}.encode()); err != nil {
		return err
	}
	return s.fs.SyncDir(s.dir)
}
