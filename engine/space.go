package engine

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weirlog/weir/internal/vfs"
)

const (
	maxHeadroom = 64 << 20 // left free by appends; less on a small disk
	maxGrant    = 16 << 20 // appended between two looks at the free space
)

// space keeps a full disk survivable. Appends stop while there is headroom for
// snapshots and for the files of others. Should others use that up, deleting the
// ballast makes room for what must still be written.
type space struct {
	fs           vfs.FS
	dir          string
	ballastPath  string
	ballastBytes int64

	granted atomic.Int64 // what may be appended without looking again

	mu         sync.Mutex
	hasBallast bool
}

// admit decides whether segments may grow by n bytes.
func (p *space) admit(n int64) error {
	if p.granted.Add(-n) >= 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.granted.Store(0)
	disk, err := p.fs.Disk(p.dir)
	if err != nil {
		return err
	}
	headroom := min(maxHeadroom, disk.Total/32)
	spare := disk.Free - headroom - n
	if ballast := min(p.ballastBytes, disk.Total/64); !p.hasBallast {
		if spare -= ballast; spare >= 0 {
			if err := p.layBallast(ballast); err != nil {
				return err
			}
		}
	}
	if spare < 0 {
		return fmt.Errorf("%w: %s has %d KiB free, and appends leave %d KiB; delete data or enlarge the disk",
			ErrDiskFull, p.dir, disk.Free>>10, headroom>>10)
	}
	p.granted.Store(min(spare/2, maxGrant))
	return nil
}

func (p *space) layBallast(size int64) error {
	if have, err := p.fs.Size(p.ballastPath); err != nil || have < size {
		f, err := p.fs.Create(p.ballastPath)
		if err != nil {
			return err
		}
		if err = f.Allocate(0, size); errors.Is(err, errors.ErrUnsupported) {
			_, err = f.WriteAt(make([]byte, size), 0)
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	p.hasBallast = true
	return nil
}

// withBallast runs op, and on a full disk once more without the ballast.
func (p *space) withBallast(op func() error) error {
	err := op()
	if !vfs.IsFull(err) {
		return err
	}
	p.mu.Lock()
	p.granted.Store(0)
	p.hasBallast = false
	if p.fs.Remove(p.ballastPath) == nil {
		// ext4 reuses the blocks only once their release is committed. If the
		// disk has failed, op says so.
		_ = p.fs.SyncDir(p.dir)
	}
	p.mu.Unlock()
	return op()
}
