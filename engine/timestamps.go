package engine

import (
	"github.com/weirlog/weir/index"
	"github.com/weirlog/weir/segment/batch"
)

// TimeOffset is a record found by its timestamp.
type TimeOffset struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// OffsetForTime finds the first record below limit whose timestamp is ts or
// later. Damaged records are passed over.
func (l *Log) OffsetForTime(ts int64, limit int64) (found TimeOffset, ok bool, err error) {
	err = l.persist(func() error {
		return l.eachSegment(limit, func(v view) (done bool, err error) {
			if v.maxTimestamp >= ts {
				found, ok, err = l.findTime(v, ts)
			}
			return ok, err
		})
	})
	if err != nil || !ok || found.Offset >= limit {
		return TimeOffset{}, false, err
	}
	return found, true, nil
}

// MaxTimestamp finds the first record with the greatest timestamp in the batches
// that lie wholly below limit.
func (l *Log) MaxTimestamp(limit int64) (TimeOffset, bool, error) {
	var newest int64
	err := l.persist(func() error {
		newest = noTimestamp
		return l.eachSegment(limit, func(v view) (bool, error) {
			ts, err := l.newestBelow(v, limit)
			newest = max(newest, ts)
			return false, err
		})
	})
	if err != nil {
		return TimeOffset{}, false, err
	}
	if newest == noTimestamp {
		return TimeOffset{}, false, nil
	}
	return l.OffsetForTime(newest, limit)
}

// eachSegment visits the segments that start below limit, until one says done.
func (l *Log) eachSegment(limit int64, visit func(view) (done bool, err error)) error {
	for v, ok := l.viewAt(0); ok && v.base < limit; v, ok = l.viewAt(v.end.offset) {
		if done, err := visit(v); done || err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) newestBelow(v view, limit int64) (int64, error) {
	if v.end.offset <= limit && len(v.holes) == 0 {
		return v.maxTimestamp, nil
	}
	if v.neededBytes() == 0 {
		return noTimestamp, nil
	}
	c, err := l.openCursor(v)
	if err != nil {
		return noTimestamp, err
	}
	defer c.close()
	// The index may remember timestamps that have since fallen into a hole.
	before := func(e index.Entry) bool { return e.Offset <= limit && len(v.holes) == 0 }
	e, _, err := c.lookUp(before)
	if err != nil {
		return noTimestamp, err
	}
	newest := e.MaxTimestamp
	err = c.walkOn(before, func(_ mark, h batch.Batch) bool {
		if h.NextOffset() > limit {
			return false
		}
		newest = max(newest, h.MaxTimestamp())
		return true
	})
	return newest, err
}

func (l *Log) findTime(v view, ts int64) (found TimeOffset, ok bool, err error) {
	if v.neededBytes() == 0 {
		return found, false, nil
	}
	c, err := l.openCursor(v)
	if err != nil {
		return found, false, err
	}
	defer c.close()
	var readErr error
	err = c.walkOn(func(e index.Entry) bool { return e.MaxTimestamp < ts }, func(at mark, h batch.Batch) bool {
		if h.MaxTimestamp() >= ts {
			found, ok, readErr = c.findRecord(at.pos, h.Size(), ts)
		}
		return !ok && readErr == nil
	})
	if readErr != nil {
		return found, false, readErr
	}
	return found, ok, err
}

func (c *cursor) findRecord(pos, size, ts int64) (TimeOffset, bool, error) {
	b := make(batch.Batch, size)
	_, err := c.file.ReadAt(b, pos)
	if err == nil {
		err = b.CheckCRC()
	}
	if err != nil {
		return TimeOffset{}, false, c.suspect(err)
	}
	for r, err := range b.Records() {
		if err != nil || r.Timestamp >= ts {
			return TimeOffset{r.Offset, r.Timestamp, b.LeaderEpoch()}, err == nil, err
		}
	}
	return TimeOffset{}, false, nil
}
