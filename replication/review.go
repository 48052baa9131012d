package replication

import (
	"sync"
	"sync/atomic"
	"time"
)

// restless lists the partitions that the clock may have work for. The others
// cost nothing until something happens to them.
type restless struct {
	mu   sync.Mutex
	list []*Partition
}

// stir has the partition reviewed until it is at rest again.
func (p *Partition) stir() {
	if !p.stirred.Load() && !p.stirred.Swap(true) {
		r := &p.r.restless
		r.mu.Lock()
		defer r.mu.Unlock()
		r.list = append(r.list, p)
	}
}

// swap takes the list, and leaves the memory of spare in its place.
func (r *restless) swap(spare []*Partition) (list []*Partition) {
	clear(spare)
	r.mu.Lock()
	defer r.mu.Unlock()
	list, r.list = r.list, spare[:0]
	return list
}

// review moves the clock, and has partitions look for what is overdue.
func (r *Replicas) review() {
	interval := max(min(r.opts.LagTime/8, r.opts.Lease/4), time.Millisecond)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var wakers []Waker
	var due []*Partition
	var stalled bool
	for last := r.uptime(); ; {
		select {
		case <-ticker.C:
		case <-r.ctx.Done():
			return
		}
		elapsed := r.uptime() - last
		last += elapsed
		r.clock.Add(int64(min(elapsed, 2*interval)))
		leased, stuck := r.leased(), false
		if !leased { // any leader may have to turn its readers away
			for p := range r.View().partitions() {
				p.stir()
			}
		}
		due = r.restless.swap(due)
		for _, p := range due {
			p.stirred.Store(false)
			if waited, busy := p.watchdog.look(r.now()); busy {
				stuck = stuck || waited > max(r.opts.LagTime, r.streamTimeout())
				p.stir()
			}
			wakers = wake(p.review(leased, wakers))
		}
		if stuck != stalled {
			if stalled = stuck; stalled {
				r.opts.Logger.Error("the disk has stalled; giving up the lease until it answers again")
			}
			r.opts.Controller.SetStalled(stalled)
		}
	}
}

// review does what is due by the clock, and retries what has failed.
func (p *Partition) review(leased bool, wakers []Waker) []Waker {
	if !p.mu.TryLock() {
		p.stir()
		return wakers
	}
	defer p.mu.Unlock()
	if p.closed {
		return wakers
	}
	p.noteDamage()
	if l := p.state.Leading(); l != nil {
		l.Review(p.r.now())
		if !leased && !p.confirmedLately(l) {
			wakers = p.rouseAll(wakers)
		}
		if p.state.Sync { // a sync may have failed, or the store may have made one unasked
			p.syncSoon()
			wakers = p.synced(l, wakers)
		}
		for _, c := range p.cursors {
			if c.stalled.Swap(false) {
				c.schedule()
				wakers = append(wakers, c.feed)
			}
		}
	} else if p.puller != nil && p.pull == nil {
		p.statePosition()
		wakers = append(wakers, p.puller)
	}
	return p.publish(wakers)
}

// atRest reports whether review would have nothing to do, however much time passed.
func (p *Partition) atRest() bool {
	if l := p.state.Leading(); l != nil {
		return l.AtRest()
	}
	return p.puller == nil || p.pull != nil
}

// A watchdog notices a partition that is stuck on its disk, without its lock.
type watchdog struct {
	begun, ended atomic.Uint32 // operations on the log

	// These belong to review.
	seen  uint32
	busy  bool
	since time.Duration
}

// beginIO and endIO go round whatever may wait for the disk.
func (p *Partition) beginIO() {
	p.watchdog.begun.Add(1)
	p.stir()
}

func (p *Partition) endIO() { p.watchdog.ended.Add(1) }

// look says whether operations are under way, and for how long none has ended.
func (w *watchdog) look(now time.Duration) (waited time.Duration, busy bool) {
	ended := w.ended.Load()
	if ended != w.seen || !w.busy {
		w.seen, w.since = ended, now
	}
	w.busy = ended != w.begun.Load()
	return now - w.since, w.busy
}
